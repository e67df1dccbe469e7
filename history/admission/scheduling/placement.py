"""Places the pod sets of an assignment on the Nodes of their flavors' topologies."""

from collections.abc import Collection

from history.admission.results import (
    Grant,
    NoRoom,
)
from history.admission.scheduling.assignment import (
    Assignment,
)
from history.admission.setup.configuration import Flavor
from history.admission.state.snapshot import Snapshot
from history.admission.state.topology import Placement, Taken, TopologySearch
from history.admission.state.workloads import WorkloadInfo, rooms_of


def searches(
    snapshot: Snapshot, info: WorkloadInfo, assignment: Assignment
) -> list[tuple[Grant, Flavor, TopologySearch]]:
    """For the pod sets that Kueue places by topology before it reserves quota."""
    found: list[tuple[Grant, Flavor, TopologySearch]] = []
    if not snapshot.has_topologies or "Node" in snapshot.unrecorded or not (queue := snapshot.queue_of(info)):
        return found
    configuration = snapshot.configuration
    by_name = {each.name: each for each in info.pod_sets}
    for grant in assignment.grants:
        flavors = (configuration.flavors.get(name) for name in grant.flavors.values())
        flavor = next((each for each in flavors if each and each.levels), None)
        if flavor and grant.pods and not configuration.delays_topology(queue, flavor.name):
            pod_set = by_name[grant.pod_set]
            search = TopologySearch(snapshot.nodes, flavor, pod_set.spec, pod_set.topology, pod_set.room)
            found.append((grant, flavor, search))
    return found


def place(
    info: WorkloadInfo,
    wanted: list[tuple[Grant, Flavor, TopologySearch]],
    taken: Taken,
    without: Collection[str] = (),
) -> Placement | NoRoom:
    """As if the Workloads `without` were gone. Each pod set has only the room that those before it leave."""
    placement: Placement = {}
    for grant, flavor, search in wanted:
        own = {leaf: {**taken.get(leaf, {}), "": room} for leaf, room in rooms_of(info, placement).items()}
        leaves = search.place(grant.pods, {**taken, **own} if own else taken, without)
        if leaves is None:
            return NoRoom(grant.pod_set, flavor.name, flavor.topology, search.level, grant.pods)
        placement[grant.pod_set] = leaves
    return placement
