"""The seeded data sets. These modules run under the peers' interpreter."""
