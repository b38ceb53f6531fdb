"""Polars' streaming engine."""

from .polars_queries import jobs

JOBS = jobs("streaming")
