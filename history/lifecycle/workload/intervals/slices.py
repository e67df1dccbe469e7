"""A new slice holds the quota of its whole job, though Kueue finishes the old one only afterwards."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from msgspec.structs import replace

from history.journal.spans import merge, without
from history.lifecycle.workload.intervals.runs import within
from history.lifecycle.workload.rows import Charge
from history.times import NEVER, TICK, Period, unless_never


def not_taken_over(charge: Charge, taken_over: Iterable[Period]) -> Iterator[Charge]:
    """What is left of an old slice's charge, less the times in which a later one held the quota."""
    holes = merge(((since, until) for since, until in taken_over if since < until), TICK)
    return (_piece(charge, *left) for left in without([(charge.started_at, charge.ended_at or NEVER)], holes))


def _piece(charge: Charge, start: datetime, end: datetime) -> Charge:
    ran = [(charge.running_from, charge.running_to or NEVER)] if charge.running_from else []
    piece = replace(charge, started_at=start, ended_at=unless_never(end), running_from=None, running_to=None)
    for since, until in within(ran, start, end):
        piece.running_from, piece.running_to = since, unless_never(until)
    return piece
