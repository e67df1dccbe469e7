"""What an auditor does with the journal: verify it, export it and prune it."""
