"""Observations, the hash chain over them, coverage, and the export format."""
