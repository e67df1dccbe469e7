"""The verdict on a preemption."""
