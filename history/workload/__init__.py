"""A Workload's life: from its dossier to facts, and from facts to intervals."""
