"""The audit, from one snapshot."""
