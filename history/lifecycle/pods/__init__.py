"""A Pod's life, and the Workload that it belongs to."""
