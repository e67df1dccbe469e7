"""What the queries of the reports share."""
