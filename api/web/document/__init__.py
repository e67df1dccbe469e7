"""The audit as one HTML document, for the route and for the command."""
