"""Reaches an API server."""
