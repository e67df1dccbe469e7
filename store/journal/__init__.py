"""The journal's stored form, and reading it."""
