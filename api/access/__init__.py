"""Who is asking, and what the cluster's RBAC lets them see."""
