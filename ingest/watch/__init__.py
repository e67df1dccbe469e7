"""Watches a cluster into the journal."""
