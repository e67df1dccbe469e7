"""What held or stopped Pods, outside Kueue."""
