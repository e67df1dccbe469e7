"""From a Workload's facts to its attempts, phases, waits and charges."""
