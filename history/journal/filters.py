"""Which namespaces a filtered recording left out, and when."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from history.journal.spans import merge, without
from history.kubernetes.rules import Rules
from history.times import TICK, Period

_AND = " & "


def filter_of(only: Iterable[str], excluded: Iterable[str] = ()) -> str:
    """As `team-* !team-x`. Empty if it leaves nothing out."""
    return " ".join(sorted([*only, *(f"!{each}" for each in excluded)]))


def both(one: str, other: str) -> str:
    """The filter that lets in only what both do."""
    return _AND.join(sorted({*one.split(_AND), *other.split(_AND)} - {""}))


def filter_in(scope: str) -> str:
    """The filter in a stream's scope. A stream of Kueue's settings has `namespace/name` there instead."""
    return "" if "/" in scope else scope


@lru_cache(maxsize=4096)
def lets_in(namespace_filter: str, namespace: str) -> bool:
    return all(
        Rules(
            only_namespaces=tuple(each for each in patterns if not each.startswith("!")),
            exclude_namespaces=tuple(each[1:] for each in patterns if each.startswith("!")),
        ).records_namespace(namespace)
        for patterns in map(str.split, namespace_filter.split(_AND))
    )


@dataclass
class Filters:
    """The filters under which one kind was recorded."""

    # By filter, when it applied.
    periods: dict[str, list[Period]] = field(default_factory=lambda: defaultdict(list))
    # When the kind was recorded with no filter.
    unfiltered: list[Period] = field(default_factory=list)

    def leave_out(self, namespace: str) -> bool:
        """Whether any of them does."""
        return not all(lets_in(each, namespace) for each in self.periods)

    def hiding(self, namespace: str, watched_alone: Sequence[Period]) -> list[Period]:
        """When some recording left the namespace out, and no other had it."""
        if not self.leave_out(namespace):
            return []
        out: list[Period] = []
        seen = [*self.unfiltered, *watched_alone]
        for each, periods in self.periods.items():
            # A span may have no length.
            (seen if lets_in(each, namespace) else out).extend((start, end + TICK) for start, end in periods)
        return without(merge(out), merge(seen))


def outside(spans: Sequence[Period], hidden: Sequence[Period]) -> list[Period]:
    """`without`, but it keeps a span of no length."""
    moments = [(at, at) for at, end in spans if at == end and not any(a <= at < b for a, b in hidden)]
    return sorted([*without(spans, hidden), *moments])
