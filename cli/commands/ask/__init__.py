"""Commands that ask what happened."""
