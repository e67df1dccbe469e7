"""Reservations of quota, with their verdicts."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace
from sqlalchemy import ColumnElement, Row, Select, any_, literal, select

from history.contract.decisions.admissions import Admission, AdmissionsQuery
from history.contract.question import several
from history.contract.wire import Page
from history.verdicts.admissions.checks import ALLOWED_FLAVOR, RULES
from history.verdicts.circumstances import VERDICT_KINDS
from history.verdicts.verdict import Judgement
from store.postgres.schema import attempts, objects, within
from store.queries.lookup.subjects import parties
from store.queries.reading.as_of import edited_priority_at
from store.queries.reading.paging import newest_first_with_verdict
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import references, same_object
from store.queries.verdicts.admissions import AttemptRow
from store.queries.verdicts.decisions import HOLDS_ITS_OWN
from store.queries.verdicts.stored import judgements_of_admissions, not_judged_otherwise

_ORDER = attempts.c.reserved_at, attempts.c.workload_uid, attempts.c.number, attempts.c.cluster


def list_admissions(reader: Reader, query: AdmissionsQuery) -> Page[Admission]:
    priority = edited_priority_at(attempts.c.workload_uid, attempts.c.cluster, attempts.c.reserved_at)
    statement: Select[Any] = (
        select(*attempts.c[AttemptRow._fields], attempts.c.flavors, priority.label("edited_priority"))
        .join_from(attempts, objects, same_object(attempts, objects, "workload_uid"))
        .where(reader.visible(objects, "Workload", query.namespace), HOLDS_ITS_OWN, *_filters(reader, query))
    )
    statement = not_judged_otherwise(reader, statement, attempts.c.reserved_at, query)

    def judge(rows: Sequence[Row[Any]]) -> list[Judgement]:
        wanted = [AttemptRow._make(row[: len(AttemptRow._fields)]) for row in rows]
        return judgements_of_admissions(reader, wanted)

    rows, judgements, cursor = newest_first_with_verdict(
        reader, statement, query, query.verdict, judge, *_ORDER
    )
    known = references(reader, ((row.cluster, row.workload_uid) for row in rows))
    items = []
    for row, judgement in zip(rows, judgements, strict=True):
        workload, queue = known[row.cluster, row.workload_uid], row.cluster_queue or None
        then = workload.priority if row.edited_priority is None else row.edited_priority
        in_full = reader.access.everywhere(row.cluster, "ClusterQueue")
        of_flavors = [] if reader.access.everywhere(row.cluster, "ResourceFlavor") else [ALLOWED_FLAVOR]
        items.append(
            Admission(
                cluster=row.cluster,
                at=row.reserved_at,
                workload=replace(workload, cluster_queue=queue, priority=then),
                attempt=row.number,
                cluster_queue=queue,
                flavors=row.flavors,
                inferred=row.inferred,
                verdict=judgement.verdict,
                checks=judgement.shown(RULES, in_full=in_full, of_flavors=of_flavors),
            )
        )
    return Page(items, cursor, reader.coverage(VERDICT_KINDS, query.since, query.until))


def _filters(reader: Reader, query: AdmissionsQuery) -> Iterator[ColumnElement[bool]]:
    if query.namespace:
        yield objects.c.namespace == query.namespace
    if query.cluster_queue:
        yield attempts.c.cluster_queue.in_(several(query.cluster_queue))
    if query.flavor:
        yield literal(query.flavor) == any_(attempts.c.flavors)
    if query.node:
        yield literal(query.node) == any_(attempts.c.nodes)
    if query.workload:
        yield among(attempts.c.workload_uid, parties(reader, query.workload))
    yield within(attempts.c.reserved_at, query.since, query.until)
