"""From one object's observations to its timeline, attempts, waits, charges and evictions."""
