"""Keeps the projections in step with the journal."""
