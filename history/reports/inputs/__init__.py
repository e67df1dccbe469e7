"""Reads the small files that people write for a report: rates and objectives."""
