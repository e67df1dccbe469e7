"""The waits report. A wait counts in the step where it ended, and as `waiting` in each step that it outlasts.

So the figures for a closed period stay as they are when the jobs that were waiting get admitted.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import ARRAY, ColumnElement, Double, Subquery, and_, any_, case, func, literal, select

from history.contract.reports.report import Report, Row
from history.contract.reports.steps import MOST_ROWS, check_rows
from history.contract.reports.waits import WaitsQuery
from history.reports.groups import columns_of, in_order
from history.reports.waits import NO_WAITS, OUTCOMES, QUANTILES, TO_ADMISSION, TO_RUNNING, backlog
from history.times import TICK
from store.postgres import schema, whole_job
from store.postgres.schema import attempts, waits, workloads
from store.queries.reading.as_of import queue_at
from store.queries.reading.reader import Reader
from store.queries.reporting.frame import Frame
from store.queries.reporting.groups import Grouping, first_creation

StepAndKeys = tuple[Any, ...]


def report_waits(reader: Reader, query: WaitsQuery) -> Report:
    frame = Frame(reader, query, first_creation(reader))
    cells: dict[StepAndKeys, Row] = defaultdict(NO_WAITS.copy)
    if not frame.is_empty:
        chosen = chosen_waits(frame, query)
        for cell, figures in _ended(frame, chosen):
            cells[cell] |= figures
        for cell, count, seconds in _outlasting(frame, chosen):
            row = cells[cell]
            row["count"] += count
            row["waiting"] += count
            row["waitingMaxSeconds"] = max(row["waitingMaxSeconds"] or 0, seconds)
            check_rows(len(cells))
    ordered = sorted(cells, key=lambda cell: (cell[0], in_order(cell[1:])))
    rows = ((cell[0], cell[1:], cells[cell]) for cell in ordered)
    return frame.report(columns_of(frame.groups), list(NO_WAITS), rows, frame.workload_kinds)


def chosen_waits(frame: Frame, query: WaitsQuery) -> Subquery:
    """Each is in the groups that it was in as it ended, or as the window did."""
    reader, until = frame.reader, frame.steps.until
    last = func.least(reader.end_of(waits), until - TICK)
    outlasts = func.coalesce(waits.c.ended_at >= until, True)
    queue = case(
        (outlasts, queue_at(waits.c.workload_uid, waits.c.cluster, last)), else_=waits.c.cluster_queue
    )
    grouping = Grouping(frame, query, waits, last, last, queue)
    keys = grouping.keys(
        cause=whole_job.cause_of(waits.c), flavor=func.array_to_string(attempts.c.flavors, ",")
    )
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
    horizon = case((waits.c.ended_at.is_(None), reader.end_of(waits)), else_=until).label("horizon")
    statement = select(*keys, *times, waits.c.outcome, horizon).select_from(source)
    in_window = schema.overlaps(waits, frame.steps.since, frame.steps.until)
    ended_in_time = func.coalesce(waits.c.ended_at, until) >= func.greatest(
        frame.steps.since, reader.kept_from(waits)
    )
    return statement.where(in_window, waits.c.started_at < until, ended_in_time, *conditions).subquery()


def _keys(chosen: Subquery) -> list[ColumnElement[Any]]:
    return [column for column in chosen.c if column.name.startswith("key")]


def _seconds(start: ColumnElement[Any], end: ColumnElement[Any]) -> ColumnElement[float]:
    return func.date_part("epoch", end - start)


def _ended(frame: Frame, chosen: Subquery) -> Iterator[tuple[StepAndKeys, Row]]:
    keys, outcome = _keys(chosen), chosen.c.outcome
    waited = _seconds(chosen.c.started_at, chosen.c.ended_at)
    quantiles = func.percentile_cont(literal(list(QUANTILES.values()), ARRAY(Double)))
    figures: dict[str, ColumnElement[Any]] = {
        "count": func.count(),
        **{name: func.count().filter(outcome == name) for name in OUTCOMES},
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
        for names, found in ((TO_ADMISSION, to_admission), (TO_RUNNING, to_running)):
            row |= {name: round(seconds, 6) for name, seconds in zip(names, found or (), strict=False)}
        yield tuple(values[: len(keys) + 1]), row


def _outlasting(frame: Frame, chosen: Subquery) -> Iterator[tuple[StepAndKeys, int, float]]:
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
        for step, count, started_at in backlog(runs):
            yield (step, *key), count, (min(steps.edges[step + 1], horizon) - started_at).total_seconds()
