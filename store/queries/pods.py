"""Lists of Pods, and one Pod in detail."""

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import (
    ARRAY,
    ColumnElement,
    CompoundSelect,
    FromClause,
    Row,
    Text,
    and_,
    any_,
    func,
    literal,
    literal_column,
    or_,
    select,
    union_all,
)

from history.contract.objects.pods import PodDetail, PodsQuery, PodSummary
from history.contract.question import ObjectQuery, several
from history.contract.wire import Page
from history.kubernetes.objects import Ref
from history.lifecycle.summaries import condition_summaries
from store.postgres.schema import during, events, evictions, objects, pods
from store.queries.lookup.subjects import pods_named
from store.queries.reading.paging import newest_matching
from store.queries.reading.reader import Reader, among, is_reason
from store.queries.reading.references import find_object, references, same_object


def list_pods(reader: Reader, query: PodsQuery) -> Page[PodSummary]:
    statement = (
        select(pods)
        .join(objects, same_object(pods, objects))
        .where(reader.visible(pods, "Pod", query.namespace), *_filters(reader, query))
    )
    costly = [_has_reason(reader, query)] if query.reason else []
    rows, cursor = newest_matching(reader, statement, query, pods, costly, lambda: [_ever_had(reader, query)])
    return Page(_summaries(reader, rows), cursor, reader.coverage(("Pod",), query.since, query.until))


def _filters(reader: Reader, query: PodsQuery) -> Iterator[ColumnElement[bool]]:
    for column, value in (
        (pods.c.namespace, query.namespace),
        (pods.c.state, query.state),
        (pods.c.node, query.node),
        (pods.c.workload_uid, query.workload_uid),
    ):
        if value:
            yield column == value
    if query.name:
        yield among(pods.c.uid, pods_named(reader, query.name, query.namespace))
    if query.since or query.until:
        yield during(pods, query.since, query.until, "created_at")


def _has_reason(reader: Reader, query: PodsQuery) -> ColumnElement[bool]:
    about_it = [events.c[name] == objects.c[name] for name in ("name", "namespace", "kind", "cluster")]
    told = select(events.c.id).where(*about_it, *_with_reason(reader, query))
    evicted = select(evictions.c.id).where(
        same_object(evictions, pods, "victim_uid"), is_reason(evictions.c.reason, query.reason or "")
    )
    # With an offset, Postgres looks up each Pod, and does not gather all that have the reason.
    return or_(_status_shows(pods, query), told.offset(0).exists(), evicted.offset(0).exists())


def _ever_had(reader: Reader, query: PodsQuery) -> CompoundSelect[Any]:
    names = select(events.c.name).where(events.c.kind == "Pod", *_with_reason(reader, query))
    named, troubled = objects.alias(), pods.alias()
    return union_all(
        select(troubled.c.uid).where(_status_shows(troubled, query)),
        select(named.c.uid).where(named.c.name == any_(func.array(names.scalar_subquery()))),
        select(evictions.c.victim_uid).where(
            is_reason(evictions.c.reason, query.reason or ""), evictions.c.by != "kueue"
        ),
    )


def _with_reason(reader: Reader, query: PodsQuery) -> tuple[ColumnElement[bool], ...]:
    return is_reason(events.c.reason, query.reason or ""), reader.visible(events, "Event", query.namespace)


def _status_shows(table: FromClause, query: PodsQuery) -> ColumnElement[bool]:
    wanted = literal([each.lower() for each in several(query.reason)], ARRAY(Text))
    # The first is for the index.
    return and_(table.c.reasons != literal_column("'{}'"), table.c.reasons.bool_op("&&")(wanted))


def _summaries(reader: Reader, rows: Sequence[Row[Any]]) -> list[PodSummary]:
    uids = [(row.cluster, uid) for row in rows for uid in (row.uid, row.workload_uid) if uid]
    known = references(reader, uids)
    summaries = []
    for row in rows:
        fields: dict[str, Any] = asdict(known[row.cluster, row.uid]) | row._asdict()
        fields["workload"] = known.get((row.cluster, row.workload_uid))
        summaries.append(PodSummary(**{name: fields[name] for name in PodSummary.__struct_fields__}))
    return summaries


def get_pod(reader: Reader, query: ObjectQuery) -> PodDetail:
    found = find_object(reader, query.uid, "Pod")
    [pod] = _summaries(reader, reader.rows(select(pods).filter_by(uid=found.uid, cluster=found.cluster)))
    [life] = reader.loader(pod.cluster).lives({pod.uid: Ref("Pod", pod.namespace, pod.name)}).values()
    conditions = life.versions[-1].state.status.conditions if life.versions else []
    return PodDetail(
        **asdict(pod),
        conditions=condition_summaries(conditions),
        coverage=reader.coverage(("Pod", "Event"), pod.created_at, pod.ended_at, pod.cluster, pod.namespace),
    )
