"""The exit codes that are no error's. Those of errors are in history/errors.py."""

FINDING = 3
INTERRUPTED = 130
