"""Knows the shell's prompt in output that was pasted from a terminal."""

import re

PROMPT_DAMAGE = "this line is a shell prompt or command, and no part of the dump. The rest is read without it"

# A line that starts as neither JSON nor YAML does, and has kubectl, one of its aliases or only a prompt.
PROMPT = re.compile(
    r"(?![\s#{}\]\"-]|\[(?![\w.-]+@)|[\w./-]+:(?:\s|$))"
    r"(?:[$%>] |[^\n]{0,300}?(?:\b(?:kubectl(?:\.exe)?|oc|k) |[$%#>] ?\r?$))",
    re.MULTILINE,
)
