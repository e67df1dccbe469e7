"""What questions are answered with. These are the HTTP bodies: add fields, but never remove one."""
