"""Rows of a time chart: bars for what a Workload or Pod was doing, and marks for what befell it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from api.web.charts.axis import Axis
from api.web.wording import clock, period
from history.contract.caveats import unknown_since
from history.contract.objects.pods import PodSummary
from history.contract.objects.workloads import Attempt, PhaseSummary
from history.contract.wire import Reference
from history.words import between

# Each look has its own height or texture as well as its colour.
_LOOKS = {
    "pending": "waiting",
    "gated": "waiting",
    "unschedulable": "unschedulable",
    "quota-reserved": "admitted",
    "admitted": "admitted",
    "scheduled": "admitted",
    "running": "running",
    "evicted": "stopping",
    "deactivated": "inactive",
    "on-hold": "inactive",
    "unknown": "unknown",
    "attempt": "attempt",
}
# Percent of the axis. Things closer than this would be drawn on the same pixels.
_GRAIN = 0.2
_WIDTH_OF_A_LETTER = 0.8
_EXACT, _OPEN, _AT_LEAST, _AT_MOST = "{}", "{} so far", "at least {}", "at most {}"


class Spell(NamedTuple):
    state: str
    start: datetime
    end: datetime
    text: str
    # Says how its length is a bound, if it is only that.
    length: str = _EXACT


class Bar(NamedTuple):
    x: float
    width: float
    look: str
    title: str
    # Empty unless it fits.
    caption: str


class Mark(NamedTuple):
    x: float
    look: str
    title: str
    href: str | None = None


@dataclass
class Lane:
    label: str
    bars: list[Bar]
    marks: list[Mark] = field(default_factory=list)
    # What the label links to.
    reference: Reference | None = None
    note: str = ""


def phase_spells(phases: Sequence[PhaseSummary], record_end: datetime) -> Iterator[Spell]:
    lost_at = {each.started_at for each in phases if each.state == "unknown"}
    for each in phases:
        if each.state in ("finished", "deleted"):
            continue
        text = f"{each.state}: {each.cause}" if each.cause else each.state
        length = _OPEN if not each.ended_at else _AT_LEAST if each.ended_at in lost_at else _EXACT
        yield Spell(
            each.state, each.started_at, each.ended_at or max(record_end, each.started_at), text, length
        )


def attempt_spells(
    attempts: Iterable[Attempt], phases: Sequence[PhaseSummary], record_end: datetime
) -> Iterator[Spell]:
    for each in attempts:
        end, name = each.ended_at or record_end, f"attempt {each.number}"
        since = unknown_since(each, phases)
        yield Spell(
            "attempt",
            each.reserved_at,
            since or end,
            name,
            _AT_LEAST if since else _EXACT if each.ended_at else _OPEN,
        )
        if since:
            yield Spell("unknown", since, max(since, end), f"unknown: {name} may have ended")


def pod_spells(pod: PodSummary, record_end: datetime) -> Iterator[Spell]:
    if pod.resolution != "resolved":
        return
    last = pod.ended_at or pod.deleted_at or record_end
    end = pod.unknown_since or last
    steps = {
        "pending": pod.created_at,
        "unschedulable": pod.unschedulable_at,
        "scheduled": pod.scheduled_at,
        "running": pod.running_at,
    }
    reached = [(state, at) for state, at in steps.items() if at]
    for (state, start), (_, until) in pairwise([*reached, ("", end)]):
        placed = state in ("scheduled", "running") and pod.node
        if start < min(until, end):
            text = f"{state} on {pod.node}" if placed else state
            yield Spell(state, start, min(until, end), text, _EXACT if until < end else _last_length(pod))
    if end < last:
        yield Spell("unknown", end, last, "unknown")


def _last_length(pod: PodSummary) -> str:
    if pod.unknown_since:
        return _AT_LEAST
    return _AT_MOST if pod.end_inferred else _EXACT if pod.ended_at or pod.deleted_at else _OPEN


def bars(axis: Axis, spells: Iterable[Spell]) -> list[Bar]:
    """Of slivers that share a place only the first of each look is kept, which bounds a long life's row."""
    drawn: list[Bar] = []
    taken: set[tuple[int, str]] = set()
    for spell in spells:
        stretch = axis.stretch(spell.start, spell.end)
        if stretch is None:
            continue
        look = _LOOKS.get(spell.state, "inactive")
        place = int(stretch.x / _GRAIN), look
        if stretch.width < _GRAIN and place in taken:
            continue
        taken.add(place)
        length = spell.length.format(between(spell.start, spell.end))
        title = f"{spell.text}, {length} ({period(spell.start, spell.end, axis.zone)})"
        captions = f"{spell.text} · {length}", f"{spell.state} · {length}", length
        caption = next(
            (each for each in captions if (len(each) + 1) * _WIDTH_OF_A_LETTER < stretch.width), ""
        )
        drawn.append(Bar(*stretch, look, title, caption))
    return drawn


def marks(axis: Axis, look: str, moments: Sequence[tuple[datetime, str, str | None]]) -> list[Mark]:
    """`moments` are (time, what happened, link). Those that share a place become one mark."""
    places: dict[int, list[Mark]] = {}
    for at, text, href in moments:
        if axis.holds(at):
            mark = Mark(axis.x(at), look, f"{text} at {clock(at, axis.zone)}", href)
            places.setdefault(int(mark.x / _GRAIN), []).append(mark)
    return [
        first._replace(title=f"{first.title}, and {len(others):,} more") if others else first
        for first, *others in places.values()
    ]
