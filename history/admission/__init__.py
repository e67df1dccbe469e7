"""The one model of how Kueue decides."""
