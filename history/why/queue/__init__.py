"""Why Kueue had not admitted a Workload. The rules are those of `history.admission`."""
