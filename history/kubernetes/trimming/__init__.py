"""From raw Kubernetes JSON to what the allow-list keeps of it."""
