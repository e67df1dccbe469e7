"""Delivers the feed to other systems."""
