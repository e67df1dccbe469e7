"""What an administrator has set up: Kueue's settings, the queues and their quotas."""
