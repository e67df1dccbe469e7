"""Queues, cohorts and flavors as of any moment."""

from collections.abc import Callable
from datetime import datetime
from functools import cache, partial
from typing import Any, TypeVar

from msgspec.structs import asdict
from sqlalchemy import ColumnElement, or_

from history.contract.objects.queues import (
    CLUSTER_QUEUE,
    CLUSTER_QUEUES,
    COHORT,
    COHORTS,
    LOCAL_QUEUE,
    LOCAL_QUEUES,
    RESOURCE_FLAVOR,
    RESOURCE_FLAVORS,
    ClusterQueue,
    ClusterQueueDetail,
    Cohort,
    CohortDetail,
    Configured,
    LocalQueue,
    LocalQueueDetail,
    LocalQueueQuery,
    LocalQueuesQuery,
    NamedQuery,
    QueuesQuery,
    ResourceFlavor,
    ResourceFlavorDetail,
)
from history.contract.question import Question
from history.contract.wire import Page
from history.errors import NotFoundError, UsageError
from history.kubernetes.specs import text
from history.reports.queues import LastMoment, QueuesAt, last_moments
from history.times import EPOCH, NEVER, TICK
from store.postgres.schema import revisions
from store.queries.lookup.names import not_on_record
from store.queries.queues.moment import queues_at
from store.queries.reading.paging import decode_cursor, encode_cursor
from store.queries.reading.quota import TREE_KINDS
from store.queries.reading.reader import Reader, among
from store.queries.reading.revisions import revisions_where

T = TypeVar("T", bound=Configured)

# (cluster, namespace, name)
_Key = tuple[str, str, str]


def _existing(
    reader: Reader, kind: str, since: datetime | None, until: datetime | None, namespace: str | None = None
) -> dict[_Key, LastMoment]:
    """With no `since`, only what existed at `until`. Here `until` is included."""
    if kind == "LocalQueue":
        allowed: ColumnElement[bool] = reader.visible(revisions, kind, namespace)
    else:
        # A cohort is described by its ClusterQueues.
        reader.require(*(TREE_KINDS if kind == "Cohort" else [kind]))
        allowed = among(revisions.c.cluster, reader.clusters)
    found: dict[_Key, LastMoment] = {}
    for cluster in reader.clusters:
        # Past the end of the record, all that can be told is how things stood there.
        end = min(until or NEVER, reader.horizon(cluster))
        start = min(since or end, end)
        then = revisions_where(
            reader,
            allowed,
            revisions.c.cluster == cluster,
            among(revisions.c.kind, TREE_KINDS if kind == "Cohort" else [kind]),
            revisions.c.started_at <= end,
            or_(revisions.c.ended_at.is_(None), revisions.c.ended_at > start),
            *([revisions.c.namespace == namespace] if namespace else []),
        )
        found |= {(cluster, *key): each for key, each in last_moments(kind, then, start, end).items()}
    return found


def _covering(kind: str) -> tuple[str, ...]:
    # A file shows Cohorts only if there are any, so their absence is no gap.
    return tuple(dict.fromkeys(("ClusterQueue" if kind == "Cohort" else kind, "Workload")))


def _list(
    reader: Reader,
    query: QueuesQuery,
    kind: str,
    describe: Callable[[QueuesAt, str, Any], T],
    namespace: str | None = None,
    cluster_queue: str | None = None,
) -> Page[T]:
    since = query.since or (EPOCH if query.until else None)
    last = query.until - TICK if query.until else query.at
    found = _existing(reader, kind, since, last, namespace)
    after = decode_cursor(query.cursor, tuple[str, str, str]) if query.cursor else None
    keys = sorted(
        key
        for key, (_, revision) in found.items()
        if (after is None or key > after)
        and (cluster_queue is None or (revision and text(revision.spec, "clusterQueue") == cluster_queue))
    )
    moments = cache(partial(queues_at, reader))
    items = [
        describe(moments(key[0], found[key].at), key[2], found[key].revision) for key in keys[: query.limit]
    ]
    cursor = encode_cursor(keys[query.limit - 1]) if len(keys) > query.limit else None
    window = (query.since, query.until) if since else (query.at or reader.last_horizon, query.at)
    return Page(items, cursor, reader.coverage(_covering(kind), *window, counts_all=kind != "LocalQueue"))


def _get(
    reader: Reader,
    query: NamedQuery,
    kind: str,
    describe: Callable[[QueuesAt, str, Any], Configured],
    namespace: str | None = None,
) -> dict[str, Any]:
    """With no `at`, one that was deleted is shown as it last was."""

    def named(since: datetime | None, until: datetime | None) -> dict[_Key, LastMoment]:
        found = _existing(reader, kind, since, until, namespace)
        return {key: each for key, each in found.items() if key[2] == query.name}

    current = named(None, query.at)
    found = current or ({} if query.at else named(EPOCH, None))
    if not found:
        if query.at and named(EPOCH, None):
            raise NotFoundError(
                f"{kind} {query.name!r} did not exist at {query.at:%Y-%m-%dT%H:%M:%SZ}; "
                "the config changes show when it did"
            )
        raise not_on_record(reader, kind, query.name)
    if len(found) > 1:
        clusters, namespaces = (sorted({key[place] for key in found}) for place in (0, 1))
        what, choices = ("cluster", clusters) if len(clusters) > 1 else ("namespace", namespaces)
        raise UsageError(f"several {what}s have a {kind} of that name; give {what}: {', '.join(choices)}")
    [((cluster, _, name), (at, revision))] = found.items()
    item = describe(queues_at(reader, cluster, at), name, revision)
    return asdict(item) | {
        "coverage": reader.coverage(
            _covering(kind), at, query.at if current else at, cluster, counts_all=kind != "LocalQueue"
        )
    }


def list_cluster_queues(reader: Reader, query: QueuesQuery) -> Page[ClusterQueue]:
    return _list(reader, query, "ClusterQueue", QueuesAt.cluster_queue)


def get_cluster_queue(reader: Reader, query: NamedQuery) -> ClusterQueueDetail:
    return ClusterQueueDetail(**_get(reader, query, "ClusterQueue", QueuesAt.cluster_queue))


def list_cohorts(reader: Reader, query: QueuesQuery) -> Page[Cohort]:
    return _list(reader, query, "Cohort", QueuesAt.cohort)


def get_cohort(reader: Reader, query: NamedQuery) -> CohortDetail:
    return CohortDetail(**_get(reader, query, "Cohort", QueuesAt.cohort))


def list_local_queues(reader: Reader, query: LocalQueuesQuery) -> Page[LocalQueue]:
    return _list(reader, query, "LocalQueue", QueuesAt.local_queue, query.namespace, query.cluster_queue)


def get_local_queue(reader: Reader, query: LocalQueueQuery) -> LocalQueueDetail:
    return LocalQueueDetail(**_get(reader, query, "LocalQueue", QueuesAt.local_queue, query.namespace))


def list_resource_flavors(reader: Reader, query: QueuesQuery) -> Page[ResourceFlavor]:
    return _list(reader, query, "ResourceFlavor", QueuesAt.resource_flavor)


def get_resource_flavor(reader: Reader, query: NamedQuery) -> ResourceFlavorDetail:
    return ResourceFlavorDetail(**_get(reader, query, "ResourceFlavor", QueuesAt.resource_flavor))


ANSWERERS: dict[Question[Any, Any], Callable[[Reader, Any], Any]] = {
    CLUSTER_QUEUES: list_cluster_queues,
    CLUSTER_QUEUE: get_cluster_queue,
    LOCAL_QUEUES: list_local_queues,
    LOCAL_QUEUE: get_local_queue,
    COHORTS: list_cohorts,
    COHORT: get_cohort,
    RESOURCE_FLAVORS: list_resource_flavors,
    RESOURCE_FLAVOR: get_resource_flavor,
}
