"""The queue paths of preemptions by releases of Kueue that did not write them in the message."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime

from history.contract.decisions.evictions import Eviction
from history.kubernetes.specs import parent_of
from history.lifecycle.revisions import Revision
from store.queries.reading.reader import Reader
from store.queries.reading.revisions import revisions_during

# By kind and name, oldest first.
Revisions = dict[tuple[str, str], list[Revision]]


def fill_paths(reader: Reader, evictions: Iterable[Eviction]) -> None:
    """From the cohort tree of that moment, if ClusterQueues were being watched then."""
    lacking: dict[str, list[Eviction]] = defaultdict(list)
    for each in evictions:
        if each.by == "kueue" and each.preemptor and not each.victim_path and not each.not_before:
            lacking[each.cluster].append(each)
    for cluster, preemptions in lacking.items():
        times = [each.at for each in preemptions]
        known: Revisions = defaultdict(list)
        for row in revisions_during(reader, cluster, ("ClusterQueue", "Cohort"), min(times), max(times)):
            known[row.kind, row.name].append(row)
        for each in preemptions:
            gaps = reader.records[cluster].gaps(["ClusterQueue"], each.at, each.at, reader.now)
            if each.preemptor and not gaps:
                each.victim_path = _path(known, each.victim.cluster_queue, each.at)
                each.preemptor_path = _path(known, each.preemptor.cluster_queue, each.at)


def _path(known: Revisions, queue: str | None, at: datetime) -> str | None:
    parent = _parent(known, "ClusterQueue", queue, at) if queue else None
    if parent is None:
        return None
    cohorts: list[str] = []
    while parent and parent not in cohorts:
        cohorts.insert(0, parent)
        parent = _parent(known, "Cohort", parent, at)
    return "".join(f"/{name}" for name in (*cohorts, queue))


def _parent(known: Revisions, kind: str, name: str, at: datetime) -> str | None:
    """None if it is not on record, as a cohort that is only named is not."""
    then = [row for row in known[kind, name] if row.holds_at(at)]
    return parent_of(then[-1].spec) if then else None
