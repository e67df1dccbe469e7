"""The arithmetic of the reports."""
