"""HTTP: routes, access control and web pages."""
