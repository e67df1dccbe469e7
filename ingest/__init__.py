"""Sources of observations: the watch, and files."""
