"""The one query layer, for HTTP, the pages and the command line. `catalog` is its door."""
