"""The evidence for verdicts."""
