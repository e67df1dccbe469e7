"""The queue paths of preemptions by releases of Kueue that did not write them in the message."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

from history.admission.setup.configuration import tree_of
from history.admission.setup.tree import QuotaTree
from history.contract.decisions.evictions import Eviction
from history.contract.wire import Reference
from store.queries.reading.quota import TREE_KINDS
from store.queries.reading.reader import Reader
from store.queries.reading.revisions import revisions_during


def fill_paths(reader: Reader, evictions: Iterable[Eviction]) -> None:
    """From the cohort tree of that moment, if ClusterQueues were being watched then."""
    lacking: dict[str, list[Eviction]] = defaultdict(list)
    for each in evictions:
        if each.by == "kueue" and each.preemptor and not each.victim_path and not each.not_before:
            lacking[each.cluster].append(each)
    for cluster, preemptions in lacking.items():
        times = [each.at for each in preemptions]
        known = revisions_during(reader, cluster, TREE_KINDS, min(times), max(times))
        edits = sorted(filter(None, (at for each in known for at in (each.started_at, each.ended_at))))
        # By how many edits came before.
        trees: dict[int, QuotaTree] = {}
        for each in preemptions:
            if each.preemptor and not reader.records[cluster].gaps(
                ["ClusterQueue"], each.at, each.at, reader.now
            ):
                if (edit := bisect_right(edits, each.at)) not in trees:
                    trees[edit] = tree_of(row for row in known if row.holds_at(each.at))
                each.victim_path = _path(trees[edit], each.victim)
                each.preemptor_path = _path(trees[edit], each.preemptor)


def _path(tree: QuotaTree, party: Reference) -> str | None:
    queue = tree.queues.get(party.cluster_queue or "")
    return queue.path if queue else None
