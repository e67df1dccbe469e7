"""Work on a whole record: rebuild, verify, prune and export."""
