"""An event in a sentence, for the person whose job it is."""

from history.contract.record.feed import CloudEvent, FeedQuery, Step
from history.feed.filters import Filter

_LONGEST_MESSAGE = 600
_WHAT = {
    "queued": "was queued",
    "pending": "is waiting to be admitted",
    "quota-reserved": "has been given quota",
    "admitted": "was admitted",
    "unschedulable": "cannot be placed on any node",
    "nominated": "waits for a node to be cleared for it",
    "scheduled": "was scheduled",
    "running": "is running",
    "preempted": "was preempted",
    "evicted": "was evicted",
    "requeued": "is back in its queue",
    "deactivated": "was deactivated, and will not run until spec.active is set to true",
    "reactivated": "was reactivated",
    "pod-disrupted": "lost a Pod",
    "pod-failed": "had a container fail",
    "finished": "finished",
    "deleted": "was deleted",
    "restored": "was changed by a restore of etcd",
}
# Steps after which the reader is pointed to `why`.
_TROUBLE = ("pending", "unschedulable", "preempted", "evicted", "deactivated", "pod-disrupted", "pod-failed")
# A correction of other fields would read the same as the first message, or nearly.
_WORTH_CORRECTING = {"reason", "preemptor", "preemptionReason", "actor", "routine"}


def sentence(event: CloudEvent) -> str:
    step = event.data
    kind = step.subject.owner.kind if step.subject.kind == "Workload" and step.subject.owner else None
    queue = f" in {step.cluster_queue}" if step.cluster_queue else ""
    told = f"{kind or step.subject.kind} {step.namespace}/{step.job}{queue} {happening(step)}"
    when = f"{'by' if step.not_before else 'at'} {step.at:%Y-%m-%d %H:%M:%S} UTC"
    if event.retracts:
        return f"Withdrawn, as later evidence does not bear it out: {told} ({when})."
    # Kueue's words for a preemption are UIDs, which the preemptor's name says better.
    message = (
        "" if step.victim or (step.preemptor and step.preemptor.name) else " ".join(step.message.split())
    )
    if len(message) > _LONGEST_MESSAGE:
        message = message[:_LONGEST_MESSAGE] + "…"
    parts = [
        "Correction:" if event.replaces else "",
        f"{told} ({when}).",
        message and f"{message.rstrip('.')}.",
    ]
    if step.type in _TROUBLE or (step.type == "finished" and step.reason == "Failed"):
        cluster = "" if step.cluster == "default" else f" --cluster {step.cluster}"
        parts.append(f"For the cause and what to do: kueue-history why {event.subject}{cluster}")
    return " ".join(filter(None, parts))


def happening(step: Step) -> str:
    if step.victim:
        return f"preempted {step.victim.label}"
    if step.preemptor:
        party = step.preemptor
        facts = [party.cluster_queue, None if party.priority is None else f"priority {party.priority}"]
        detail = ", ".join(filter(None, [*facts, step.preemption_reason]))
        what = "lost a Pod to" if step.type == "pod-disrupted" else "was preempted by"
        return f"{what} {party.label}" + (f" ({detail})" if detail else "")
    if step.type == "finished" and step.reason in ("Succeeded", "Failed"):
        return step.reason.lower()
    what = _WHAT.get(step.type, "had an event") + (f" on {step.node}" if step.node and not step.nodes else "")
    is_telling = step.reason and step.type in ("evicted", "pod-disrupted", "pod-failed", "finished", "event")
    return what + (f": {step.reason}" if is_telling else "") + (f", by {step.actor}" if step.actor else "")


def is_news_to_a_person(event: CloudEvent, query: FeedQuery) -> bool:
    step = event.data
    # An `evicted` follows, and says the same.
    if step.routine or (step.type == "preempted" and Filter(query).has_type("evicted")):
        return False
    if event.changed is None:
        return True
    # A change in what is filtered on may be the first that the reader hears of the step.
    filters = {
        "labels": query.label_selector,
        "clusterQueue": query.cluster_queue,
        "localQueue": query.local_queue,
    }
    return any(name in _WORTH_CORRECTING or filters.get(name) for name in event.changed.split(","))
