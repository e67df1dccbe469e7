"""Writing to the terminal."""
