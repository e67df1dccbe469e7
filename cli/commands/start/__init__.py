"""Commands that begin a history: the demo, watchers, servers and imports."""
