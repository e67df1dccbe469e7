"""What the data means. Pure and typed, with no I/O."""
