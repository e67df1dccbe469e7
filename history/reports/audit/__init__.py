"""Holds the reports' figures to the objectives, and words the findings."""
