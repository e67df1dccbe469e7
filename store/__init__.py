"""Postgres: the journal, its projections and the queries on them."""
