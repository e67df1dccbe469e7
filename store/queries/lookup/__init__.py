"""From the names that users type to what is on record."""
