"""What the scheduler sees at one moment: Workloads, their lines, and the quota and Nodes in use."""
