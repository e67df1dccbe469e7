"""Gathers what an explanation needs, as of one moment and as far as the caller may see."""
