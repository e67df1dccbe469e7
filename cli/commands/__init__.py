"""A folder for each section of the help, and one for the reports."""
