"""From options to the database, server or cluster that a command works with."""
