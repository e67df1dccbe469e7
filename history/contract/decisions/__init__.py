"""What Kueue decided, why, and what it would have decided otherwise."""
