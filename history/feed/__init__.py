"""Timelines as a feed: what to send, to whom, and in which words."""
