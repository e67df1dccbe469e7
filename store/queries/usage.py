"""The usage report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlalchemy import func, select

from history.contract.report import Report, Row
from history.contract.steps import MOST_ROWS, check_rows
from history.contract.usage import UsageQuery
from history.kubernetes.specs import to_units
from history.reports.step_functions import times_of
from history.reports.usage import Cells, Periods
from store.postgres import schema
from store.postgres.schema import charges
from store.queries.reading.reader import Reader, among
from store.queries.reporting.frame import Frame
from store.queries.reporting.groups import Grouping, columns_of, first_creation, horizon_of, in_order
from store.queries.reporting.packing import packed, row_counts, unpack

_MOST_UNITS = 2.0**62


def report_usage(reader: Reader, query: UsageQuery) -> Report:
    frame = Frame(reader, query, first_creation(reader))
    with_pods = [cluster for cluster, record in reader.records.items() if record.spans("Pod")]
    columns = [*columns_of(query.groups), "resource"]
    groups = [] if frame.is_empty else _charges_by_group(frame, query, with_pods)
    check_rows(len(groups))
    items = _rows(frame, columns, sorted(groups, key=lambda row: in_order(row[:-2]))) if groups else []
    kinds = ["Workload", "Pod"] if with_pods else ["Workload"]
    return frame.report([*columns, "resourceSeconds", "idleResourceSeconds"], items, kinds)


def _charges_by_group(frame: Frame, query: UsageQuery, with_pods: list[str]) -> Sequence[Any]:
    """Each row has the keys, the resource, whether Pods were watched, and the charges cut to the window."""
    reader, since, until = frame.reader, frame.steps.since, frame.steps.until
    ended_at = func.coalesce(charges.c.ended_at, horizon_of(reader, charges))
    grouping = Grouping(reader, query, charges, charges.c.started_at, ended_at)
    keys = grouping.keys(flavor=charges.c.flavor)
    start = func.greatest(charges.c.started_at, since, *grouping.starts)
    end = func.least(ended_at, until, *grouping.ends)
    running = func.coalesce(charges.c.running_from, until), func.coalesce(charges.c.running_to, until)
    statement = (
        select(
            *keys,
            charges.c.resource,
            func.bool_and(among(charges.c.cluster, with_pods)),
            packed(start, end, *running, amount=charges.c.amount),
        )
        .select_from(grouping.source)
        .where(schema.overlaps(charges, since, until), start < end, *grouping.conditions)
        .group_by(*(key.name for key in keys), charges.c.resource)
        .limit(MOST_ROWS + 1)
    )
    if query.flavor:
        statement = statement.where(charges.c.flavor == query.flavor)
    if query.resource:
        statement = statement.where(charges.c.resource == query.resource)
    return reader.rows(statement)


def _rows(frame: Frame, columns: list[str], groups: list[Any]) -> list[Row]:
    strings = [group[-1] for group in groups]
    (starts, ends, running_from, running_to), amounts = unpack(strings, 4)
    group_of = np.repeat(np.arange(len(groups)), row_counts(strings, 4))
    scales = np.array([to_units(group[-3], 1) for group in groups])
    units = np.rint(amounts * scales[group_of]).clip(0, _MOST_UNITS).astype(np.int64)
    held = Periods(group_of, starts, ends, units)
    cells = Cells(times_of(frame.steps.edges), held)

    def resource_seconds(periods: Periods) -> Any:
        return cells.unit_seconds(periods.where(periods.starts < periods.ends)) / scales[cells.groups]

    before = held._replace(ends=np.minimum(ends, running_from))
    after = held._replace(starts=np.maximum(starts, running_to))
    totals = resource_seconds(held).round(9).tolist()
    idle = (resource_seconds(before) + resource_seconds(after)).round(9).tolist()
    group_numbers, steps = cells.groups.tolist(), cells.steps.tolist()
    rows = []
    for cell in np.argsort(cells.steps, kind="stable").tolist():
        *key, pods_watched, _ = groups[group_numbers[cell]]
        figures = {
            "resourceSeconds": totals[cell],
            "idleResourceSeconds": idle[cell] if pods_watched else None,
        }
        rows.append(frame.period(steps[cell]) | dict(zip(columns, key, strict=True)) | figures)
    return rows
