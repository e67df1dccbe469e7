"""The web pages. They ask the same questions as the REST routes, with the same rights."""
