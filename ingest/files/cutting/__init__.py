"""Cuts a file of any format into records, each as JSON."""
