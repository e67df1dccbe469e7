"""Judges whether Kueue's own rules allowed each of its preemptions."""
