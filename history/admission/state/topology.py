"""Topology-aware scheduling: whether a pod set has room in one rack, say, and what is in the way."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from copy import copy
from typing import NamedTuple

from history.admission.results import Domain
from history.admission.setup.configuration import Flavor
from history.kubernetes.constraints import Taint, meets, pod_terms, taints_in, untolerated
from history.kubernetes.domains import HOSTNAME, domains_in
from history.kubernetes.objects import Admission, PodSpec
from history.kubernetes.quantities import Amounts
from history.kubernetes.specs import Spec, amounts_in, entries, from_units, text, texts, to_units
from history.lifecycle.revisions import Revision

# The lowest domain: a hostname alone, or else the values of every level.
Leaf = tuple[str, ...]
# By pod set, the number of Pods in each leaf.
Placement = dict[str, dict[Leaf, int]]
Room = dict[str, int]
# What Workloads take of each leaf, by UID.
Taken = Mapping[Leaf, Mapping[str, Room]]

_ASKS = ("required", "preferred", "unconstrained", "podSetSliceRequiredTopology", "podSetSliceSize")
_LAYERS = "podsetSliceRequiredTopologyConstraints"


class Node(NamedTuple):
    name: str
    labels: Mapping[str, str]
    taints: list[Taint]
    allocatable: Room
    # Ready, and not cordoned.
    usable: bool


def node_of(revision: Revision) -> Node:
    spec, ready = revision.spec, revision.conditions.get("Ready", {}).get("status") == "True"
    allocatable = {name: to_units(name, amount) for name, amount in amounts_in(spec, "allocatable").items()}
    usable = ready and not spec.get("unschedulable")
    return Node(revision.name, revision.labels, taints_in(spec, "taints"), allocatable, usable)


def asks_for_topology(request: Spec) -> bool:
    return any(request.get(key) is not None for key in (*_ASKS, _LAYERS))


def levels_named(request: Spec) -> list[str]:
    return [level for level in (text(request, "required", "preferred"), *_slices(request)) if level]


def _slices(request: Spec) -> dict[str, int]:
    """By level, the number of Pods that must stay together there."""
    sizes = [(text(request, "podSetSliceRequiredTopology"), request.get("podSetSliceSize"))]
    sizes += [(text(each, "topology"), each.get("size")) for each in entries(request, _LAYERS)]
    return {level: size for level, size in sizes if level and isinstance(size, int) and size > 0}


def placement_of(admission: Admission) -> Placement:
    return {
        each.name: dict(_leaves_in(each.topology_assignment))
        for each in admission.pod_set_assignments
        if each.topology_assignment
    }


def _leaves_in(assignment: Spec) -> Iterator[tuple[Leaf, int]]:
    by_host = texts(assignment, "levels")[-1:] == [HOSTNAME]
    return ((tuple(values[-1:] if by_host else values), count) for values, count in domains_in(assignment))


class _Leaf(NamedTuple):
    path: tuple[str, ...]
    nodes: list[Node]
    # Allocatable, less what Pods take that Kueue did not place.
    room: Room


class Nodes:
    """The Nodes of a moment, with the Pods on them that Kueue did not place."""

    def __init__(self) -> None:
        self.by_name: dict[str, Node] = {}
        # By Node, then by UID.
        self.pods: dict[str, dict[str, Room]] = {}
        self._leaves: dict[str, tuple[Flavor, dict[Leaf, _Leaf]]] = {}

    def copy(self) -> "Nodes":
        twin = copy(self)
        twin.by_name, twin.pods = dict(self.by_name), dict(self.pods)
        return twin

    def put(self, name: str, node: Node | None) -> None:
        self.by_name.pop(name, None)
        if node:
            self.by_name[name] = node
        self._leaves = {}

    def put_pod(self, node: str, uid: str, requests: Amounts | None) -> None:
        pods = self.pods[node] = {key: each for key, each in self.pods.get(node, {}).items() if key != uid}
        if requests is not None:
            pods[uid] = {name: to_units(name, amount) for name, amount in requests.items()} | {"pods": 1}
        self._leaves = {}

    def leaves(self, flavor: Flavor) -> dict[Leaf, _Leaf]:
        if flavor.name not in self._leaves or self._leaves[flavor.name][0] is not flavor:
            leaves: dict[Leaf, _Leaf] = {}
            for node in self.by_name.values():
                labels = node.labels
                if (
                    node.usable
                    and flavor.labels.items() <= labels.items()
                    and labels.keys() >= {*flavor.levels}
                ):
                    path = tuple(labels[level] for level in flavor.levels)
                    key = path[-1:] if flavor.levels[-1] == HOSTNAME else path
                    leaf = leaves.setdefault(key, _Leaf(path, [], defaultdict(int)))
                    leaf.nodes.append(node)
                    add_room(leaf.room, node.allocatable, 1)
                    for pod in self.pods.get(node.name, {}).values():
                        add_room(leaf.room, pod, -1)
            self._leaves[flavor.name] = flavor, leaves
        return self._leaves[flavor.name][1]


def add_room(total: Room, room: Room, times: int) -> None:
    for resource, units in room.items():
        total[resource] = total.get(resource, 0) + units * times


class TopologySearch:
    """For one pod set in one flavor. `room` is what one Pod takes."""

    def __init__(self, nodes: Nodes, flavor: Flavor, spec: PodSpec, request: Spec, room: Room) -> None:
        self._nodes, self._flavor, self._room, self._request = nodes, flavor, room, request
        self.level = text(request, "required")
        depths = {level: depth for depth, level in enumerate(flavor.levels, 1)}
        self._required = depths.get(self.level, 0)
        self._preferred = depths.get(text(request, "preferred"), self._required)
        self._slices = {depths[level]: size for level, size in _slices(request).items() if level in depths}
        self._leaves = nodes.leaves(flavor)
        if flavor.levels[-1] == HOSTNAME:
            tolerations, terms = spec.tolerations + flavor.tolerations, pod_terms(spec)
            self._leaves = {
                key: leaf
                for key, leaf in self._leaves.items()
                for node in leaf.nodes[:1]
                if not untolerated(node.taints, tolerations) and meets(terms, node.labels, node.name)
            }

    def _counts(self, taken: Taken, without: Collection[str]) -> dict[tuple[str, ...], int]:
        """How many Pods each domain has room for, by its path. The empty path is the whole topology."""
        level: dict[tuple[str, ...], int] = {}
        for key, leaf in self._leaves.items():
            holders = [room for uid, room in taken.get(key, {}).items() if uid not in without]
            free = (
                (leaf.room.get(name, 0) - sum(each.get(name, 0) for each in holders)) // units
                for name, units in self._room.items()
            )
            level[leaf.path] = level.get(leaf.path, 0) + max(0, min(free))
        counts = {}
        for depth in range(len(self._flavor.levels), -1, -1):
            above: dict[tuple[str, ...], int] = defaultdict(int)
            for path, count in level.items():
                counts[path] = count - count % self._slices.get(depth, 1)
                above[path[:-1]] += counts[path]
            level = above
        return counts

    def place(self, pods: int, taken: Taken, without: Collection[str] = ()) -> dict[Leaf, int] | None:
        """The tightest domain that holds them all. A preferred level gives way to the one above it."""
        counts = self._counts(taken, without)
        for depth in range(self._preferred, self._required - 1, -1):
            if fitting := [(n, path) for path, n in counts.items() if len(path) == depth and n >= pods]:
                break
        else:
            return None
        children = defaultdict(list)
        for path in sorted(filter(None, counts)):
            children[path[:-1]].append(path)
        shares = {min(fitting)[1]: pods}
        for _ in range(depth, len(self._flavor.levels)):
            shares = {
                child: share
                for path, count in shares.items()
                for child, share in self._spread(count, {each: counts[each] for each in children[path]})
            }
        keys = {leaf.path: key for key, leaf in self._leaves.items()}
        return {keys[path]: count for path, count in shares.items()}

    def _spread(self, pods: int, room: dict[tuple[str, ...], int]) -> Iterator[tuple[tuple[str, ...], int]]:
        """Over as few as can be, the last being the tightest. With no level named, the fullest go first."""
        while pods > 0:
            enough = [path for path, count in room.items() if count >= (pods if self._preferred else 1)]
            path = min(enough, key=room.__getitem__) if enough else max(room, key=room.__getitem__)
            share = min(pods, room.pop(path))
            pods -= share
            yield path, share

    def domains(self, taken: Taken) -> tuple[Domain, ...]:
        """Those of the required level, or else the whole topology, with what pins each."""
        counts, empty = self._counts(taken, ()), self._counts({}, ())
        found = {path: Domain(path, counts[path], empty[path], {}, {}) for path in counts}
        for key, leaf in self._leaves.items():
            domain = found[leaf.path[: self._required]]
            pods = {
                uid: each for node in leaf.nodes for uid, each in self._nodes.pods.get(node.name, {}).items()
            }
            for holders, into in ((taken.get(key, {}), domain.workloads), (pods, domain.pods)):
                for uid, room in holders.items():
                    amounts = into.setdefault(uid, {})
                    for name in room.keys() & self._room.keys() - {"pods"}:
                        amounts[name] = amounts.get(name, 0.0) + from_units(name, room[name])
        chosen = [each for path, each in found.items() if len(path) == self._required]
        return tuple(sorted(chosen, key=lambda each: (-each.room, each.values)))
