"""The reports that add up charges: usage, goodput and cost."""
