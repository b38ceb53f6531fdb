"""The peer on the panel of daily bars."""
