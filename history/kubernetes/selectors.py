"""Label selectors, as kubectl writes them."""

import re
from typing import NamedTuple

from history.errors import UsageError

_REQUIREMENT = re.compile(
    r"\s*(?:(?P<absent>!)\s*)?(?P<key>[\w./-]+)\s*"
    r"(?:(?P<operator>==|=|!=)\s*(?P<value>[\w.-]*)|(?P<sign>[<>])\s*(?P<bound>[0-9]+)"
    r"|(?<=\s)(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?\s*(?:,|$)"
)


class Requirement(NamedTuple):
    key: str
    # None asks only whether the key is there.
    values: list[str] | None
    negated: bool
    # For < and >: the value must be a whole number, and one of these.
    numbers: range | None = None


def parse_selector(selector: str) -> list[Requirement]:
    requirements, position = [], 0
    while position < len(selector):
        match = _REQUIREMENT.match(selector, position) if len(selector) <= 2000 else None
        if not match or (match["absent"] and (match["operator"] or match["word"] or match["sign"])):
            raise UsageError(
                f"labelSelector: cannot read {selector[position:][:80]!r}; write it as for kubectl -l"
            )
        listed = match["values"] if match["word"] else match["value"]
        values = None if listed is None else [value.strip() for value in listed.split(",")]
        negated = bool(match["absent"]) or match["operator"] == "!=" or match["word"] == "notin"
        numbers = _numbers(match["sign"], int(match["bound"])) if match["sign"] else None
        requirements.append(Requirement(match["key"], values, negated, numbers))
        position = match.end()
    return requirements


def _numbers(sign: str, bound: int) -> range:
    """Kubernetes compares 64-bit integers, and no label's value starts with a minus."""
    return range(bound + 1, 2**63) if sign == ">" else range(min(bound, 2**63))
