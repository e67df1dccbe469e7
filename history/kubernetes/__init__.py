"""What is kept of Kubernetes' objects, and how its quantities, selectors and messages read."""
