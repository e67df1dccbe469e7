"""An empty answer never stands for a name that is not on record: a typing error must not pass an audit."""

from collections.abc import Iterator

from sqlalchemy import select

from history.contract.decisions.admissions import AdmissionsQuery
from history.contract.decisions.evictions import EvictionsQuery
from history.contract.objects.changes import ChangesQuery
from history.contract.objects.events import EventsQuery
from history.contract.objects.pods import PodsQuery
from history.contract.objects.workloads import LineQuery, WorkloadsQuery
from history.contract.question import Query, several
from history.contract.reports.report import RowsQuery
from store.postgres.schema import evictions
from store.queries.evictions.filters import preempted_by
from store.queries.lookup.names import JOB, is_on_record, not_on_record
from store.queries.lookup.subjects import parties
from store.queries.reading.reader import Reader

_QUEUES = "cluster_queue", "preemptor_cluster_queue"
# By the field of any query.
_NOUNS = {
    "namespace": "namespace",
    "cluster_queue": "ClusterQueue",
    "preemptor_cluster_queue": "ClusterQueue",
    "local_queue": "LocalQueue",
    "cohort": "Cohort",
    "flavor": "ResourceFlavor",
    "resource": "resource",
    "node": "Node",
    **dict.fromkeys(("victim", "preemptor", "workload", "owner_uid", "workload_uid"), JOB),
}
_NOUNS_BY_QUERY: dict[type[Query], dict[str, str]] = {
    WorkloadsQuery: {"name": JOB},
    LineQuery: {"name": "ClusterQueue"},
    PodsQuery: {"name": "Pod"},
    EventsQuery: {"name": "object", "kind": "kind"},
    ChangesQuery: {"name": "queue, Node or setting"},
}


def check_names(reader: Reader, query: Query, answer: object) -> None:
    """An answer with rows shows that each name is known, unless a filter has several."""
    rows = getattr(answer, "items", getattr(answer, "series", None))
    if rows == [] or any(_values(query, field)[1:] for field in _QUEUES):
        for noun, name in _names_in(query):
            if not _is_known(reader, noun, name):
                raise not_on_record(reader, noun, name)


def _names_in(query: Query) -> Iterator[tuple[str, str]]:
    for field, noun in (_NOUNS | _NOUNS_BY_QUERY.get(type(query), {})).items():
        yield from ((noun, name) for name in _values(query, field))


def _values(query: Query, field: str) -> list[str]:
    text = getattr(query, field, None)
    if field in _QUEUES and isinstance(query, WorkloadsQuery | EvictionsQuery | AdmissionsQuery | RowsQuery):
        return several(text)
    return [text] if text else []


def _is_known(reader: Reader, noun: str, name: str) -> bool:
    if noun == "Pod":
        return bool(parties(reader, name))
    if noun != JOB:
        return is_on_record(reader, noun, name.rpartition("/")[2] if noun == "object" else name)
    return bool(
        parties(reader, name)
        or reader.rows(select(evictions.c.id).where(preempted_by(reader, name)).limit(1))
    )
