"""Figures over a window."""
