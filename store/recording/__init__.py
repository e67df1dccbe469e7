"""The way into the journal, and what a watcher keeps beside it."""
