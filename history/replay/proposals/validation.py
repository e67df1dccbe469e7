"""What Kueue's CRDs and webhooks refuse in a spec."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from history.kubernetes import specs
from history.kubernetes.quantities import is_quantity, parse_quantity
from history.kubernetes.specs import NEVER_PREEMPT, Spec, entries, section, text, texts
from history.replay.proposals.schema import CHOICES, LACKING, ONLY_IN_V1BETA1, SPECS

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_WORD = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_MOST_IN_ALL_GROUPS, _MOST_PAIRS = 256, 512
_SMALLEST_WEIGHT = 1e-9
# What a field is called in the versions that lack it.
_RENAMED = {"cohort": "cohortName", "cohortName": "cohort", "parent": "parentName", "parentName": "parent"}


class Fault(NamedTuple):
    # Under `spec`.
    path: str
    problem: str

    def __str__(self) -> str:
        return f"{'spec.' + self.path if self.path else 'spec'}: {self.problem}"


def is_name(name: str) -> bool:
    return len(name) <= 253 and bool(_NAME.fullmatch(name))


def _is_label_key(key: str) -> bool:
    prefix, slash, name = key.rpartition("/")
    return bool(_WORD.fullmatch(name)) and (not slash or is_name(prefix))


def faults_of_form(kind: str, version: str, spec: Spec) -> Iterator[Fault]:
    """Unknown fields, and values of the wrong type."""
    try:
        msgspec.convert(spec, SPECS[kind])
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at ")
        path = where.rpartition("`$")[2].strip(".`")
        if named := re.fullmatch(
            r"Object (contains unknown|missing required) field `(.*)`", problem, re.DOTALL
        ):
            path = f"{path}.{named[2]}".removeprefix(".")
            problem = "there is no such field" if named[1] == "contains unknown" else "it is required"
        yield Fault(path, problem[:1].lower() + problem[1:].replace("`", "").replace(" | null", ""))
        return
    for name in LACKING[kind][version]:
        if name in spec:
            hint = f"; it is {_RENAMED[name]}" if name in _RENAMED else ""
            yield Fault(name, f"{version} has no such field{hint}")
    checks = "admissionChecksStrategy.admissionChecks"
    if version == "v1beta2" and "admissionChecksStrategy" in spec and not _value_at(spec, checks):
        yield Fault(checks, "it needs at least one")
    for path, choices in CHOICES.items():
        allowed = [each for each in choices if version == "v1beta1" or each not in ONLY_IN_V1BETA1]
        if (value := _value_at(spec, path)) is not None and value not in allowed:
            yield Fault(path, f"{value!r} is not one of {', '.join(allowed)}")


def _value_at(spec: Spec, path: str) -> Any:
    *sections, name = path.split(".")
    for each in sections:
        spec = section(spec, each)
    return spec.get(name)


def faults_of_meaning(kind: str, spec: Spec) -> Iterator[Fault]:
    """Values that are out of range, or at odds with each other."""
    if kind == "ResourceFlavor":
        yield from _in_flavor(spec)
        return
    if (parent := specs.parent_of(spec)) and not is_name(parent):
        yield Fault(parent_field(spec), f"{parent!r} is not a valid name")
    if (weight := _value_at(spec, "fairSharing.weight")) is not None:
        yield from _in_quantity("fairSharing.weight", weight)
        if is_quantity(weight) and 0 < parse_quantity(weight) <= _SMALLEST_WEIGHT:
            yield Fault("fairSharing.weight", "it must be 0, or more than 1n")
    yield from _in_groups(kind, spec)
    if kind == "ClusterQueue":
        yield from _in_policies(spec)


def parent_field(spec: Spec) -> str:
    return next((name for name in ("cohortName", "cohort", "parentName", "parent") if name in spec), "")


def _in_quantity(path: str, value: Any) -> Iterator[Fault]:
    if not is_quantity(value):
        yield Fault(path, f"{value!r} is not a quantity such as 8, 500m or 64Gi")
    elif isinstance(value, float) and not value.is_integer():
        yield Fault(path, f'the API server takes a fraction only as text: write "{value}"')
    elif parse_quantity(value) < 0:
        yield Fault(path, f"{value} is below 0")


def _in_groups(kind: str, spec: Spec) -> Iterator[Fault]:
    resources: list[str] = []
    flavors: list[str] = []
    for number, group in enumerate(entries(spec, "resourceGroups")):
        path, covered = f"resourceGroups[{number}]", texts(group, "coveredResources")
        for index, name in enumerate(covered):
            if name in resources or not _is_label_key(name):
                problem = "is covered twice" if name in resources else "is not a valid name of a resource"
                yield Fault(f"{path}.coveredResources[{index}]", f"{name!r} {problem}")
            resources.append(name)
        for index, flavor in enumerate(entries(group, "flavors")):
            if (name := text(flavor, "name")) in flavors or not is_name(name):
                problem = "is listed twice" if name in flavors else "is not a valid name"
                yield Fault(f"{path}.flavors[{index}].name", f"{name!r} {problem}")
            flavors.append(name)
            yield from _in_quotas(kind, spec, f"{path}.flavors[{index}].resources", flavor, covered)
        if kind == "ClusterQueue" and len(covered) * len(entries(group, "flavors")) > _MOST_PAIRS:
            yield Fault(path, f"it has more than {_MOST_PAIRS} pairs of a flavor and a resource")
    if kind == "ClusterQueue" and max(len(resources), len(flavors)) > _MOST_IN_ALL_GROUPS:
        yield Fault("resourceGroups", f"they have more than {_MOST_IN_ALL_GROUPS} flavors or resources")


def _in_quotas(kind: str, spec: Spec, path: str, flavor: Spec, covered: list[str]) -> Iterator[Fault]:
    quotas = entries(flavor, "resources")
    if [text(each, "name") for each in quotas] != covered:
        yield Fault(path, f"they must be the coveredResources, in their order: {', '.join(covered)}")
    for index, quota in enumerate(quotas):
        for name in ("nominalQuota", "borrowingLimit", "lendingLimit"):
            if name not in quota:
                continue
            where, value = f"{path}[{index}].{name}", quota[name]
            if faults := list(_in_quantity(where, value)):
                yield from faults
                break
            if name != "nominalQuota" and not specs.parent_of(spec):
                yield Fault(where, f"it needs a {'cohort' if kind == 'ClusterQueue' else 'parent'}")
            nominal = quota.get("nominalQuota", 0)
            if (kind, name) == ("ClusterQueue", "lendingLimit") and parse_quantity(value) > parse_quantity(
                nominal
            ):
                yield Fault(where, f"{value} is more than the nominalQuota, {nominal}")


def _in_policies(spec: Spec) -> Iterator[Fault]:
    policy, fungibility = specs.policy_of(spec), specs.fungibility_of(spec)
    if policy.borrow_within_cohort != NEVER_PREEMPT and policy.reclaim_within_cohort == NEVER_PREEMPT:
        yield Fault("preemption.borrowWithinCohort.policy", "it must be Never while reclaimWithinCohort is")
    goes_on = fungibility.past_borrowing and fungibility.past_preemption
    if _value_at(spec, "flavorFungibility.preference") and not goes_on:
        yield Fault(
            "flavorFungibility.preference", "it needs TryNextFlavor for whenCanBorrow and whenCanPreempt"
        )
    if spec.get("admissionChecks") and "admissionChecksStrategy" in spec:
        yield Fault("admissionChecks", "give either these or an admissionChecksStrategy")
    flavors = {flavor for flavor, _ in specs.quotas_of(spec)}
    for index, rule in enumerate(entries(section(spec, "admissionChecksStrategy"), "admissionChecks")):
        for name in sorted(set(texts(rule, "onFlavors")) - flavors):
            path = f"admissionChecksStrategy.admissionChecks[{index}].onFlavors"
            yield Fault(path, f"the queue has no flavor {name!r}")
    if "concurrentAdmissionPolicy" in spec and text(spec, "queueingStrategy") == "StrictFIFO":
        yield Fault("queueingStrategy", "StrictFIFO does not go with a concurrentAdmissionPolicy")
    selector = section(spec, "namespaceSelector")
    yield from _in_labels("namespaceSelector.matchLabels", section(selector, "matchLabels"))
    for index, rule in enumerate(entries(selector, "matchExpressions")):
        path, operator = f"namespaceSelector.matchExpressions[{index}]", text(rule, "operator")
        for value in texts(rule, "values") or [""]:
            yield from _in_labels(path, {text(rule, "key"): value})
        if (operator in ("In", "NotIn")) != bool(texts(rule, "values")):
            yield Fault(
                f"{path}.values", f"{operator} takes {'none' if texts(rule, 'values') else 'at least one'}"
            )


def _in_labels(path: str, labels: Spec) -> Iterator[Fault]:
    for key, value in labels.items():
        if not _is_label_key(key):
            yield Fault(path, f"{key!r} is not a valid key")
        elif value and not _WORD.fullmatch(value):
            yield Fault(path, f"{value!r} is not a valid value")


def _in_flavor(spec: Spec) -> Iterator[Fault]:
    yield from _in_labels("nodeLabels", section(spec, "nodeLabels"))
    if text(spec, "topologyName") and not section(spec, "nodeLabels"):
        yield Fault("nodeLabels", "a flavor with a topologyName needs at least one")
    seen = set()
    for index, taint in enumerate(entries(spec, "nodeTaints")):
        yield from _in_labels(f"nodeTaints[{index}]", {text(taint, "key"): text(taint, "value")})
        if (pair := (text(taint, "key"), text(taint, "effect"))) in seen:
            yield Fault(f"nodeTaints[{index}]", "another has the same key and effect")
        seen.add(pair)
    for index, each in enumerate(entries(spec, "tolerations")):
        path, exists = f"tolerations[{index}]", text(each, "operator") == "Exists"
        if text(each, "key"):
            yield from _in_labels(path, {text(each, "key"): text(each, "value")})
        elif not exists:
            yield Fault(f"{path}.operator", "it must be Exists where there is no key")
        if exists and text(each, "value"):
            yield Fault(f"{path}.value", "it must be empty where the operator is Exists")
        if "tolerationSeconds" in each and text(each, "effect") != "NoExecute":
            yield Fault(f"{path}.effect", "it must be NoExecute where there are tolerationSeconds")
