"""Turns records into observations."""
