"""Quota, use and starvation at every moment of a window, as arrays."""
