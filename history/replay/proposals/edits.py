"""`--set`: one quota, limit or policy of one ClusterQueue or cohort."""

import re
from copy import deepcopy
from decimal import Decimal
from typing import Any, NamedTuple

from history.errors import UsageError
from history.kubernetes.quantities import is_quantity, parse_quantity
from history.kubernetes.specs import Spec, entries, quotas_of, text
from history.replay.proposals.schema import CHOICES, ONLY_IN_V1BETA1
from history.replay.proposals.validation import parent_field

FORMS = "QUEUE[:FLAVOR]:RESOURCE[:LIMIT]=AMOUNT or QUEUE:POLICY=VALUE"

_AMOUNTS = ("nominalQuota", "borrowingLimit", "lendingLimit")
_WEIGHT, _THRESHOLD = "fairSharing.weight", "preemption.borrowWithinCohort.maxPriorityThreshold"
PARENT = "cohortName"
_PATHS = (*CHOICES, _WEIGHT, _THRESHOLD, PARENT)
# Each by its whole path, by its last name and by what people call it.
_FIELDS = {
    **{name.lower(): path for path in (*_AMOUNTS, *_PATHS) for name in (path, path.rpartition(".")[2])},
    **dict.fromkeys(
        ("borrowwithincohort", "borrowwithincohort.policy"), "preemption.borrowWithinCohort.policy"
    ),
    **dict.fromkeys(("cohort", "parent", "parentname"), PARENT),
    **dict.fromkeys(("quota", "nominal"), "nominalQuota"),
}
# Too vague to stand for borrowWithinCohort.policy.
del _FIELDS["policy"]
_KINDS = {"clusterqueue": "ClusterQueue", "cq": "ClusterQueue", "cohort": "Cohort"}


class Edit(NamedTuple):
    typed: str
    # Empty for whichever has the name.
    kind: str
    name: str
    field: str
    # For an amount: its flavor and its resource, as far as they were given.
    where: tuple[str, ...]
    value: str

    @property
    def removes(self) -> bool:
        return self.value.lower() == "none"

    def refusal(self, problem: object) -> UsageError:
        return UsageError(f"set: {self.typed}: {problem}")


def read_edits(typed: str) -> list[Edit]:
    return [_edit(each.strip()) for each in re.split(r"[,\n]", typed) if each.strip()]


def _edit(typed: str) -> Edit:
    target, equals, value = (each.strip() for each in typed.partition("="))
    owner, *parts = (each.strip() for each in target.split(":"))
    kind, _, name = owner.rpartition("/")
    fields = [_FIELDS[each.lower()] for each in parts if each.lower() in _FIELDS]
    where = tuple(each for each in parts if each.lower() not in _FIELDS)
    edit = Edit(
        typed, _KINDS.get(kind.lower(), ""), name, fields[0] if fields else "nominalQuota", where, value
    )
    is_whole = equals and value and name and parts and all(parts) and (edit.kind or not kind)
    if not is_whole or len(fields) > 1 or len(where) > (2 if edit.field in _AMOUNTS else 0):
        raise edit.refusal(f"give {FORMS}, such as vision:h100:nvidia.com/gpu=+8")
    return edit


def edited(kind: str, spec: Spec, edit: Edit) -> Spec | None:
    """None if the spec has no such quota."""
    result: dict[str, Any] = deepcopy(dict(spec))
    if edit.field in _AMOUNTS:
        quota = _quota(result, edit)
        if quota is not None:
            _put(quota, edit.field, _amount(quota.get(edit.field), edit))
        return None if quota is None else result
    if edit.field == PARENT:
        field = parent_field(spec) or ("cohortName" if kind == "ClusterQueue" else "parentName")
        _put(result, field, None if edit.removes else edit.value)
        return result
    if kind == "Cohort" and edit.field != _WEIGHT:
        raise edit.refusal("only a ClusterQueue has that")
    *sections, name = edit.field.split(".")
    part = result
    for each in sections:
        part[each] = part.get(each) or {}
        part = part[each]
    _put(part, name, _amount(part.get(name, 1), edit) if edit.field == _WEIGHT else _setting(edit))
    return result


def _put(part: dict[str, Any], name: str, value: object) -> None:
    part.pop(name, None)
    if value is not None:
        part[name] = value


def _quota(spec: Spec, edit: Edit) -> Any:
    """A resource may go by its last part, as gpu for nvidia.com/gpu, if it is the only one."""
    listed = [
        (text(flavor, "name"), text(quota, "name"), quota)
        for group in entries(spec, "resourceGroups")
        for flavor in entries(group, "flavors")
        for quota in entries(flavor, "resources")
    ]
    wanted = {each.lower() for each in edit.where}
    exact = [each for each in listed if wanted <= {each[0], each[1].lower()}]
    found = exact or [each for each in listed if wanted <= {each[0], each[1].lower().rpartition("/")[2]}]
    if len(found) > 1:
        choices = ", ".join(f"{flavor}:{resource}" for flavor, resource, _ in found)
        raise edit.refusal(f"say which of these: {choices}")
    return found[0][2] if found else None


def not_found(edit: Edit, spec: Spec) -> UsageError:
    quotas = ", ".join(":".join(slot) for slot in quotas_of(spec)) or "none"
    policies = ", ".join(each.rpartition(".")[2].replace("policy", "borrowWithinCohort") for each in _PATHS)
    wanted = ":".join(edit.where) or "quota"
    return edit.refusal(f"{edit.name} has no {wanted}. Its quotas are {quotas}; the policies are {policies}")


def _amount(before: Any, edit: Edit) -> str | None:
    """With a sign, it is added to what was there at each moment."""
    if edit.removes and edit.field != "nominalQuota":
        return None
    if not is_quantity(edit.value):
        raise edit.refusal(f"{edit.value!r} is not a quantity such as 8, +8, 500m or 64Gi")
    if edit.value[0] not in "+-":
        return edit.value
    if before is None:
        raise edit.refusal(f"there is no {edit.field} to change; give it without a sign")
    total = sum(Decimal(repr(parse_quantity(each))) for each in (before, edit.value))
    return f"{Decimal(total).normalize():f}"


def _setting(edit: Edit) -> str | int | None:
    if edit.field == _THRESHOLD:
        if not edit.removes and not re.fullmatch(r"-?[0-9]{1,9}", edit.value):
            raise edit.refusal("give a priority, or none")
        return None if edit.removes else int(edit.value)
    for choice in CHOICES[edit.field]:
        if choice.lower() == edit.value.lower():
            return choice
    choices = ", ".join(each for each in CHOICES[edit.field] if each not in ONLY_IN_V1BETA1)
    raise edit.refusal(f"{edit.value!r} is not one of {choices}")
