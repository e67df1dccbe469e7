"""Loads the charges for the usage report."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Table, func, select

from history.contract.report import Report
from history.contract.steps import MOST_ROWS, check_rows
from history.contract.usage import UsageQuery
from history.reports.groups import columns_of
from history.reports.step_functions import times_of
from history.reports.usage import FIGURES, GroupedCharges, usage_cells
from store.postgres import schema
from store.queries.reading.reader import Reader, among
from store.queries.reporting.frame import Frame
from store.queries.reporting.groups import Grouping, first_creation
from store.queries.reporting.packing import packed, row_counts, unpack


def report_usage(reader: Reader, query: UsageQuery) -> Report:
    frame = Frame(reader, query, first_creation(reader))
    with_pods = [cluster for cluster, record in reader.records.items() if record.spans("Pod")]
    columns = [*columns_of(frame.groups), "resource"]
    items = []
    if not frame.is_empty:
        held, unknown = (
            _charges(frame, query, each, with_pods) for each in (schema.charges, schema.unknown_charges)
        )
        for step, key, figures in usage_cells(held, unknown, times_of(frame.steps.edges)):
            items.append(frame.period(step) | dict(zip(columns, key, strict=True)) | figures)
    return frame.report([*columns, *FIGURES], items, ["Workload", "Pod"] if with_pods else ["Workload"])


def _charges(frame: Frame, query: UsageQuery, charges: Table, with_pods: list[str]) -> GroupedCharges:
    reader, since, until = frame.reader, frame.steps.since, frame.steps.until
    ended_at = reader.end_of(charges)
    grouping = Grouping(frame, query, charges, charges.c.started_at, ended_at)
    keys = grouping.keys(flavor=charges.c.flavor)
    start = func.greatest(charges.c.started_at, since, reader.kept_from(charges), *grouping.starts)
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
    rows: Sequence[Any] = reader.rows(statement)
    check_rows(len(rows))
    strings = [row[-1] for row in rows]
    keys_found, pods_watched = [tuple(row[:-2]) for row in rows], [row[-2] for row in rows]
    return GroupedCharges(keys_found, pods_watched, row_counts(strings, 4), *unpack(strings, 4))
