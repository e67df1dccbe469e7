"""A Workload's life: from its life to facts, and from facts to intervals."""
