"""Queues, cohorts and flavors as of any moment."""
