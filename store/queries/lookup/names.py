"""The names that are on record, of those that the caller may see. Others are as unknown as a typing error."""

from collections.abc import Callable, Iterator
from difflib import get_close_matches
from typing import Any

from sqlalchemy import (
    ARRAY,
    ColumnElement,
    FromClause,
    Select,
    Text,
    and_,
    func,
    literal,
    literal_column,
    or_,
    select,
)

from history.contract.objects.changes import CONFIG_KINDS
from history.errors import NotFoundError
from history.kubernetes.kinds import KINDS
from store.postgres.schema import (
    charges,
    events,
    evictions,
    job_revisions,
    objects,
    phases,
    pods,
    revisions,
    workloads,
)
from store.queries.reading.hiding import is_foreign
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import same_object
from store.queries.reading.revisions import visible_revisions

# Each gives one column of names. The cheapest come first.
Sources = Iterator[Select[Any]]

JOB = "Workload, job or Pod"
# These nouns have a name for almost every row, and the others have few.
_INDEXED = (JOB, "Pod", "object")
_MOST_COMPARED, _NEIGHBOURS, _MOST_READ = 1000, 100, 10_000


def is_on_record(reader: Reader, noun: str, name: str) -> bool:
    return any(reader.rows(select(names).where(names == name).limit(1)) for names in _names_of(reader, noun))


def not_on_record(reader: Reader, noun: str, name: str, where: str = "") -> NotFoundError:
    bare = name.rpartition("/")[2] if noun in _INDEXED else name
    known: set[str] = set()
    for names in _names_of(reader, noun):
        for sample in _samples(names, bare, indexed=noun in _INDEXED):
            name_in = sample.subquery().c[0]
            alike = func.abs(func.length(name_in) - len(bare)) <= max(3, len(bare) // 2)
            alike |= name_in.iendswith(f"/{bare}", autoescape=True)
            known.update(reader.connection.scalars(select(name_in).where(alike).distinct()))
    by_lower_case = {each.lower(): each for each in sorted(known - {"", name})}
    near = [by_lower_case[each] for each in get_close_matches(bare.lower(), by_lower_case, n=10)]
    if noun == "namespace":
        near = [
            each for each in near if not all(is_foreign(reader, cluster, each) for cluster in reader.clusters)
        ]
    if noun == "resource":
        # By its spelling, `gpu` is more like `cpu` than like `nvidia.com/gpu`.
        near = [each for each in sorted(known) if each.lower().endswith(f"/{name.lower()}")] or near
    similar = f"; similar: {', '.join(near[:3])}" if near else ""
    return NotFoundError(f"no {noun} named {name!r} is on record {where}".rstrip() + similar)


def _samples(names: ColumnElement[str], near: str, *, indexed: bool) -> Sources:
    """Any that come first, and where an index has them in order, those on both sides of the text."""
    yield select(names).limit(_MOST_COMPARED if indexed else _MOST_READ)
    if indexed:
        yield select(names).where(names > near).order_by(names).limit(_NEIGHBOURS)
        yield select(names).where(names < near).order_by(names.desc()).limit(_NEIGHBOURS)


def _names_of(reader: Reader, noun: str) -> Iterator[ColumnElement[str]]:
    for source in _SOURCES[noun](reader):
        yield source.subquery().c[0]


def _configs(reader: Reader, kind: str, value: ColumnElement[Any] = revisions.c.name) -> Select[Any]:
    return select(value.label("name")).where(visible_revisions(reader, kind))


def _in_spec(path: str) -> ColumnElement[str]:
    found = func.jsonb_path_query(revisions.c.spec, literal_column(f"'$.resourceGroups[*].flavors[*]{path}'"))
    return found.op("->>", return_type=Text)("name")


def _of_workloads(
    reader: Reader, column: ColumnElement[Any], table: FromClause, uid: str = "workload_uid"
) -> Select[Any]:
    joined = table.join(workloads, same_object(table, workloads, uid))
    return select(column).select_from(joined).where(reader.visible(workloads, "Workload"))


def _namespaces(reader: Reader) -> Sources:
    """A namespace that is not the caller's is refused before it is looked for."""
    yield select(revisions.c.name).where(
        revisions.c.kind == "Namespace", among(revisions.c.cluster, reader.clusters)
    )
    for table in (workloads, objects, events):
        yield select(table.c.namespace).where(among(table.c.cluster, reader.clusters))


def _cluster_queues(reader: Reader) -> Sources:
    yield _configs(reader, "ClusterQueue")
    yield _configs(reader, "LocalQueue", revisions.c.spec["clusterQueue"].astext)
    yield _of_workloads(reader, phases.c.cluster_queue, phases)
    # A victim is told the queue of its preemptor.
    for queue in (evictions.c.cluster_queue, func.split_part(evictions.c.preemptor_path, "/", -1)):
        yield select(queue.label("name")).where(reader.visible(evictions, "Workload"))
    preemptor = evictions.join(workloads, same_object(evictions, workloads, "preemptor_uid"))
    yield (
        select(workloads.c.cluster_queue).select_from(preemptor).where(reader.visible(evictions, "Workload"))
    )


def _local_queue_names(reader: Reader) -> Sources:
    yield _configs(reader, "LocalQueue")
    yield select(workloads.c.local_queue).where(reader.visible(workloads, "Workload"))
    yield _of_workloads(reader, job_revisions.c.local_queue, job_revisions, "uid")


def _cohorts(reader: Reader) -> Sources:
    yield _configs(reader, "Cohort")
    for kind, fields in (("ClusterQueue", ("cohortName", "cohort")), ("Cohort", ("parentName", "parent"))):
        yield _configs(reader, kind, func.coalesce(*(revisions.c.spec[each].astext for each in fields)))


def _flavors(reader: Reader) -> Sources:
    yield _configs(reader, "ResourceFlavor")
    yield _configs(reader, "ClusterQueue", _in_spec(""))
    yield _of_workloads(reader, charges.c.flavor, charges)


def _resources(reader: Reader) -> Sources:
    yield _configs(reader, "ClusterQueue", _in_spec(".resources[*]"))
    requested = func.jsonb_object_keys(workloads.c.requests, type_=Text)
    yield select(requested.label("name")).where(reader.visible(workloads, "Workload"))
    yield _of_workloads(reader, charges.c.resource, charges)


def _nodes(reader: Reader) -> Sources:
    yield _configs(reader, "Node")
    yield select(pods.c.node).where(reader.visible(pods, "Pod"))
    yield select(events.c.node).where(events.c.node != "", reader.visible(events, "Event"))
    yield select(func.unnest(evictions.c.nodes, type_=Text).label("name")).where(
        reader.visible(evictions, "Workload")
    )


def visible_jobs(reader: Reader, namespace: str | None = None) -> ColumnElement[bool]:
    """The Workloads, Pods and owners among `objects` that the caller may see."""
    is_pod = objects.c.kind == "Pod"
    as_workload = and_(
        ~is_pod, objects.c.kind.not_in(CONFIG_KINDS), reader.visible(objects, "Workload", namespace)
    )
    return or_(and_(is_pod, reader.visible(objects, "Pod", namespace)), as_workload)


def _jobs(reader: Reader) -> Sources:
    for name in (objects.c.name, objects.c.owner_name):
        yield select(name).where(visible_jobs(reader))


def _pods(reader: Reader) -> Sources:
    yield select(objects.c.name).where(objects.c.kind == "Pod", reader.visible(objects, "Pod"))


def _any_config(reader: Reader) -> Sources:
    return (_configs(reader, kind) for kind in CONFIG_KINDS)


def _any_object(reader: Reader) -> Sources:
    yield select(events.c.name).where(reader.visible(events, "Event"))
    yield from _jobs(reader)
    yield from _any_config(reader)


def _kinds(reader: Reader) -> Sources:
    yield select(func.unnest(literal([kind.name for kind in KINDS], ARRAY(Text)), type_=Text).label("name"))
    yield select(events.c.kind).where(reader.visible(events, "Event"))


_SOURCES: dict[str, Callable[[Reader], Sources]] = {
    "namespace": _namespaces,
    "ClusterQueue": _cluster_queues,
    "LocalQueue": _local_queue_names,
    "Cohort": _cohorts,
    "ResourceFlavor": _flavors,
    "resource": _resources,
    "Node": _nodes,
    JOB: _jobs,
    "Pod": _pods,
    "queue, Node or setting": _any_config,
    "object": _any_object,
    "kind": _kinds,
}
