"""Lists of evictions and preemptions."""
