"""The connection, the tables and the embedded server."""
