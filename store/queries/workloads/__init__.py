"""Lists of Workloads, and one in detail."""
