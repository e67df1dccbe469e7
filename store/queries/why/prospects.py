"""The places in line of a list's pending Workloads, from one snapshot for each cluster."""

from collections.abc import Sequence

from history.contract.wire import Reference
from history.times import NEVER
from history.why.prospects import Prospects, prospects_in
from store.queries.reading.reader import Reader
from store.queries.reading.references import Key
from store.queries.snapshots import snapshot_at
from store.queries.why.records import StoredViewer

# Every row repeats them.
_MOST_AHEAD = 10


def prospects_of(reader: Reader, pending: Sequence[Reference]) -> dict[Key, Prospects]:
    found: dict[Key, Prospects] = {}
    for cluster in {each.cluster for each in pending}:
        own = [each for each in pending if each.cluster == cluster]
        at = min(reader.as_of or NEVER, reader.horizon(cluster))
        snapshot = snapshot_at(reader, cluster, at, {each.cluster_queue or "" for each in own})
        by_uid = prospects_in(
            snapshot, StoredViewer(reader, cluster), (each.uid or "" for each in own), _MOST_AHEAD
        )
        found |= {(cluster, uid): each for uid, each in by_uid.items()}
    return found
