"""From the facts and Events of a job's objects to the entries of its timeline."""
