"""Takes commands and environment values out of the messages that are known to quote them."""

import re
from functools import lru_cache

DROPPED = "[not recorded]"

_QUOTE = r"""(?=\\*+["'`])"""
# Each pattern ends where a quotation starts. A quotation may be escaped or cut short, so its end is unknown.
_BEFORE_QUOTATION = re.compile(
    "|".join(
        (
            # runc, and Go's own error under any runtime.
            rf"\bexec: {_QUOTE}|\bexec (?=\.?/)",
            # crun, gVisor and Kata.
            rf"\bexecutable (?:file )?{_QUOTE}|\bexec container process (?:\([^)]{{0,40}}\) )?{_QUOTE}",
            r"\bfailed to load (?=/)|\bthe file (?=/)",
            # The kubelet, of hooks and probes.
            rf"\bExec lifecycle hook (?=\()|\bcommand (?:timed out: )?{_QUOTE}",
            rf"\benvironment variable:? {_QUOTE}",
            # The API server's refusal, as a controller passes it on.
            r"\.(?:args|command|env)\[[0-9]++\][\w.]*+: Invalid value: ",
            r"\b(?:template|podSets|spec)(?:\[[0-9]++\])?: Invalid value: (?=[\w.\[\]&]*+\{)",
            r"\bpod updates may not change fields ",
        )
    )
)
# Every pattern has one of these words and most messages have none, which spares them the search.
_HINTS = ("xec", "command", "to load", "the file", "variable", "Invalid value", "pod updates")
_CAUSE = re.compile(
    r"executable file not found in \$PATH|not found in \$PATH|was not found|is a directory"
    r"|no such file or directory|permission denied|exec format error|field is immutable"
    r"|timed out(?: after [0-9hms.]{1,20})?|exited with [0-9]{1,3}\b",
    re.IGNORECASE,
)


@lru_cache(maxsize=4096)
def without_commands(message: str) -> str:
    """Up to the quotation, and of the rest only a known cause of the failure."""
    before = any(map(message.__contains__, _HINTS)) and _BEFORE_QUOTATION.search(message)
    if not before:
        return message
    cause = _CAUSE.search(message, before.end())
    return message[: before.end()] + DROPPED + (f": {cause[0]}" if cause else "")
