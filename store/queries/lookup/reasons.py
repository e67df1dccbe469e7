"""Refuses a misspelt `reason`. A true reason may never have come up, so only a near miss is refused."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

from sqlalchemy import Select, Text, func, literal_column, select

from history.errors import NotFoundError
from store.postgres.schema import events, evictions, pods
from store.queries.reading.reader import Reader

_MOST_READ = 10_000
# So that SuccessfulDelete does not count as a slip for SuccessfulCreate, nor NodeNotReady for NodeReady.
_LEAST_LIKENESS, _MOST_LETTERS_OFF = 0.85, 2


def check_reasons(reader: Reader, reasons: Sequence[str]) -> None:
    sources = _sources(reader)
    common = {
        each.lower(): each
        for source in sources
        for each in reader.connection.scalars(select(source.limit(_MOST_READ).subquery()).distinct())
    }
    for reason in (each for each in reasons if each.lower() not in common):
        alike = [each for each in common if abs(len(each) - len(reason)) <= _MOST_LETTERS_OFF]
        near = get_close_matches(reason.lower(), alike, cutoff=_LEAST_LIKENESS)
        if near and not any(_has(reader, source, reason) for source in sources):
            similar = ", ".join(common[each] for each in near)
            raise NotFoundError(f"no reason named {reason!r} is on record; similar: {similar}")


def _sources(reader: Reader) -> list[Select[Any]]:
    """The first has its reasons in lower case, so a later one's spelling wins."""
    of_evictions = select(evictions.c.reason).where(reader.visible(evictions, "Workload"))
    return [
        select(func.unnest(pods.c.reasons, type_=Text).label("reason")).where(
            pods.c.reasons != literal_column("'{}'"), reader.visible(pods, "Pod")
        ),
        select(events.c.reason).where(reader.visible(events, "Event")),
        of_evictions,
        of_evictions.with_only_columns(evictions.c.preemption_reason).where(
            evictions.c.preemption_reason.is_not(None)
        ),
    ]


def _has(reader: Reader, source: Select[Any], reason: str) -> bool:
    column = source.subquery().c[0]
    return bool(reader.rows(select(column).where(func.lower(column) == reason.lower()).limit(1)))
