"""What a Workload asks of a ClusterQueue, flavor by flavor. It does not depend on what is in use."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from history.admission.results import Uncovered, Unsuitable
from history.admission.setup import settings as switches
from history.admission.setup.configuration import Configuration, Flavor
from history.admission.setup.tree import QuotaNode
from history.admission.state.sizes import PodSetSize
from history.admission.state.snapshot import Snapshot
from history.admission.state.topology import asks_for_topology, levels_named
from history.admission.state.workloads import WorkloadInfo
from history.kubernetes.constraints import pod_terms, untolerated
from history.kubernetes.specs import ResourceGroup, Slot, text

_MOST_REMEMBERED = 20_000


class Option(NamedTuple):
    flavor: str
    unsuitable: Unsuitable | None
    amounts: list[tuple[Slot, int]]


class Demand(NamedTuple):
    """Of pod sets that share their flavors, such as a leader and its workers."""

    # The first of them, which stands for all.
    name: str
    # Each one's name, its number of Pods and the resources that it asks for.
    pod_sets: list[tuple[str, int, list[str]]]
    uncovered: list[Uncovered]
    # For each resource group, its flavors in order.
    choices: list[list[Option]]


def demands_of(
    snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode, counts: Sequence[int] | None = None
) -> list[Demand]:
    """With so many Pods in each pod set, or else with all."""
    if info.replaces or info.allowed_flavors:
        return _demands(snapshot, info, queue, counts)
    memo, key = snapshot.demands, (queue.original, id(info.pod_sets), counts and tuple(counts))
    if (known := memo.get(key)) is None:
        if len(memo) == _MOST_REMEMBERED:
            memo.clear()
        # It keeps the pod sets, so that no others get their id.
        known = memo[key] = _demands(snapshot, info, queue, counts), info.pod_sets
    demands: list[Demand] = known[0]
    return demands


def _demands(
    snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode, counts: Sequence[int] | None
) -> list[Demand]:
    counts = counts or [each.pods for each in info.pod_sets]
    groups: dict[str | int, list[tuple[PodSetSize, int]]] = {}
    for index, (pod_set, pods) in enumerate(zip(info.pod_sets, counts, strict=True)):
        groups.setdefault(text(pod_set.topology, "podSetGroupName") or index, []).append((pod_set, pods))
    return [_demand(snapshot, info, queue, members) for members in groups.values()]


def _demand(
    snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode, members: list[tuple[PodSetSize, int]]
) -> Demand:
    pod_sets = [pod_set for pod_set, _ in members]
    demand = Demand(pod_sets[0].name, [], [], [])
    wanted: dict[ResourceGroup, dict[str, int]] = {}
    for pod_set, pods in members:
        requests = _requests(queue, pod_set, pods)
        demand.pod_sets.append((pod_set.name, pods, list(requests)))
        for resource, units in requests.items():
            if group := queue.groups.get(resource):
                totals = wanted.setdefault(group, {})
                totals[resource] = totals.get(resource, 0) + units
            elif units:
                demand.uncovered.append(Uncovered(demand.name, resource))
    replaced, allowed = snapshot.replaced_by(info), info.allowed_flavors
    for group, requests in wanted.items():
        kept = _take_over(replaced, queue, pod_sets, requests) if replaced else ""
        options = []
        for flavor in group.flavors:
            reasons = [unsuitable(snapshot.configuration, queue, each, flavor, group) for each in pod_sets]
            reasons += [_lacks_label(snapshot.configuration, each, flavor, group) for each in pod_sets]
            if kept and flavor != kept:
                reasons.append(Unsuitable(demand.name, flavor, "slice", kept))
            if allowed and flavor not in allowed:
                reasons.append(Unsuitable(demand.name, flavor, "variant"))
            amounts = [((flavor, resource), units) for resource, units in requests.items()]
            options.append(Option(flavor, next(filter(None, reasons), None), amounts))
        demand.choices.append(options)
    return demand


def _requests(queue: QuotaNode, pod_set: PodSetSize, pods: int) -> dict[str, int]:
    requests = {resource: units * pods for resource, units in pod_set.quota.items()}
    return requests | {"pods": pods} if "pods" in queue.groups else requests


def _take_over(
    replaced: WorkloadInfo, queue: QuotaNode, pod_sets: list[PodSetSize], requests: dict[str, int]
) -> str:
    """A slice needs only what it adds to the one that it replaces. Returns the flavor to keep."""
    names = {each.name for each in pod_sets}
    for old in (each for each in replaced.pod_sets if each.name in names):
        for resource, units in _requests(queue, old, old.pods).items():
            if resource in requests:
                requests[resource] -= units
    if admission := replaced.state.status.admission:
        given = [each.flavors for each in admission.pod_set_assignments if each.name in names]
        slots = [(flavor, resource) for flavors in given for resource, flavor in flavors.items()]
    else:
        # The model itself reserved it.
        slots = list(replaced.reservation.usage) if replaced.reservation else []
    return next((flavor for flavor, resource in reversed(slots) if resource in requests), "")


def unsuitable(
    configuration: Configuration, queue: QuotaNode, pod_set: PodSetSize, name: str, group: ResourceGroup
) -> Unsuitable | None:
    """Whatever the quota. A flavor that is not on record suits: Kueue stops a queue that lacks one."""
    if not (flavor := configuration.flavors.get(name)):
        return None
    if not asks_for_topology(pod_set.topology):
        if flavor.topology and not configuration.has_only_topologies(queue):
            return Unsuitable(pod_set.name, name, "only-topology")
    elif not flavor.topology:
        if not group.resources.isdisjoint(pod_set.room.keys() - {"pods"}):
            return Unsuitable(pod_set.name, name, "no-topology")
    elif flavor.levels and (missing := set(levels_named(pod_set.topology)) - set(flavor.levels)):
        return Unsuitable(pod_set.name, name, "level", min(missing))
    if flavor.taints and (
        taints := untolerated(flavor.taints, pod_set.spec.tolerations + flavor.tolerations)
    ):
        return Unsuitable(pod_set.name, name, "taint", str(taints[0]))
    # Keys that the flavor does not set are left to the Nodes.
    return _against_labels(pod_set, flavor, flavor.labels.keys())


def _lacks_label(
    configuration: Configuration, pod_set: PodSetSize, name: str, group: ResourceGroup
) -> Unsuitable | None:
    """Older releases test a flavor on every key that any flavor of its group sets."""
    flavors = configuration.flavors
    keys = {key for each in group.flavors if each in flavors for key in flavors[each].labels}
    fault = _against_labels(pod_set, flavors[name], keys) if name in flavors else None
    if not fault or _against_labels(pod_set, flavors[name], flavors[name].labels.keys()):
        return None
    return None if configuration.settings.on(switches.OWN_LABELS_ONLY) else fault


def _against_labels(pod_set: PodSetSize, flavor: Flavor, keys: Collection[str]) -> Unsuitable | None:
    broken = [
        [rule.key for rule in term if rule.key in keys and not rule.holds_for(flavor.labels)]
        for term in (pod_terms(pod_set.spec) if keys else ())
    ]
    if broken and all(broken):
        return Unsuitable(pod_set.name, flavor.name, "affinity", ", ".join(dict.fromkeys(broken[0])))
    return None
