"""A preemption: by whom, under which policy, what it interrupted and what came of it."""

from history.contract.evictions import Eviction
from history.contract.why import Cause, Interruption
from history.contract.wire import Reference
from history.kubernetes.quantities import format_quantity
from history.kubernetes.specs import policy_of
from history.times import TICK, format_duration
from history.why.findings import Finding, Inquiry, When
from history.why.records import Aftermath, Queued
from history.why.words import amount, counted, is_gpu, labels, listed, sentences, times

_AGAIN_AND_AGAIN = 3
_OUTCOMES = {
    "waiting": "is still waiting",
    "admitted": "was admitted, and is not running yet",
    "running": "is running",
    "preempted": "was itself preempted",
    "evicted": "was itself evicted",
    "succeeded": "succeeded",
    "failed": "failed",
    "finished": "finished",
    "withdrawn": "was deleted",
    "deleted": "was deleted",
}
_STAY_WITHIN = (
    "Only borrowed quota is taken back: stay within the queue's nominal quota, or checkpoint often."
)
_ADVICE = {
    "InClusterQueue": "Use a higher priority class if the job merits one, or checkpoint often.",
    "InCohortReclamation": f"A higher priority may not protect it. {_STAY_WITHIN}",
    "InCohortReclaimWhileBorrowing": f"{_STAY_WITHIN} A higher priority protects it from other borrowers.",
    "InCohortFairSharing": f"{_STAY_WITHIN} An administrator can raise the queue's fair sharing weight.",
}


def work_lost(interruption: Interruption) -> str:
    if interruption.run_seconds is None:
        return ""
    if not interruption.run_seconds:
        return "No Pod had started running."
    held = interruption.resource_seconds
    gpu, cpu = sum(value for name, value in held.items() if is_gpu(name)), held.get("cpu", 0.0)
    cost = ""
    if gpu >= 1:
        cost = f" ({gpu / 3600:,.1f} GPU-hours)" if gpu >= 3600 else f" ({counted(round(gpu), 'GPU-second')})"
    elif cpu >= 3600:
        cost = f" ({cpu / 3600:,.1f} CPU-hours)"
    return f"That interrupted {format_duration(interruption.run_seconds)} of running{cost}."


def knock_on(interruption: Interruption) -> str:
    """What a summary says of the aftermath: only what is out of the ordinary."""
    others = labels(interruption.other_victims, interruption.other_victim_count)
    label = interruption.preemptor.label if interruption.preemptor else ""
    return sentences(
        f"The same preemption displaced {others}." if others else "",
        f"Later {label} was itself preempted." if interruption.preemptor_outcome == "preempted" else "",
    )


def earlier_preemptions(queued: Queued) -> str:
    if queued.preemption_count >= _AGAIN_AND_AGAIN:
        label, often = queued.story.reference.label, times(queued.preemption_count)
        if queued.story.last("finished", "deleted"):
            return f"In all, {label} was preempted {often}."
        return f"{label} keeps being preempted: {often} so far."
    preemptors = [each.preemptor for each in queued.evictions if each.preemptor]
    return f"It had been preempted once before, by {preemptors[0].label}." if len(preemptors) == 2 else ""


def aftermath_of(inquiry: Inquiry, eviction: Eviction, interruption: Interruption) -> list[str]:
    """Completes the interruption, and tells it."""
    preemptor = interruption.preemptor = eviction.preemptor
    after = inquiry.records.aftermath(eviction)
    if preemptor and not preemptor.name and preemptor.resolution != "hidden":
        inquiry.note_unknown("A preemptor is not on record, so its name is not known.")
    if not after or not preemptor:
        return []
    interruption.preemptor_outcome = after.outcome
    interruption.other_victims, interruption.other_victim_count = (
        after.other_victims,
        after.other_victim_count,
    )
    others = labels(after.other_victims, after.other_victim_count)
    return [
        f"The same preemption displaced {others}." if others else "",
        f"Afterwards {preemptor.label} {_fate(after)}." if after.outcome else "",
    ]


def _fate(after: Aftermath) -> str:
    fate = _OUTCOMES.get(after.outcome or "", "finished")
    if after.preempted_by:
        fate += f" by {after.preempted_by.label}"
    if after.outcome == "running":
        return "started, and is running"
    if after.ran:
        return f"ran, and {fate}"
    return f"{fate}, with no Pod on record as running" if after.outcome in ("withdrawn", "deleted") else fate


def ask_who(preemptor: Reference | None) -> str:
    return "Ask an administrator who preempted it." if preemptor and preemptor.resolution == "hidden" else ""


def explain_preemption(
    inquiry: Inquiry, queued: Queued, eviction: Eviction, when: When, interruption: Interruption
) -> Cause:
    preemptor, victim, reason = eviction.preemptor, eviction.victim, eviction.preemption_reason or ""
    theirs = preemptor.cluster_queue if preemptor else None
    aftermath = aftermath_of(inquiry, eviction, interruption)
    summary = f"It was preempted by {preemptor.label if preemptor else 'another workload'}"
    summary += f"{_grounds(eviction)}."
    evidence = [
        _party("Preemptor", preemptor, eviction.preemptor_path),
        _party("Victim", victim, eviction.victim_path),
    ]
    queue = inquiry.records.setting("ClusterQueue", theirs or "", eviction.at)
    if queue:
        policy = policy_of(queue.spec)
        rules = [f"withinClusterQueue: {policy.within_cluster_queue}"]
        if reason != "InClusterQueue":
            rules = [f"reclaimWithinCohort: {policy.reclaim_within_cohort}"]
        if reason == "InCohortReclaimWhileBorrowing":
            rules.append(f"borrowWithinCohort: {policy.borrow_within_cohort}")
            if policy.max_priority_threshold is not None:
                rules.append(f"maxPriorityThreshold: {policy.max_priority_threshold}")
        evidence.append(f"The policy of ClusterQueue {theirs} was {', '.join(rules)}.")
    if reason.startswith("InCohort"):
        evidence.append(_borrowing(inquiry, queued, eviction))
    evidence += [f"Audit: {each.evidence}" for each in eviction.checks if each.result == "failed"]
    advice = sentences(_ADVICE.get(reason, "Checkpoint often."), ask_who(preemptor))
    # The message holds the preemptor's UID.
    message = None if ask_who(preemptor) else eviction.message or None
    evidence += [work_lost(interruption), *aftermath]
    return when.cause("preempted", summary, evidence, advice, message=message, interruption=interruption)


def _grounds(eviction: Eviction) -> str:
    preemptor, victim = eviction.preemptor, eviction.victim
    theirs = (
        f"ClusterQueue {preemptor.cluster_queue}"
        if preemptor and preemptor.cluster_queue
        else "another queue"
    )
    ours = f"ClusterQueue {victim.cluster_queue}" if victim.cluster_queue else "its queue"
    high, low = preemptor.priority if preemptor else None, victim.priority
    ranks = f" ({high} against {low})" if high is not None and low is not None else ""
    match eviction.preemption_reason:
        case "InClusterQueue" if high is not None and low is not None and high <= low:
            return f", in the same {ours}, though not of a higher priority{ranks}"
        case "InClusterQueue":
            return f", which had a higher priority{ranks} in {ours}" if ranks else f", within {ours}"
        case "InCohortReclamation":
            return f": {theirs} took back quota that {ours} had borrowed"
        case "InCohortReclaimWhileBorrowing":
            return f": {ours} was borrowing, and {theirs} may preempt lower priorities{ranks} to borrow too"
        case "InCohortFairSharing":
            return f": fair sharing moved borrowed quota from {ours} to {theirs}"
        case "InCohort":
            return f", from {theirs} in its cohort"
    return ""


def _party(role: str, who: Reference | None, path: str | None) -> str:
    if who is None:
        return ""
    queue = f"queue {path or who.cluster_queue}" if path or who.cluster_queue else ""
    priority = "" if who.priority is None else f"priority {who.priority}"
    return f"{role}: {', '.join(filter(None, (who.label, queue, priority)))}."


def _borrowing(inquiry: Inquiry, queued: Queued, eviction: Eviction) -> str:
    before = eviction.at - TICK
    if eviction.not_before or not inquiry.records.watched("Workload", before):
        return ""
    balance, _ = inquiry.records.quota(before)
    queue = balance.tree.queues.get(eviction.victim.cluster_queue or "")
    if queue is None:
        return ""
    slots = [
        (each.flavor, each.resource)
        for each in queued.charges
        if each.started_at <= before and (each.ended_at is None or each.ended_at > before)
    ]
    borrowed = [
        f"{amount(slot[1], extra)} of flavor {slot[0]} beyond its nominal "
        f"{format_quantity(slot[1], queue.quota(slot).nominal)}"
        for slot in slots
        if (extra := balance.borrowed(queue, slot))
    ]
    if not borrowed:
        return (
            f"The record shows ClusterQueue {queue.name} within its quota at that instant. Kueue decides on "
            "a snapshot, which can be slightly ahead of the record or behind it."
        )
    return f"ClusterQueue {queue.name} had borrowed {listed(borrowed)}."


def explain_repetition(queued: Queued, interruptions: list[Interruption], when: When) -> Finding | None:
    """`interruptions` are those of its preemptions."""
    if queued.preemption_count < _AGAIN_AND_AGAIN:
        return None
    preemptors = [each.preemptor for each in queued.evictions if each.preemptor]
    names = list(dict.fromkeys(each.label for each in reversed(preemptors)))
    total = Interruption(eviction_id="", run_seconds=sum(each.run_seconds or 0.0 for each in interruptions))
    for each in interruptions:
        for resource, seconds in each.resource_seconds.items():
            total.resource_seconds[resource] = total.resource_seconds.get(resource, 0.0) + seconds
    ended = queued.story.last("finished", "deleted")
    risk = "" if ended else "Unless it checkpoints, it may never finish. "
    cause = when.cause(
        "repeated-preemption",
        f"It {'was' if ended else 'has been'} preempted again and again: {times(queued.preemption_count)}.",
        [
            f"The last {counted(len(preemptors), 'time')}, by {listed(names, most=5)}.",
            work_lost(total) if total.run_seconds else "",
        ],
        f"{risk}Give it a higher priority or a queue with quota of its own, or split it into shorter jobs.",
    )
    # The latest preemption's headline has the count.
    return Finding("", [cause])
