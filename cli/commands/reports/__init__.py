"""`report` and its commands."""
