"""The steps by which Kueue decides: flavors, preemption, and the cycle."""
