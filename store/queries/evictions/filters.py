"""Which evictions a list has."""

from collections.abc import Iterator

from sqlalchemy import (
    ARRAY,
    ColumnElement,
    FromClause,
    Text,
    and_,
    func,
    literal,
    or_,
)

from history.contract.decisions.evictions import EvictionsQuery
from history.contract.question import several
from store.postgres import whole_job
from store.postgres.schema import evictions, pods, within
from store.queries.evictions.labels import had_labels, victim_matches
from store.queries.jobs.once import has_copies, has_variants
from store.queries.lookup.subjects import parties
from store.queries.reading.as_of import queue_at
from store.queries.reading.reader import Reader, among, is_reason
from store.queries.workloads.filters import required_by

# Both sides as they were then, for where Kueue's message does not say.
VICTIM_QUEUE = func.coalesce(
    evictions.c.cluster_queue, queue_at(pods.c.workload_uid, evictions.c.cluster, evictions.c.at)
)
PREEMPTOR_QUEUE = func.coalesce(
    func.split_part(evictions.c.preemptor_path, "/", -1),
    queue_at(evictions.c.preemptor_uid, evictions.c.cluster, evictions.c.at),
)


def eviction_filters(reader: Reader, query: EvictionsQuery) -> Iterator[ColumnElement[bool]]:
    if query.namespace:
        yield evictions.c.namespace == query.namespace
    if queues := several(query.cluster_queue):
        # The planner has statistics of the column, and none of the whole expression.
        unstated = evictions.c.cluster_queue.is_(None) & VICTIM_QUEUE.in_(queues)
        yield evictions.c.cluster_queue.in_(queues) | unstated
    if query.preemptor_cluster_queue:
        yield PREEMPTOR_QUEUE.in_(several(query.preemptor_cluster_queue))
    if query.node:
        yield _on_node(evictions, query.node)
    if query.by:
        yield evictions.c.by == query.by
    if query.reason:
        yield is_reason(evictions.c.reason, query.reason) | is_reason(
            evictions.c.preemption_reason, query.reason
        )
    if query.victim:
        yield among(evictions.c.victim_uid, parties(reader, query.victim))
    if query.preemptor:
        yield preempted_by(reader, query.preemptor)
    if query.label_selector:
        yield victim_matches(reader, query.label_selector)
    yield within(evictions.c.at, query.since, query.until)


def _on_node(table: FromClause, node: str) -> ColumnElement[bool]:
    """In the form that the index of nodes serves."""
    return table.c.nodes.bool_op("@>")(literal([node], ARRAY(Text)))


def told_once(reader: Reader, query: EvictionsQuery) -> Iterator[ColumnElement[bool]]:
    """An eviction that echoes another is left out, if that one is of the same list."""

    def scope(cause: FromClause) -> Iterator[ColumnElement[bool]]:
        yield reader.visible(cause, "Workload", query.namespace)
        if query.cluster_queue:
            yield cause.c.cluster_queue.in_(several(query.cluster_queue))
        if query.node:
            yield _on_node(cause, query.node)
        if query.victim:
            yield among(cause.c.victim_uid, victims)
        if required := required_by(query.label_selector):
            yield had_labels(reader, required, cause, cause.c.victim_uid)

    if not query.reason and (has_copies(reader) or has_variants(reader)):
        victims = parties(reader, query.victim) if query.victim else ()
        yield ~whole_job.is_echo(evictions.c, scope)


def preempted_by(reader: Reader, text: str) -> ColumnElement[bool]:
    if uids := parties(reader, text):
        return among(evictions.c.preemptor_uid, uids)
    # A preemptor that is not on record is still known to its victims, by UID or by name.
    namespace, _, name = text.rpartition("/")
    named = and_(
        evictions.c.preemptor_name == name,
        *([evictions.c.preemptor_namespace == namespace] if namespace else []),
    )
    unrestricted = reader.clusters_with("Workload", "Pod")
    return and_(among(evictions.c.cluster, unrestricted), or_(evictions.c.preemptor_uid == text, named))
