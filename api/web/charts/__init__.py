"""Geometry for the charts. Places are percentages, so that a chart fits any window."""
