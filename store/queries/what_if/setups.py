"""Loads the queues, settings and Nodes of a window, without its Workloads."""

from collections.abc import Sequence
from datetime import datetime

from history.admission.configuration import configuration_of
from history.admission.settings import FAIR_SHARING
from history.admission.sweep import Sweep
from history.lifecycle.life import Life
from history.lifecycle.revisions import Revision, newest_of_each_name
from store.queries.reading.reader import Reader
from store.queries.reading.revisions import revisions_during
from store.queries.snapshots import _pods, _reporting, _unrecorded


def setups_of(
    reader: Reader, cluster: str, since: datetime, until: datetime, sides: Sequence[list[Revision]]
) -> list[Sweep]:
    """The first of the `sides` is what is on record."""
    found, loader = [], reader.loader(cluster)
    for revisions in sides:
        last = configuration_of(newest_of_each_name(revisions))
        flavors = {name for name, flavor in last.flavors.items() if flavor.topology}
        uids = _reporting(sides[0], list(last.tree.queues.values()), FAIR_SHARING in last.settings.recorded)
        loader.fetch(uids)
        nodes = revisions_during(reader, cluster, ["Node"], since, until) if flavors else []
        pods = _pods(reader, cluster, since, until, flavors) if flavors else ()
        queues = (Life(loader.about(uid)) for uid in sorted(uids))
        found.append(Sweep(revisions + nodes, (), queues, pods, _unrecorded(reader, cluster)))
    return found
