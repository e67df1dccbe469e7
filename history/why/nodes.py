"""The scheduler's simpler filters, replayed on recorded Nodes: taints, selectors and room."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from history.kubernetes.objects import PodSpec, Toleration
from history.kubernetes.quantities import Amounts, parse_quantity
from history.kubernetes.specs import Spec, section, text
from history.lifecycle.revisions import Revision

_CORDON = "node.kubernetes.io/unschedulable"


class Taint(NamedTuple):
    key: str
    value: str
    effect: str

    @property
    def name(self) -> str:
        return f"{self.key}={self.value}" if self.value else self.key

    def __str__(self) -> str:
        return f"{self.name}:{self.effect}"

    def tolerated_by(self, toleration: Toleration) -> bool:
        if toleration.effect not in ("", self.effect) or toleration.key not in ("", self.key):
            return False
        if toleration.operator in ("Gt", "Lt"):
            return _compares(toleration.operator, self.value, toleration.value)
        return toleration.operator == "Exists" or toleration.value == self.value


def _entries(spec: Spec, key: str) -> list[Any]:
    value = spec.get(key)
    return value if isinstance(value, list) else []


def _sections(spec: Spec, key: str) -> list[Spec]:
    return [each for each in _entries(spec, key) if isinstance(each, Mapping)]


def taints_of(node: Revision) -> list[Taint]:
    return [
        Taint(text(each, "key"), text(each, "value"), text(each, "effect"))
        for each in _sections(node.spec, "taints")
    ]


def untolerated(node: Revision, pod: PodSpec) -> list[Taint]:
    return [
        taint
        for taint in taints_of(node)
        if taint.effect in ("NoSchedule", "NoExecute") and not any(map(taint.tolerated_by, pod.tolerations))
    ]


def is_cordoned(node: Revision, pod: PodSpec) -> bool:
    tolerated = any(map(Taint(_CORDON, "", "NoSchedule").tolerated_by, pod.tolerations))
    return bool(node.spec.get("unschedulable")) and not tolerated


class Rule(NamedTuple):
    """One requirement on a node's labels or name."""

    key: str
    operator: str
    values: list[str]

    def holds_for(self, node: Revision) -> bool:
        value = node.name if self.key == "metadata.name" else node.labels.get(self.key)
        if self.operator in ("In", "NotIn"):
            return (value in self.values) == (self.operator == "In")
        if self.operator in ("Exists", "DoesNotExist"):
            return (value is not None) == (self.operator == "Exists")
        return _compares(self.operator, value or "", "".join(self.values[:1]))

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        if self.operator in ("Exists", "DoesNotExist"):
            return self.key if self.operator == "Exists" else f"!{self.key}"
        return f"{self.key} {self.operator.lower()} ({', '.join(self.values)})"


# A node must meet every rule of one term. No terms is no demand.
Terms = list[list[Rule]]


def _compares(operator: str, left: str, right: str) -> bool:
    try:
        return int(left) > int(right) if operator == "Gt" else int(left) < int(right)
    except ValueError:
        return False


def _terms(selector: Spec) -> Terms:
    return [
        [
            Rule(text(each, "key"), text(each, "operator"), list(map(str, _entries(each, "values"))))
            for each in _sections(term, "matchExpressions") + _sections(term, "matchFields")
        ]
        for term in _sections(selector, "nodeSelectorTerms")
    ]


def pod_terms(pod: PodSpec) -> Terms:
    """Its node selector and its required node affinity together."""
    selector = [Rule(key, "In", [value]) for key, value in pod.node_selector.items()]
    required = section(
        section(pod.affinity, "nodeAffinity"), "requiredDuringSchedulingIgnoredDuringExecution"
    )
    return [selector + term for term in _terms(required)] or ([selector] if selector else [])


def volume_terms(volume: Revision) -> Terms:
    zones = [
        Rule(key, "In", value.split("__"))
        for key, value in volume.labels.items()
        if key in ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone")
    ]
    return _terms(section(section(volume.spec, "nodeAffinity"), "required")) or ([zones] if zones else [])


def meets(node: Revision, terms: Terms) -> bool:
    return not terms or any(term and all(rule.holds_for(node) for rule in term) for term in terms)


def describe(terms: Terms) -> str:
    return " or ".join(", ".join(map(str, term)) for term in terms)


def allocatable(node: Revision, resource: str) -> float:
    value = section(node.spec, "allocatable").get(resource)
    return parse_quantity(value) if isinstance(value, str | int | float) else 0.0


def room(node: Revision, resource: str, reserved: Mapping[str, Amounts]) -> float:
    """What no Pod had requested. How much they used does not matter to the scheduler."""
    return max(0.0, round(allocatable(node, resource) - reserved.get(node.name, {}).get(resource, 0.0), 6))
