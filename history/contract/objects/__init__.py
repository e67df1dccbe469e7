"""The cluster's objects, and what happened to them."""
