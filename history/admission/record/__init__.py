"""Reads the recorded past into snapshots."""
