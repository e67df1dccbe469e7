"""Where in a topology an attempt was placed."""

from collections.abc import Sequence
from datetime import datetime

from history.contract.wire import Wire
from history.kubernetes.domains import HOSTNAME

_MOST_NAMED = 4


class Domain(Wire):
    """`levels` has a node label's value for each level, the widest first."""

    pod_set: str
    levels: dict[str, str]
    pod_count: int


class FailedNode(Wire):
    """`at` is when that was first seen. `replacements` is empty unless Kueue moved its Pods."""

    node: str
    at: datetime
    replacements: list[str]


def some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def described(domains: Sequence[Domain]) -> str:
    """As in "rack r0; nodes a, b"."""
    by_level: dict[str, dict[str, None]] = {}
    for domain in domains:
        for level, value in domain.levels.items():
            by_level.setdefault("node" if level == HOSTNAME else level.rpartition("/")[2], {})[value] = None
    return "; ".join(
        f"{level}{'s' * (len(values) > 1)} {some(list(values))}" for level, values in by_level.items()
    )
