"""The questions that HTTP, the pages and the command line all ask, each with its parameters."""
