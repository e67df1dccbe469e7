"""What exports read."""
