"""The Workloads that stand for one job: its slices, its variants, and its copies on MultiKueue workers."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, FromClause, Row, and_, select

from history.contract.wire import Coverage
from history.kubernetes.multikueue import ORIGIN
from history.kubernetes.workloads import PARENT_OF_VARIANTS
from history.lifecycle.timeline.whole_job import without_pod_gaps
from history.times import NEVER
from store.postgres import bulk, whole_job
from store.postgres.schema import evictions, objects, workloads
from store.queries.jobs.once import echoed
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import same_object


class JobParts(NamedTuple):
    """Rows of `objects` that the caller may see, oldest first."""

    # The one that stands for the job. It is among `slices`, and is the only one unless the job is elastic.
    lead: Row[Any]
    slices: list[Row[Any]]
    variants: list[Row[Any]]
    copies: list[Row[Any]]

    @property
    def all(self) -> list[Row[Any]]:
        return self.slices + self.variants + self.copies


def parts_of(reader: Reader, workload: Row[Any], at: datetime | None = None) -> JobParts:
    """Any part of a job gives the same. This turns the reader to the clusters that the parts are in."""
    lead = _original_of(reader, _parent_of(reader, workload))
    slices = _slices_of(reader, lead, at or NEVER) if _elastic_among(reader, [lead]) else []
    if slices:
        lead = next((each for each in slices if each.stands), slices[0])
    slices = slices or [lead]
    parents = [each.uid for each in slices if PARENT_OF_VARIANTS in each.labels]
    owned = (
        among(objects.c.owner_uid, parents),
        objects.c.cluster == lead.cluster,
        objects.c.kind == "Workload",
    )
    variants = _visible(reader, *owned, objects.c.namespace == lead.namespace) if parents else []
    parts = JobParts(lead, slices, variants, _copies(reader, slices))
    reader.turn_to({each.cluster for each in parts.all})
    return parts


def leads_of(reader: Reader, rows: Sequence[Row[Any]], at: datetime | None = None) -> list[Row[Any]]:
    """The Workloads that stand for the jobs of these, as `parts_of` has them."""
    slices, leads = _elastic_among(reader, rows), []
    for row in rows:
        lead = _original_of(reader, _parent_of(reader, row))
        siblings = _slices_of(reader, lead, at or NEVER) if row.uid in slices else []
        leads.append(next((each for each in siblings if each.stands), lead))
    return leads


def _elastic_among(reader: Reader, rows: Sequence[Row[Any]]) -> set[str]:
    sql = "SELECT uid FROM workloads WHERE uid = ANY(%(uids)s::text[]) AND elastic"
    return {row.uid for row in bulk.execute(reader.connection, sql, uids=[each.uid for each in rows])}


def _visible(reader: Reader, *conditions: ColumnElement[bool]) -> list[Row[Any]]:
    statement = select(objects).where(among(objects.c.cluster, reader.known), *conditions)
    rows = reader.rows(statement.order_by(objects.c.created_at, objects.c.cluster, objects.c.uid))
    return [row for row in rows if reader.sees(row.cluster, "Workload", row.namespace, row.created_at)]


def _parent_of(reader: Reader, workload: Row[Any]) -> Row[Any]:
    if workload.owner_kind != "Workload":
        return workload
    parent = objects.c.uid == workload.owner_uid, objects.c.cluster == workload.cluster, objects.c.resolved
    return next(iter(_visible(reader, *parent, objects.c.namespace == workload.namespace)), workload)


def _original_of(reader: Reader, workload: Row[Any]) -> Row[Any]:
    if ORIGIN not in workload.labels or len(reader.known) < 2:
        return workload
    return _nearest(workload, _linked(reader, [workload], to_copies=False)) or workload


def _copies(reader: Reader, originals: list[Row[Any]]) -> list[Row[Any]]:
    if ORIGIN in originals[0].labels or len(reader.known) < 2:
        return []
    copies = _linked(reader, originals, to_copies=True)
    bearers = _linked(reader, copies, to_copies=False) if copies else []
    own = {(each.cluster, each.uid) for each in originals}
    return [each for each in copies if (best := _nearest(each, bearers)) and (best.cluster, best.uid) in own]


def _linked(reader: Reader, rows: list[Row[Any]], *, to_copies: bool) -> list[Row[Any]]:
    given = objects.alias()
    copied = whole_job.was_copied(given, objects) if to_copies else whole_job.was_copied(objects, given)
    own = (
        among(given.c.uid, [each.uid for each in rows]),
        among(given.c.cluster, {each.cluster for each in rows}),
    )
    linked = select(given.c.uid).where(*own, copied).correlate(objects).exists()
    return _visible(reader, among(objects.c.name, {each.name for each in rows}), linked)


def _nearest(copy: Row[Any], originals: list[Row[Any]]) -> Row[Any] | None:
    """Where a name was used again: the last to have borne it when the copy was made."""
    named = [each for each in originals if each.name == copy.name]
    return next((each for each in reversed(named) if each.created_at <= copy.created_at), None) or next(
        iter(named), None
    )


def _slices_of(reader: Reader, workload: Row[Any], at: datetime = NEVER) -> list[Row[Any]]:
    """All the slices of its job, or none if it is no slice. The one that stood for the job `stands`."""
    if not workload.owner_uid:
        return []
    stands = (objects.c.created_at <= at) & ~whole_job.is_superseded(objects, workloads, at)
    rows = reader.rows(
        select(objects, stands.label("stands"))
        .join(workloads, same_object(workloads, objects))
        .where(objects.c.owner_uid == workload.owner_uid, objects.c.cluster == workload.cluster)
        .where(objects.c.namespace == workload.namespace, workloads.c.elastic)
        .order_by(objects.c.created_at, workloads.c.ended_at, objects.c.uid)
    )
    return list(rows) if any(each.uid == workload.uid for each in rows) else []


def in_any_eviction(
    reader: Reader, role: Literal["victim_uid", "preemptor_uid"], uids: Sequence[str]
) -> bool:
    """Most are in none, and this takes a tenth of the time of the statement that would describe them."""
    # With a LIMIT, the planner would hope to come upon one in a scan of the table.
    sql = f"SELECT count(*) AS found FROM evictions WHERE {role} = ANY(%(uids)s::text[])"
    return bool(uids and bulk.execute(reader.connection, sql, uids=uids)[0].found)


def echoes_among(reader: Reader, parts: JobParts) -> dict[str, str | None]:
    """The id of each eviction that echoes another part's, with that one's id, or None if it stops nothing."""
    uids = [each.uid for each in parts.all]
    if not (parts.variants or parts.copies) or not in_any_eviction(reader, "victim_uid", uids):
        return {}

    def scope(cause: FromClause) -> Iterable[ColumnElement[bool]]:
        return among(cause.c.victim_uid, uids), among(cause.c.cluster, reader.clusters)

    found: dict[str, str | None] = dict.fromkeys(
        reader.connection.scalars(
            select(evictions.c.id).where(*scope(evictions), whole_job.stops_nothing(evictions.c))
        )
    )
    return found | {row.id: row.cause for row in echoed(reader, and_(*scope(evictions)), scope)}


def without_the_managers_pods(coverage: Coverage, job: JobParts) -> Coverage:
    return without_pod_gaps(coverage, job.lead.cluster) if job.copies else coverage
