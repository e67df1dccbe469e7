"""What log shippers and log stores put around the records that we read."""
