"""Why Kueue stopped a Workload, and what came of it."""
