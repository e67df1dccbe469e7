"""From a Workload's versions and Events to its facts."""
