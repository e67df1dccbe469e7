"""Knows the shell's prompt in output that was pasted from a terminal."""

import re

PROMPT_DAMAGE = "this line is a shell prompt or command, and no part of the dump. The rest is read without it"

# Neither JSON nor YAML starts a line so. It has kubectl or its usual aliases, or only a prompt.
PROMPT = re.compile(
    r"(?![\s#{}\]\"-]|\[(?![\w.-]+@)|[\w./-]+:(?:\s|$))"
    r"(?:[$%>] |[^\n]{0,300}?(?:\b(?:kubectl(?:\.exe)?|oc|k) |[$%#>] ?\r?$))",
    re.MULTILINE,
)
