"""Whether Karpenter or the cluster autoscaler will add a node for a Pod."""

from history.kubernetes.messages.nodes import KARPENTER, scale_up_told_by
from history.lifecycle.view import LifeView
from history.why.parts.diagnoses import Diagnosis, When
from history.why.parts.records import Inquiry

# Why it adds no node, and what to do. `pool` is a NodePool, or the node groups.
_REFUSALS = {
    "limit": (
        "a new one would exceed the limits of {pool}",
        "An administrator can raise the limits of {pool}.",
    ),
    "group-size": (
        "the node groups that would suit {are} at their maximum size",
        "An administrator can raise the node group's maximum size.",
    ),
    "backoff": (
        "the node groups that would suit {are} backing off after a failed scale-up",
        "Have an administrator check the cloud's quota and capacity.",
    ),
    "no-offering": (
        "no instance type of {pool} {be} on offer in the zone and capacity type that it needs",
        "Allow more zones, capacity types or instance types.",
    ),
    "too-large": (
        "no instance type of {pool} {have} enough resources for it",
        "Request less, or have larger instance types allowed in {pool}.",
    ),
    "unsuited": ("no node of {pool} would suit it", "Compare its selectors and tolerations with {pool}."),
    "tainted": ("it {do} not tolerate the taints of {pool}", "If it is meant for {pool}, add a toleration."),
}


def autoscaler_name(by: str) -> str:
    return "Karpenter" if by == KARPENTER else "the cluster autoscaler"


def explain_scale_up(inquiry: Inquiry, view: LifeView, when: When) -> Diagnosis | None:
    """The last that an autoscaler said."""
    said = [(told, each.event.message) for each in view.events if (told := scale_up_told_by(each.event))]
    if not said:
        return None
    told, message = said[-1]
    who = autoscaler_name(told.by)
    if told.kind == "adding":
        advice = "Wait: a new node takes minutes to join." * when.current
        clause = f"{who} {when.tense('is adding', 'asked for')} a node for it"
        return when.diagnose("scale-up", clause, advice, message=message)
    if told.kind == "failed":
        clause = f"{who} failed to add a node{inquiry.quote(message, ', saying ')}"
        return when.diagnose("no-scale-up", clause, _REFUSALS["backoff"][1], message=message)
    pool = (
        f"NodePool {told.pool}"
        if told.pool
        else "its NodePools"
        if told.by == KARPENTER
        else "its node groups"
    )
    words = {"pool": pool, "be": when.be, "have": when.have, "do": when.do, "are": when.tense("are", "were")}
    why, advice = (each.format(**words) for each in _REFUSALS[told.kind])
    clause = f"{who} {when.tense('will', 'would')} add no node, as {why}"
    return when.diagnose("no-scale-up", clause, advice, message=message)
