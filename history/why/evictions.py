"""Kueue's evictions of a Workload, and its deactivation."""

from collections import defaultdict
from datetime import datetime, timedelta

from history.contract.evictions import Eviction
from history.contract.why import Cause, Interruption
from history.kubernetes.messages.eviction import PREEMPTED, reason_family
from history.kubernetes.specs import stop_policy_of
from history.times import NEVER, SECOND, format_duration
from history.why.findings import Finding, Inquiry, When
from history.why.preemption import (
    earlier_preemptions,
    explain_preemption,
    explain_repetition,
    knock_on,
    work_lost,
)
from history.why.records import Queued
from history.why.words import between, quoted, sentences, times

# The others are in the answer's list of evictions.
MOST_EXPLAINED = 3

_SAME_STEP = timedelta(seconds=5)
_REACTIVATE = "set the Workload's spec.active to true"
_RESTART = "It is admitted again once an administrator sets the queue's stopPolicy to None."
_MOVED = "Nothing is needed: it starts again where it was moved to."
# By the condition's reason: the cause's kind, what happened, and what to do.
_EVICTIONS = {
    "PodsReadyTimeout": (
        "pods-ready-timeout",
        "its Pods were not all ready in time",
        "Fix what held its Pods. If they are only slow to start, have waitForPodsReady's timeout raised.",
    ),
    "AdmissionCheck": (
        "admission-check-retry",
        "{check} said Retry",
        "Kueue tries again by itself. If it recurs, read the check's message.",
    ),
    "ClusterQueueStopped": ("cluster-queue-stopped", "its ClusterQueue was stopped", _RESTART),
    "LocalQueueStopped": ("local-queue-stopped", "its LocalQueue was stopped", _RESTART),
    "NodeFailures": (
        "node-failures",
        "a node failed and the topology had no replacement",
        "It is placed anew by itself. Tell an administrator of the node.",
    ),
    "EvictedOnManagerCluster": (
        "evicted-on-manager",
        "it was evicted on the MultiKueue manager",
        "Ask why on the manager cluster.",
    ),
    "FlavorMigration": ("flavor-migration", "a better flavor had come free", _MOVED),
    "VariantEvicted": ("variant-evicted", "its admitted variant was evicted", "Ask why of that variant."),
    "ConcurrentAdmission": ("flavor-migration", "another of its variants was admitted", _MOVED),
}
# By the end of the reason.
_DEACTIVATIONS = {
    "RequeuingLimitExceeded": (
        "requeue-limit",
        "Kueue gave up on it after too many tries in which its Pods did not become ready.",
        f"Fix what held its Pods, then submit it again or {_REACTIVATE}.",
    ),
    "MaximumExecutionTimeExceeded": (
        "time-limit",
        "Kueue stopped it for running longer than its maximum execution time{limit}.",
        "Submit it again with a larger kueue.x-k8s.io/max-exec-time-seconds label.",
    ),
    "AdmissionCheck": (
        "admission-check-rejected",
        "Kueue stopped it because {check} rejected it.",
        f"Fix what the check's message names, then submit it again or {_REACTIVATE}.",
    ),
}


def explain_evictions(inquiry: Inquiry, queued: Queued, state: str) -> list[Finding]:
    """The latest, newest first. One is current while the Workload is still stopping, or is deactivated."""
    interruptions = {each.id: _interruption(queued, each) for each in queued.evictions}
    deactivated = queued.story.last("deactivated") if state == "deactivated" else None
    findings: list[Finding] = []
    for eviction in reversed(queued.evictions[-MOST_EXPLAINED:]):
        deactivation = reason_family(eviction.reason) == "Deactivated"
        current = eviction is queued.evictions[-1] and state == "evicted"
        if deactivated and deactivation and eviction.at >= deactivated.at - _SAME_STEP:
            current, deactivated = True, None
        when = When(_stage(queued, eviction), current, eviction.at)
        cause = _explain(inquiry, queued, eviction, when, interruptions[eviction.id])
        if eviction.not_before:
            span = between(eviction.not_before, eviction.at)
            inquiry.note_unknown(
                f"An eviction was not seen as it happened. It can be up to {span} earlier than shown."
            )
        # The latest of each kind is enough for the summary.
        told = any(each.causes[0].kind == cause.kind for each in findings)
        findings.append(Finding("" if told else _headline(queued, eviction, cause), [cause]))
    if deactivated:
        when = When("admission", True, deactivated.at)
        findings.insert(0, Finding.of(_deactivation(queued, deactivated.reason, deactivated.message, when)))
    preemptions = [each for each in queued.evictions if each.reason == PREEMPTED]
    if preemptions:
        when = When("running", False, preemptions[-1].at)
        repetition = explain_repetition(queued, [interruptions[each.id] for each in preemptions], when)
        findings += [repetition] if repetition else []
    return findings


def _headline(queued: Queued, eviction: Eviction, cause: Cause) -> str:
    interruption = cause.interruption or Interruption(eviction_id=eviction.id)
    lost = work_lost(interruption) if interruption.run_seconds else ""
    if eviction.reason == PREEMPTED:
        illegal = "The queue's recorded policy did not allow that." if eviction.verdict == "violation" else ""
        return sentences(cause.summary, illegal, lost, knock_on(interruption), earlier_preemptions(queued))
    before = sum(each.reason == eviction.reason for each in queued.evictions) - 1
    return sentences(cause.summary, lost, f"The same had happened {times(before)} before." * bool(before))


def _stage(queued: Queued, eviction: Eviction) -> str:
    attempt = next((each for each in queued.attempts if each.number == eviction.attempt), None)
    if attempt is None:
        return "running" if eviction.reason == PREEMPTED else "admission"
    return "running" if attempt.running_at else "scheduling" if attempt.admitted_at else "admission"


def _interruption(queued: Queued, eviction: Eviction) -> Interruption:
    attempt = next((each for each in queued.attempts if each.number == eviction.attempt), None)
    if attempt is None or eviction.not_before:
        return Interruption(eviction_id=eviction.id)

    def overlap(start: datetime, end: datetime | None) -> float:
        return max(0.0, (min(end or NEVER, eviction.at) - max(start, attempt.reserved_at)).total_seconds())

    ran = sum(overlap(each.started_at, each.ended_at) for each in queued.phases if each.state == "running")
    if not ran and attempt.admitted_at and not queued.pods_known:
        return Interruption(eviction_id=eviction.id)
    held: dict[str, float] = defaultdict(float)
    for charge in queued.charges:
        if charge.running_from and (seconds := overlap(charge.running_from, charge.running_to)):
            held[charge.resource] += round(charge.amount * seconds, 3)
    return Interruption(eviction_id=eviction.id, run_seconds=round(ran, 3), resource_seconds=dict(held))


def _explain(
    inquiry: Inquiry, queued: Queued, eviction: Eviction, when: When, interruption: Interruption
) -> Cause:
    if eviction.reason == PREEMPTED:
        return explain_preemption(inquiry, queued, eviction, when, interruption)
    if reason_family(eviction.reason) == "Deactivated":
        cause = _deactivation(queued, eviction.reason, eviction.message, when)
    else:
        unknown = "evicted", f"of {eviction.reason}", "Read Kueue's message, and its log."
        kind, what, advice = _EVICTIONS.get(eviction.reason, unknown)
        if actor := _who_stopped(inquiry, queued, eviction):
            what += f" by {actor}"
        check, said = _check(queued, "Retry", eviction.at) if kind == "admission-check-retry" else ("", "")
        summary = sentences(f"Kueue evicted it because {what.replace('{check}', check)}.", said)
        if eviction.reason == "Unknown":
            summary = "Kueue evicted it, for a reason that is not on record."
        cause = when.cause(kind, summary, [], advice)
    cause.message, cause.interruption = eviction.message or None, interruption
    if when.stage != "admission":
        cause.evidence += filter(None, [work_lost(interruption)])
    return cause


def _who_stopped(inquiry: Inquiry, queued: Queued, eviction: Eviction) -> str | None:
    at, workload = min(eviction.at + SECOND, inquiry.at), queued.story.asked(eviction.at)
    queue = None
    if eviction.reason == "ClusterQueueStopped":
        queue = inquiry.records.last_edit(
            "ClusterQueue", eviction.victim.cluster_queue or "", at, stop_policy_of
        )
    elif eviction.reason == "LocalQueueStopped" and workload:
        queue = inquiry.records.last_edit(
            "LocalQueue", workload.spec.queue_name, at, stop_policy_of, workload.metadata.namespace
        )
    return queue.actor if queue and queue.spec.get("stopPolicy") == "HoldAndDrain" else None


def _check(queued: Queued, state: str, at: datetime) -> tuple[str, str]:
    """Which admission check was last in this state, and what it said."""
    for version in reversed(queued.story.versions):
        for check in version.state.status.admission_checks if version.observed_at <= at + _SAME_STEP else ():
            if check.state == state:
                return f"admission check {check.name}", quoted("The check", check.message)
    return "an admission check", ""


def _deactivation(queued: Queued, reason: str, message: str, when: When) -> Cause:
    for ending, (kind, summary, advice) in _DEACTIVATIONS.items():
        if reason.endswith(ending):
            workload = queued.story.asked(when.at)
            seconds = workload.spec.maximum_execution_time_seconds if workload else None
            limit = f" of {format_duration(seconds)}" if seconds else ""
            check, said = _check(queued, "Rejected", when.at)
            summary = sentences(summary.format(limit=limit, check=check), said)
            return when.cause(kind, summary, [], advice, message=message or None)
    near = [
        each for each in queued.story.facts if each.type == "deactivated" and each.at <= when.at + _SAME_STEP
    ]
    actor = near[-1].actor if near else None
    return when.cause(
        "deactivated",
        f"It was deactivated by {actor}."
        if actor
        else "Someone deactivated it, by setting spec.active to false.",
        [] if actor else ["Importing the API server's audit log would tell who."],
        f"To run it again, {_REACTIVATE}." if when.current else "Ask them why, if it was not expected.",
    )
