"""Commits observations to the store."""
