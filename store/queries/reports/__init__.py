"""A module for each report. What they share is in `store.queries.reporting`."""
