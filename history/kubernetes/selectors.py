"""Label selectors, as kubectl writes them."""

import re
from typing import NamedTuple

from history.errors import UsageError

_REQUIREMENT = re.compile(
    r"\s*(?:(?P<absent>!)\s*)?(?P<key>[\w./-]+)\s*"
    r"(?:(?P<operator>==|=|!=)\s*(?P<value>[\w.-]*)|(?<=\s)(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?\s*(?:,|$)"
)


class Requirement(NamedTuple):
    key: str
    # None asks only whether the key is there.
    values: list[str] | None
    negated: bool


def parse_selector(selector: str) -> list[Requirement]:
    requirements, position = [], 0
    while position < len(selector):
        match = _REQUIREMENT.match(selector, position) if len(selector) <= 2000 else None
        if not match or (match["absent"] and (match["operator"] or match["word"])):
            raise UsageError(
                f"labelSelector: cannot read {selector[position:][:80]!r}; write it as for kubectl -l"
            )
        listed = match["values"] if match["word"] else match["value"]
        values = None if listed is None else [value.strip() for value in listed.split(",")]
        negated = bool(match["absent"]) or match["operator"] == "!=" or match["word"] == "notin"
        requirements.append(Requirement(match["key"], values, negated))
        position = match.end()
    return requirements
