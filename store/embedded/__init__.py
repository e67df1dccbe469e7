"""The Postgres that a command runs for itself when it is given none."""
