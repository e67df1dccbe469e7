"""What those who run the nodes write about a Pod: Karpenter, the cluster autoscaler and the kubelet."""

import re
from typing import Literal, NamedTuple

from history.kubernetes.events import Event
from history.kubernetes.messages.eviction import original

KARPENTER, AUTOSCALER = "karpenter", "cluster-autoscaler"

ScaleUpKind = Literal[
    "adding", "failed", "limit", "group-size", "backoff", "no-offering", "too-large", "unsuited", "tainted"
]


class ScaleUp(NamedTuple):
    """An autoscaler's answer to a Pod that fits no node."""

    by: str
    kind: ScaleUpKind
    # The NodePool, where Karpenter names it.
    pool: str = ""


_LONGEST = 8192
_POOL = re.compile(r'(?:nodepool|provisioner):? "([^"]{1,253})"|NodePool=([\w.-]{1,253})')
# From the pool that came nearest to taking the Pod, to the one that was never meant for it.
_OF_KARPENTER: tuple[tuple[ScaleUpKind, re.Pattern[str]], ...] = (
    ("limit", re.compile(r"exceed (?:limits for|provisioner limits)|node limits have been exhausted")),
    (
        "no-offering",
        re.compile(r"no instance type (?:has the|which met the [^,;]{1,80} had the) required offering"),
    ),
    (
        "too-large",
        re.compile(r"no instance type (?:has|which met the scheduling requirements [^,;]{0,40}had) enough"),
    ),
    ("unsuited", re.compile(r"no instance type|incompatible requirements|filtered out all")),
    ("tainted", re.compile(r"did not tolerate")),
)
_OF_THE_AUTOSCALER: tuple[tuple[ScaleUpKind, re.Pattern[str]], ...] = (
    ("group-size", re.compile(r"max node group size reached|max limit reached")),
    ("limit", re.compile(r"max cluster [^:]{1,200}? limit reached|max total nodes")),
    ("backoff", re.compile(r"in backoff after failed scale-up|not ready for scale-up")),
    ("too-large", re.compile(r"Insufficient ")),
)

# The kubelet gives one reason for each of its admission checks. OutOf is followed by a resource.
_REJECTIONS = (
    *("OutOf", "UnexpectedAdmissionError", "NodeAffinity", "NodeName", "NodePorts", "TaintToleration"),
    *("TopologyAffinityError", "SMTAlignmentError", "SysctlForbidden", "AppArmor", "PodOSNotSupported"),
    *("PodOSSelectorNodeLabelDoesNotMatch", "NodeShutdown", "InvalidNodeInfo"),
)
# With these messages the reason is Evicted, although the Pod never ran on the node.
_REFUSALS = ("The node had condition", "Pod The node had condition", "Pod was rejected")


def scale_up_told_by(event: Event) -> ScaleUp | None:
    message = original(event.message)[:_LONGEST]
    match event.reason:
        case "FailedScheduling" if KARPENTER in event.reporter or message.startswith(
            "Failed to schedule pod"
        ):
            return _of_karpenter(message)
        case "Nominated" if message.startswith("Pod should schedule on"):
            # It may name a node that is there already.
            return ScaleUp(KARPENTER, "adding") if re.search("nodeclaim/|machine/", message) else None
        case "TriggeredScaleUp":
            return ScaleUp(AUTOSCALER, "adding")
        case "FailedScaleUp":
            return ScaleUp(AUTOSCALER, "failed")
        case "NotTriggerScaleUp":
            found = (kind for kind, form in _OF_THE_AUTOSCALER if form.search(message))
            return ScaleUp(AUTOSCALER, next(found, "unsuited"))
    return None


def _of_karpenter(message: str) -> ScaleUp:
    """The message has one part for each NodePool."""
    for kind, form in _OF_KARPENTER:
        for part in message.split("; "):
            if form.search(part):
                pool = _POOL.search(part)
                return ScaleUp(KARPENTER, kind, pool[1] or pool[2] if pool else "")
    return ScaleUp(KARPENTER, "unsuited")


def evicting_autoscaler(event: Event) -> str | None:
    """The autoscaler that this Event says is removing the Pod, to remove its node."""
    message = original(event.message)
    if event.reason == "ScaleDown" and message.startswith("deleting pod for node scale down"):
        return AUTOSCALER
    if event.reason == "Evicted" and message.startswith("Evicted pod") and event.reporter in ("", KARPENTER):
        return KARPENTER
    forced = event.reason == "Disrupted" and message.startswith("Deleting the pod to accommodate")
    return KARPENTER if forced else None


def parse_karpenters_reason(message: str) -> str:
    """Such as Underutilized or Drifted. Old releases give none."""
    return original(message).partition("Evicted pod: ")[2][:80]


def is_rejection(reason: str, message: str) -> bool:
    """Whether a Pod's status, or a kubelet's Event, says that the kubelet would not start it."""
    return reason.startswith(_REJECTIONS) or original(message).startswith(_REFUSALS)


def parse_scarce_resource(message: str) -> str:
    """What the node was low on, from the kubelet's eviction."""
    return message.partition("low on resource: ")[2].partition(". ")[0].rstrip(". ")[:80]
