"""Evictions and preemptions, with their victims and preemptors resolved."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace
from sqlalchemy import ColumnElement, Row, Select, and_, or_, select

from history.contract.decisions.evictions import Eviction, EvictionsQuery
from history.contract.wire import JobOwner, Page, Reference
from history.kubernetes.messages.eviction import scheduler_preemptor_kind
from history.verdicts.preemptions.checks import RULES
from history.verdicts.verdict import Judgement
from store.postgres.schema import evictions, objects, pods
from store.queries.evictions.filters import PREEMPTOR_QUEUE, VICTIM_QUEUE, eviction_filters, told_once
from store.queries.evictions.lost_time import fill_lost_time
from store.queries.evictions.queue_paths import fill_paths
from store.queries.reading.as_of import edited_priority_at
from store.queries.reading.paging import newest_first_with_verdict
from store.queries.reading.reader import LIFE_KINDS, Reader
from store.queries.reading.references import Key, references, same_object, shown
from store.queries.verdicts.preemptions import BY_KUEUE_PREEMPTION, judgements_of
from store.queries.verdicts.stored import not_judged_otherwise

_ORDER = evictions.c.at, evictions.c.id, evictions.c.cluster

_EDITED_PRIORITY = edited_priority_at(evictions.c.preemptor_uid, evictions.c.cluster, evictions.c.at)
_WITH_QUEUES = select(
    evictions,
    pods.c.workload_uid,
    VICTIM_QUEUE.label("victim_queue"),
    PREEMPTOR_QUEUE.label("preemptor_queue"),
    _EDITED_PRIORITY.label("edited_priority"),
).outerjoin_from(evictions, pods, same_object(evictions, pods, "victim_uid"))


def select_evictions(
    reader: Reader, *, any_victim: bool = False, namespace: str | None = None
) -> Select[Any]:
    """In the form that `describe` takes. Unless `any_victim`, only those whose victim the caller may see."""
    if any_victim:
        return _WITH_QUEUES
    by_kueue = evictions.c.by == "kueue"
    return _WITH_QUEUES.where(
        or_(
            and_(by_kueue, reader.visible(evictions, "Workload", namespace)),
            and_(~by_kueue, reader.visible(evictions, "Pod", namespace)),
        )
    )


def list_evictions(reader: Reader, query: EvictionsQuery) -> Page[Eviction]:
    statement = select_evictions(reader, namespace=query.namespace)
    return _page(reader, query, statement.where(*told_once(reader, query)))


def list_preemptions(reader: Reader, query: EvictionsQuery) -> Page[Eviction]:
    statement = select_evictions(reader, namespace=query.namespace)
    return _page(reader, query, statement.where(evictions.c.preemption))


def _page(reader: Reader, query: EvictionsQuery, statement: Select[Any]) -> Page[Eviction]:
    statement = statement.where(*eviction_filters(reader, query))
    if query.verdict:
        statement = statement.where(BY_KUEUE_PREEMPTION)
    statement = not_judged_otherwise(reader, statement, evictions.c.at, query)
    judge = partial(judgements_of, reader)
    rows, judgements, cursor = newest_first_with_verdict(
        reader, statement, query, query.verdict, judge, *_ORDER
    )
    coverage = reader.coverage(LIFE_KINDS, query.since, query.until)
    return Page(describe(reader, rows, judgements), cursor, coverage)


def evictions_where(
    reader: Reader, cluster: str, condition: ColumnElement[bool], *, any_victim: bool = False
) -> list[Eviction]:
    """All that match, oldest first, without verdicts."""
    statement = _WITH_QUEUES.where(evictions.c.cluster == cluster, condition)
    rows = [
        row
        for row in reader.rows(statement.order_by(evictions.c.at, evictions.c.id))
        if any_victim
        or reader.sees(cluster, "Workload" if row.by == "kueue" else "Pod", row.namespace, row.at)
    ]
    return describe(reader, rows)


def describe(
    reader: Reader, rows: Sequence[Row[Any]], judgements: Sequence[Judgement | None] = ()
) -> list[Eviction]:
    """`judgements`, if given, go with the rows one to one."""
    uids = (
        (row.cluster, uid)
        for row in rows
        for uid in (row.victim_uid, row.preemptor_uid, row.preemptor_job_uid, row.workload_uid)
        if uid
    )
    known = references(reader, uids)
    described = [
        Eviction(
            id=row.id,
            cluster=row.cluster,
            at=row.at,
            not_before=row.not_before,
            by=row.by,
            reason=row.reason,
            message=row.message,
            victim=_victim(row, known),
            workload=known.get((row.cluster, row.workload_uid)),
            attempt=row.attempt,
            nodes=row.nodes,
            actor=row.actor,
            inferred=row.inferred,
            preemptor=_preemptor(reader, row, known) if row.preemption else None,
            preemption_reason=row.preemption_reason,
            preemptor_path=row.preemptor_path,
            victim_path=row.victim_path,
        )
        for row in rows
    ]
    fill_paths(reader, described)
    fill_lost_time(reader, described)
    for eviction, judgement in zip(described, judgements, strict=False):
        if judgement:
            eviction.verdict = judgement.verdict
            in_full = reader.access.everywhere(eviction.cluster, "ClusterQueue")
            eviction.checks = judgement.shown(RULES, in_full=in_full)
    return described


def _api_version(reader: Reader, job: Reference) -> str:
    statement = select(objects.c.api_version).filter_by(uid=job.uid, cluster=job.cluster)
    return reader.connection.scalar(statement) or ""


def _victim(row: Row[Any], known: dict[Key, Reference]) -> Reference:
    """With its queue and priority as they were then."""
    victim = known[row.cluster, row.victim_uid]
    return replace(
        victim,
        cluster_queue=row.victim_queue,
        priority=victim.priority if row.victim_priority is None else row.victim_priority,
    )


def _preemptor(reader: Reader, row: Row[Any], known: dict[Key, Reference]) -> Reference:
    preemptor = known.get((row.cluster, row.preemptor_uid)) or shown(
        reader,
        Reference(
            cluster=row.cluster,
            uid=row.preemptor_uid,
            kind="Workload" if row.by == "kueue" else scheduler_preemptor_kind(row.message),
            namespace=row.preemptor_namespace,
            name=row.preemptor_name,
            resolution="named" if row.preemptor_name else "unknown",
        ),
        row.at,
    )
    job = known.get((row.cluster, row.preemptor_job_uid))
    if job and job.name and not preemptor.owner and preemptor.resolution in ("named", "unknown"):
        # Its Workload was missed, but the message gives the UID of its job too.
        owner = JobOwner(_api_version(reader, job), job.kind, job.name, row.preemptor_job_uid)
        preemptor = replace(preemptor, namespace=job.namespace, owner=owner, resolution="named")
    priorities = row.preemptor_priority, row.edited_priority, preemptor.priority
    priority = next((each for each in priorities if each is not None), None)
    return replace(preemptor, cluster_queue=row.preemptor_queue or preemptor.cluster_queue, priority=priority)
