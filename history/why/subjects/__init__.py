"""Puts the causes together for a Workload, a Pod, or a job that has no Workload."""
