"""Quota as Kueue counts it: the tree of queues and cohorts, and its arithmetic."""
