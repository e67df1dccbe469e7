"""Sets the record, the replay and the proposal side by side, and says which differences are clear.

A replay is chaotic: one start a second later can change who is preempted an hour on. So a single run that
happens to agree with the record proves little, and the error bar also takes in how much runs differ.
"""

from collections.abc import Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from history.contract.decisions.what_if import (
    Course,
    Courses,
    Direction,
    Directions,
    Effect,
    Figures,
    Outcome,
)
from history.replay.tally import Curve, Curves, Figure

# A figure, and its resource if it has one.
Name = tuple[Figure, str]

# Standard deviations of a single run, not of their mean: a real cluster is just one more run.
_SPREADS = 2.5
# With one run, its errors in so many parts of the window stand in for the spread. A backlog carries an
# error from one part into the next, which only the coarser cuts show.
_PARTS = (10, 4, 2, 1)
# Kueue takes a moment over each admission, which a replay does not.
_LEAST_SECONDS, _LEAST_PART = 1.0, 0.02
_COUNTS = ("preemptions", "finished")


class _Curves(NamedTuple):
    """One figure, up to each edge. The runs have a row each."""

    recorded: Curve
    replayed: Curve
    proposed: Curve
    replays: Curve
    proposals: Curve


def compare(
    edges: Curve,
    queues: Sequence[str],
    recorded: Curves,
    replays: Sequence[Curves],
    proposals: Sequence[Curves],
) -> tuple[list[Outcome], Outcome]:
    """Each queue, and the total. A count is the median of an odd number of runs, and a time their mean."""
    keys = {key for curves in (recorded, *replays, *proposals) for key in curves}
    nothing = np.zeros(len(edges))
    by_queue: dict[str, dict[Name, _Curves]] = {}
    for queue in queues:
        resources = sorted({resource for each, _, resource in keys if each == queue and resource})
        by_queue[queue] = {}
        for name in _names(resources):
            key = queue, *name
            runs = [np.array([each.get(key, nothing) for each in side]) for side in (replays, proposals)]
            middle = np.median if name[0] in _COUNTS else np.mean
            by_queue[queue][name] = _Curves(
                recorded.get(key, nothing), *(middle(each, axis=0) for each in runs), *runs
            )
    resources = sorted({resource for each in by_queue.values() for _, resource in each if resource})
    totals = {}
    for name in _names(resources):
        parts = [each[name] for each in by_queue.values() if name in each]
        totals[name] = _Curves(*(np.sum(column, axis=0) for column in zip(*parts, strict=True)))
    misfits = {name: _misfit(curves) for name, curves in totals.items()}
    items = [_outcome(queue, edges, curves, misfits) for queue, curves in by_queue.items()]
    return items, _outcome(None, edges, totals, misfits)


def _names(resources: list[str]) -> list[Name]:
    names: list[Name] = [("pendingSeconds", ""), ("preemptions", ""), ("finished", "")]
    names += [("resourceSeconds", each) for each in resources]
    return names + [("lostResourceSeconds", each) for each in resources]


def _misfit(curves: _Curves) -> float:
    """Between 0 and 1."""
    recorded, replayed = curves.recorded[-1], curves.replayed[-1]
    return float(abs(recorded - replayed) / max(recorded, replayed)) if recorded != replayed else 0.0


def _margin(name: Name, curves: _Curves, misfit: float) -> float:
    recorded, replayed, proposed = (float(each[-1]) for each in curves[:3])
    if len(curves.replays) > 1:
        spread = np.hypot(_deviation(curves.replays[:, -1]), _deviation(curves.proposals[:, -1]))
    else:
        errors = curves.replayed - curves.recorded
        marks = (np.linspace(0, len(errors) - 1, parts + 1).round().astype(int) for parts in _PARTS)
        spread = max(np.linalg.norm(np.diff(errors[each])) for each in marks)
        # Errors grow with the figure, and the proposal's can be much larger.
        spread *= max(1, proposed / (replayed or 1)) ** 0.5
    # A queue that fits by luck is no surer than all queues together.
    error = max(abs(replayed - recorded), misfit * min(replayed, proposed))
    margin = float(np.hypot(error, _SPREADS * spread))
    if name[0] in _COUNTS:
        # Counts are whole, so rounding down does not change which differences are clear.
        return int(margin + 1e-9)
    least = max(_LEAST_SECONDS if name[0] == "pendingSeconds" else 0, _LEAST_PART * min(replayed, proposed))
    return ceil(max(margin, least) * 1000) / 1000


def _deviation(runs: Curve) -> float:
    return float(np.std(runs, ddof=1))


def _outcome(
    queue: str | None, edges: Curve, figures: dict[Name, _Curves], misfits: dict[Name, float]
) -> Outcome:
    sides = [{name: _rounded(name, each[side][-1]) for name, each in figures.items()} for side in range(3)]
    margins = {name: _margin(name, each, misfits[name]) for name, each in figures.items()}
    changes = {name: _direction(sides[2][name] - sides[1][name], margins[name]) for name in figures}
    change = Directions(*_fields(changes))
    series = Courses(
        *(_course(edges, {name: each[side] for name, each in figures.items()}) for side in range(3))
    )
    recorded, replayed, proposed, margin = (Figures(*_fields(each)) for each in (*sides, margins))
    return Outcome(queue, recorded, replayed, proposed, margin, change, _effect(change), series)


def _rounded(name: Name, value: float) -> float:
    return round(value) if name[0] in _COUNTS else round(float(value), 3)


def _fields(values: dict[Name, Any]) -> list[Any]:
    by_resource = [
        {resource: value for (figure, resource), value in values.items() if figure == wanted}
        for wanted in ("resourceSeconds", "lostResourceSeconds")
    ]
    return [*(value for (_, resource), value in values.items() if not resource), *by_resource]


def _direction(difference: float, margin: float) -> Direction:
    return "no-clear-change" if abs(difference) <= margin else "up" if difference > 0 else "down"


def _effect(change: Directions) -> Effect:
    gains = "down" in (change.pending_seconds, change.preemptions) or change.finished == "up"
    loses = "up" in (change.pending_seconds, change.preemptions) or change.finished == "down"
    return "mixed" if gains and loses else "gains" if gains else "loses" if loses else "no-clear-change"


def _course(edges: Curve, curves: dict[Name, Curve]) -> Course:
    def means(curve: Curve) -> list[float]:
        values: list[float] = (np.diff(curve) / np.diff(edges)).round(3).clip(0).tolist()
        return values

    used = {
        resource: means(each) for (figure, resource), each in curves.items() if figure == "resourceSeconds"
    }
    return Course(means(curves["pendingSeconds", ""]), used)
