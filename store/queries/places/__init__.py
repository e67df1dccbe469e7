"""What happened on a Node or in a ClusterQueue."""
