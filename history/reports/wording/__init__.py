"""Figures as people read them, the same in a terminal and on a page."""
