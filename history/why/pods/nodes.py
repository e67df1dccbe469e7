"""The scheduler's simpler filters, replayed on recorded Nodes: taints, selectors and room."""

from collections.abc import Mapping

from history.kubernetes import constraints
from history.kubernetes.constraints import Rule, Taint, Terms, taints_in, terms_in
from history.kubernetes.objects import PodSpec
from history.kubernetes.quantities import Amounts
from history.kubernetes.specs import amounts_in, section
from history.lifecycle.revisions import Revision

_CORDON = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
_ZONES = ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone")


def untolerated(node: Revision, pod: PodSpec) -> list[Taint]:
    return constraints.untolerated(taints_in(node.spec, "taints"), pod.tolerations)


def is_cordoned(node: Revision, pod: PodSpec) -> bool:
    return bool(node.spec.get("unschedulable")) and not any(map(_CORDON.tolerated_by, pod.tolerations))


def meets(node: Revision, terms: Terms) -> bool:
    return constraints.meets(terms, node.labels, node.name)


def volume_terms(volume: Revision) -> Terms:
    zones = [Rule(key, "In", value.split("__")) for key, value in volume.labels.items() if key in _ZONES]
    return terms_in(section(section(volume.spec, "nodeAffinity"), "required")) or ([zones] if zones else [])


def describe(terms: Terms) -> str:
    return " or ".join(", ".join(map(str, term)) for term in terms)


def allocatable(node: Revision, resource: str) -> float:
    return amounts_in(node.spec, "allocatable").get(resource, 0.0)


def room(node: Revision, resource: str, reserved: Mapping[str, Amounts]) -> float:
    """What no Pod had requested. How much they used does not matter to the scheduler."""
    return max(0.0, round(allocatable(node, resource) - reserved.get(node.name, {}).get(resource, 0.0), 6))
