"""Commands that feed other systems."""
