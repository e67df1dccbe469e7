"""The several Workloads that can stand for one job."""
