"""Loads a window for a replay, and answers `what-if`."""
