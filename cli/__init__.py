"""Commands and settings, and the one place that wires things."""
