"""Where a Pod may run: taints, node selectors and required affinity. Also label selectors in specs."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from history.kubernetes.objects import PodSpec, Toleration
from history.kubernetes.specs import Spec, entries, section, text, texts

Labels = Mapping[str, str]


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


def taints_in(spec: Spec, key: str) -> list[Taint]:
    return [
        Taint(text(each, "key"), text(each, "value"), text(each, "effect")) for each in entries(spec, key)
    ]


def tolerations_in(spec: Spec) -> list[Toleration]:
    return [
        Toleration(text(each, "key"), text(each, "operator"), text(each, "value"), text(each, "effect"))
        for each in entries(spec, "tolerations")
    ]


def untolerated(taints: Iterable[Taint], tolerations: list[Toleration]) -> list[Taint]:
    return [
        taint
        for taint in taints
        if taint.effect in ("NoSchedule", "NoExecute") and not any(map(taint.tolerated_by, tolerations))
    ]


class Rule(NamedTuple):
    """One requirement on labels, or on a node's name."""

    key: str
    operator: str
    values: list[str]

    def holds_for(self, labels: Labels, name: str = "") -> bool:
        value = name if self.key == "metadata.name" else labels.get(self.key)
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


def _rules(spec: Spec, *keys: str) -> list[Rule]:
    return [
        Rule(text(each, "key"), text(each, "operator"), texts(each, "values"))
        for key in keys
        for each in entries(spec, key)
    ]


def terms_in(selector: Spec) -> Terms:
    return [
        _rules(term, "matchExpressions", "matchFields") for term in entries(selector, "nodeSelectorTerms")
    ]


def pod_terms(pod: PodSpec) -> Terms:
    """Its node selector and its required node affinity together."""
    selector = [Rule(key, "In", [value]) for key, value in pod.node_selector.items()]
    required = section(
        section(pod.affinity, "nodeAffinity"), "requiredDuringSchedulingIgnoredDuringExecution"
    )
    return [selector + term for term in terms_in(required)] or ([selector] if selector else [])


def meets(terms: Terms, labels: Labels, name: str = "") -> bool:
    return not terms or any(term and all(rule.holds_for(labels, name) for rule in term) for term in terms)


def label_rules(selector: Spec) -> list[Rule]:
    """Of a LabelSelector. All must hold."""
    exact = [Rule(key, "In", [str(value)]) for key, value in section(selector, "matchLabels").items()]
    return exact + _rules(selector, "matchExpressions")
