"""Explains a wait, an eviction or a failure from the record of that moment."""
