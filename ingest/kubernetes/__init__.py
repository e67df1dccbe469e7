"""Reaching an API server."""
