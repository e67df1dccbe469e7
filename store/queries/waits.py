"""The waits report. A wait counts in the step where it ended, and as `waiting` in each step that it outlasts.

So the figures for a closed period stay as they are when the jobs that were waiting get admitted.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ARRAY, ColumnElement, Double, Subquery, and_, any_, case, func, literal, select

from history.contract.report import Report, Row
from history.contract.steps import MOST_ROWS, check_rows
from history.contract.waits import WaitsQuery
from store.postgres import schema
from store.postgres.schema import attempts, waits, workloads
from store.queries.reading.reader import Reader
from store.queries.reporting.frame import Frame
from store.queries.reporting.groups import Grouping, columns_of, first_creation, horizon_of, in_order

# The step, then the group's keys.
Cell = tuple[Any, ...]

_OUTCOMES = ("admitted", "withdrawn", "deactivated", "unknown")
_QUANTILES = {"Median": 0.5, "P90": 0.9, "P99": 0.99, "Max": 1.0}
_TO_ADMISSION = [f"toAdmission{name}Seconds" for name in _QUANTILES]
_TO_RUNNING = [f"toRunning{name}Seconds" for name in _QUANTILES]
_NO_WAITS: Row = {
    **dict.fromkeys(("count", *_OUTCOMES, "waiting", "started"), 0),
    **dict.fromkeys((*_TO_ADMISSION, *_TO_RUNNING, "waitingMaxSeconds", "withdrawnMaxSeconds")),
}


def report_waits(reader: Reader, query: WaitsQuery) -> Report:
    frame = Frame(reader, query, first_creation(reader))
    columns = columns_of(query.groups)
    cells: dict[Cell, Row] = defaultdict(_NO_WAITS.copy)
    if not frame.is_empty:
        chosen = _chosen_waits(frame, query)
        for cell, figures in _ended(frame, chosen):
            cells[cell] |= figures
        for cell, count, seconds in _outlasting(frame, chosen):
            row = cells[cell]
            row["count"] += count
            row["waiting"] += count
            row["waitingMaxSeconds"] = max(row["waitingMaxSeconds"] or 0, seconds)
            check_rows(len(cells))
    items = [
        frame.period(cell[0]) | dict(zip(columns, cell[1:], strict=True)) | cells[cell]
        for cell in sorted(cells, key=lambda cell: (cell[0], in_order(cell[1:])))
    ]
    with_pods = any(record.spans("Pod") for record in reader.records.values())
    return frame.report([*columns, *_NO_WAITS], items, ["Workload", "Pod"] if with_pods else ["Workload"])


def _chosen_waits(frame: Frame, query: WaitsQuery) -> Subquery:
    grouping = Grouping(frame.reader, query, waits, waits.c.started_at, waits.c.started_at)
    keys = grouping.keys(cause=waits.c.cause, flavor=func.array_to_string(attempts.c.flavors, ","))
    source, conditions = grouping.source, grouping.conditions
    if query.flavor or "flavor" in query.groups:
        source = source.outerjoin(
            attempts,
            and_(
                attempts.c.workload_uid == waits.c.workload_uid,
                attempts.c.cluster == waits.c.cluster,
                attempts.c.admitted_at == waits.c.ended_at,
                attempts.c.running_at.is_not_distinct_from(waits.c.running_at),
            ),
        )
    if query.flavor:
        conditions.append(literal(query.flavor) == any_(attempts.c.flavors))
    if query.resource:
        conditions.append(workloads.c.requests.has_key(query.resource))
    times = waits.c.started_at, waits.c.ended_at, waits.c.running_at
    horizon = horizon_of(frame.reader, waits).label("horizon")
    statement = select(*keys, *times, waits.c.outcome, horizon).select_from(source)
    in_window = schema.overlaps(waits, frame.steps.since, frame.steps.until)
    return statement.where(in_window, waits.c.started_at < frame.steps.until, *conditions).subquery()


def _keys(chosen: Subquery) -> list[ColumnElement[Any]]:
    return [column for column in chosen.c if column.name.startswith("key")]


def _seconds(start: ColumnElement[Any], end: ColumnElement[Any]) -> ColumnElement[float]:
    return func.date_part("epoch", end - start)


def _ended(frame: Frame, chosen: Subquery) -> Iterator[tuple[Cell, Row]]:
    keys, outcome = _keys(chosen), chosen.c.outcome
    waited = _seconds(chosen.c.started_at, chosen.c.ended_at)
    quantiles = func.percentile_cont(literal(list(_QUANTILES.values()), ARRAY(Double)))
    figures: dict[str, ColumnElement[Any]] = {
        "count": func.count(),
        **{name: func.count().filter(outcome == name) for name in _OUTCOMES},
        "started": func.count(chosen.c.running_at),
        "withdrawnMaxSeconds": func.max(waited).filter(outcome == "withdrawn"),
    }
    statement = (
        select(
            frame.step_of(chosen.c.ended_at).label("step"),
            *keys,
            *figures.values(),
            quantiles.within_group(case((outcome == "admitted", waited))),
            quantiles.within_group(_seconds(chosen.c.ended_at, chosen.c.running_at)),
        )
        .where(chosen.c.ended_at < frame.steps.until)
        .group_by("step", *keys)
    )
    rows: Sequence[Any] = frame.reader.rows(statement.limit(MOST_ROWS + 1))
    check_rows(len(rows))
    for *values, to_admission, to_running in rows:
        row = dict(zip(figures, values[len(keys) + 1 :], strict=True))
        for names, found in ((_TO_ADMISSION, to_admission), (_TO_RUNNING, to_running)):
            row |= {name: round(seconds, 6) for name, seconds in zip(names, found or (), strict=False)}
        yield tuple(values[: len(keys) + 1]), row


def _outlasting(frame: Frame, chosen: Subquery) -> Iterator[tuple[Cell, int, float]]:
    """How many were waiting as each step ended, or as their cluster's record did, and the longest of them."""
    keys, steps = _keys(chosen), frame.steps
    first = frame.step_of(chosen.c.started_at)
    past_last = case(
        (chosen.c.ended_at.is_(None), frame.step_of(chosen.c.horizon) + 1),
        (chosen.c.ended_at >= steps.until, len(steps)),
        else_=frame.step_of(chosen.c.ended_at),
    )
    oldest = func.min(chosen.c.started_at)
    statement = (
        select(*keys, chosen.c.horizon, first.label("first"), past_last.label("past"), func.count(), oldest)
        .where(first < past_last, chosen.c.horizon >= steps.since)
        .group_by(*keys, chosen.c.horizon, "first", "past")
        .order_by(oldest)
    )
    by_group: dict[Any, list[Any]] = defaultdict(list)
    for row in frame.reader.rows(statement):
        by_group[row[:-4]].append(row[-4:])
    for (*key, horizon), runs in by_group.items():
        for step, count, started_at in _backlog(runs):
            yield (step, *key), count, (min(steps.edges[step + 1], horizon) - started_at).total_seconds()


def _backlog(oldest_first: list[Any]) -> Iterator[tuple[int, int, datetime]]:
    """From runs of steps, each with its number of waits and their first start, to the same for each step."""
    changes: dict[int, int] = defaultdict(int)
    for first, past_last, count, _ in oldest_first:
        changes[first] += count
        changes[past_last] -= count
    reached = waiting = 0
    for first, past_last, _, started_at in oldest_first:
        if first > reached:
            waiting += changes[reached]
        for step in range(max(first, reached), past_last):
            waiting += changes[step]
            yield step, waiting, started_at
        reached = max(reached, past_last)
