"""Kueue's evictions of a Workload, and its deactivation."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from history.contract.decisions.evictions import Eviction
from history.contract.decisions.why import Interruption
from history.kubernetes.messages.eviction import (
    PREEMPTED,
    parse_evicting_worker,
    parse_failed_nodes,
    parse_managers_reason,
    reason_family,
)
from history.kubernetes.objects import CheckState, Workload, by_type
from history.lifecycle.timeline.whole_job import was_dispatched
from history.times import SECOND, format_duration
from history.why.evictions.aftermath import interruption_of, work_lost
from history.why.evictions.preemption import explain_preemption
from history.why.evictions.repetition import explain_repetition
from history.why.evictions.replacements import unhealthy_nodes
from history.why.parts.diagnoses import Chapter, When
from history.why.parts.phrases import IT, Name, Phrase
from history.why.parts.records import Inquiry, Queued
from history.why.parts.sides import in_cluster
from history.why.parts.stops import RESTART, stopped_by
from history.words import between, listed

# The others are in the answer's list of evictions.
_MOST_EXPLAINED = 3
# Kueue takes several writes, up to this far apart, to evict for a deactivation or a check.
_SAME_STEP = timedelta(seconds=5)
_REACTIVATE = "set the Workload's spec.active to true"
_MOVED = "Nothing is needed: it starts again where it was moved to."
_ON_MANAGER = "Ask why on the manager cluster."
# By the condition's reason: the cause's kind, why, and what to do.
_EVICTIONS = {
    "PodsReadyTimeout": (
        "pods-ready-timeout",
        "its Pods were not all ready in time",
        "Fix what held its Pods. If they are only slow to start, have waitForPodsReady's timeout raised.",
    ),
    "AdmissionCheck": (
        "admission-check-retry",
        "an admission check said Retry",
        "Kueue tries again after a Retry.",
    ),
    "ClusterQueueStopped": ("cluster-queue-stopped", "its ClusterQueue was stopped", RESTART),
    "LocalQueueStopped": ("local-queue-stopped", "its LocalQueue was stopped", RESTART),
    "NodeFailures": (
        "node-failures",
        "a node failed and the topology had no replacement",
        "Tell an administrator of the node.",
    ),
    "EvictedOnManagerCluster": (
        "evicted-on-manager",
        "it was evicted on the MultiKueue manager",
        _ON_MANAGER,
    ),
    "FlavorMigration": ("flavor-migration", "a better flavor had come free", _MOVED),
    "VariantEvicted": (
        "variant-evicted",
        "its admitted variant was evicted",
        "That variant's eviction is not on record.",
    ),
    "ConcurrentAdmission": ("flavor-migration", "another of its variants was admitted", _MOVED),
}


def explain_evictions(inquiry: Inquiry, queued: Queued, state: str, *, pods_known: bool) -> list[Chapter]:
    """The latest, newest first. One is current while the Workload is still stopping, or is deactivated."""
    interruptions = {each.id: _interruption(queued, each, pods_known=pods_known) for each in queued.evictions}
    deactivated = queued.view.last("deactivated") if state == "deactivated" else None
    chapters = []
    for eviction in reversed(queued.evictions[-_MOST_EXPLAINED:]):
        current = eviction is queued.evictions[-1] and state == "evicted"
        if deactivated and _is_deactivation(eviction) and eviction.at >= deactivated.at - _SAME_STEP:
            current, deactivated = True, None
        when = When(_stage(queued, eviction), current, eviction.at)
        chapters.append(_on_its_side(inquiry, queued, eviction, when, interruptions[eviction.id]))
        if eviction.not_before:
            span = between(eviction.not_before, eviction.at)
            inquiry.note_unknown(
                f"An eviction was not seen as it happened. It can be up to {span} earlier than shown."
            )
    if deactivated:
        when = When("admission", True, deactivated.at)
        chapters.insert(0, _deactivation(inquiry, queued, deactivated.reason, deactivated.message, when))
    preempted = [interruptions[each.id] for each in queued.evictions if each.reason == PREEMPTED]
    repetition = explain_repetition(queued, preempted, ended=bool(queued.view.last("finished", "deleted")))
    return [*chapters, repetition] if repetition else chapters


def _is_deactivation(eviction: Eviction) -> bool:
    return reason_family(eviction.reason) == "Deactivated"


def _stage(queued: Queued, eviction: Eviction) -> str:
    if echo := queued.stopped.get(eviction.id):
        return _stage(echo.part.queued, echo.eviction)
    if not eviction.attempt or eviction.attempt > len(queued.attempts):
        return "running" if eviction.reason == PREEMPTED else "admission"
    attempt = queued.attempts[eviction.attempt - 1]
    return "running" if attempt.running_at else "scheduling" if attempt.admitted_at else "admission"


def _interruption(queued: Queued, eviction: Eviction, *, pods_known: bool) -> Interruption:
    if echo := queued.stopped.get(eviction.id):
        attempts, records = echo.part.queued.attempts, echo.part.inquiry.records
        known = bool(attempts) and records.watched("Pod", attempts[-1].reserved_at)
        found = interruption_of(echo.part.queued, echo.eviction, pods_known=known)
        if found.run_seconds is not None:
            return replace(found, eviction_id=eviction.id)
    return interruption_of(queued, eviction, pods_known=pods_known)


def _on_its_side(
    inquiry: Inquiry, queued: Queued, eviction: Eviction, when: When, interruption: Interruption
) -> Chapter:
    """The real reason is on the variant that held the quota, or on the side that evicted."""
    echo = queued.stopped.get(eviction.id)
    if not echo or echo.eviction.id != eviction.id:
        # A check's Retry names the worker if it can.
        by_the_manager = eviction.reason != "AdmissionCheck" and (
            queued.copies or was_dispatched(queued.view)
        )
        return _explain(
            inquiry, queued, eviction, when, interruption, " on the manager" * bool(by_the_manager)
        )
    part, is_copy = echo.part, echo.part.cluster != queued.view.reference.cluster
    where = f" on worker {part.cluster}" * is_copy
    chapter = _explain(part.inquiry, part.queued, echo.eviction, when, interruption, where)
    return in_cluster(chapter, part.cluster) if is_copy else chapter


def _explain(
    inquiry: Inquiry, queued: Queued, eviction: Eviction, when: When, interruption: Interruption, where: str
) -> Chapter:
    if eviction.reason == PREEMPTED:
        preempted = explain_preemption(inquiry, eviction, when, interruption, where)
        return Chapter.of(preempted, sort="interruption", gist=[IT, " was preempted"])
    if _is_deactivation(eviction):
        chapter = _deactivation(inquiry, queued, eviction.reason, eviction.message, when, where)
    elif eviction.reason == "Unknown":
        clause: Phrase = ["Kueue evicted ", IT, where, ", for a reason that is not on record"]
        chapter = Chapter.of(
            when.diagnose("evicted", clause, "Kueue's log of that time may tell the reason.")
        )
    else:
        unknown = "evicted", f"of {eviction.reason}", "Read Kueue's message, and its log."
        kind, reason, advice = _EVICTIONS.get(eviction.reason, unknown)
        chapter = _by_kueue(
            when, "evicted", kind, _in_detail(inquiry, queued, eviction) or reason, advice, where
        )
    diagnosis = chapter.diagnoses[0]
    diagnosis.cause.message, diagnosis.cause.interruption = eviction.message or None, interruption
    if lost := work_lost(interruption):
        diagnosis.details.append(lost)
        chapter.details.append(lost)
    # Losing a reservation before admission interrupts nothing, and the wait goes on.
    in_wait = when.stage == "admission" and eviction.attempt and not _is_deactivation(eviction)
    chapter.sort = "setback" if in_wait else "interruption"
    chapter.gist = "" if in_wait else [IT, " was evicted"]
    return chapter


def _by_kueue(when: When, verb: str, kind: str, reason: Phrase, advice: str, where: str = "") -> Chapter:
    diagnosis = when.diagnose(kind, [f"Kueue {verb} ", IT, where, " because ", reason], advice)
    return Chapter.of(diagnosis, sequel=[where, " because ", reason] if when.current else "")


def _in_detail(inquiry: Inquiry, queued: Queued, eviction: Eviction) -> Phrase:
    at, view = min(eviction.at + SECOND, inquiry.at), queued.view
    workload: Workload | None = view.asked(at)
    match eviction.reason:
        case "AdmissionCheck" if check := _check(queued, "Retry", eviction.at):
            if worker := parse_evicting_worker(check.message):
                return f"its copy had been evicted on the MultiKueue worker cluster {worker}"
            return f"admission check {check.name} said Retry{inquiry.quote(check.message, ': ')}"
        case "NodeFailures" if nodes := parse_failed_nodes(eviction.message) or unhealthy_nodes(view, at):
            return f"node {listed(nodes)} failed, and the topology had no replacement"
        case "PodsReadyTimeout" if workload and _was_recovering(queued, eviction):
            return "it had lost a Pod, and no replacement was ready within the recovery timeout"
        case "ClusterQueueStopped":
            return _stopped(inquiry, "ClusterQueue", eviction.victim.cluster_queue or "", "", at)
        case "LocalQueueStopped" if workload:
            return _stopped(inquiry, "LocalQueue", workload.spec.queue_name, workload.metadata.namespace, at)
    return ""


def _was_recovering(queued: Queued, eviction: Eviction) -> bool:
    before: Workload | None = queued.view.seen(eviction.at - SECOND)
    ready = by_type(before.status.conditions).get("PodsReady") if before else None
    return bool(ready and ready.reason == "WaitForRecovery")


def _stopped(inquiry: Inquiry, kind: str, name: str, namespace: str, at: datetime) -> Phrase:
    by = stopped_by(inquiry, inquiry.revision(kind, name, at, namespace))
    return [f"{kind} {name} was stopped", by] if name else ""


def _check(queued: Queued, state: str, at: datetime) -> CheckState | None:
    """The check that was last in this state. Its verdict comes before the eviction, which resets it."""
    for version in reversed(queued.view.versions):
        for check in version.state.status.admission_checks if version.observed_at <= at + _SAME_STEP else ():
            if check.state == state:
                found: CheckState = check
                return found
    return None


def _deactivation(
    inquiry: Inquiry, queued: Queued, reason: str, message: str, when: When, where: str = ""
) -> Chapter:
    again = f"then submit it again or {_REACTIVATE}."
    workload: Workload | None = queued.view.asked(when.at)
    rejection = _check(queued, "Rejected", when.at)
    rejected_now = workload and any(each.state == "Rejected" for each in workload.status.admission_checks)
    if reason.endswith("RequeuingLimitExceeded"):
        by_checks = any(each.reason == "AdmissionCheck" for each in queued.evictions[-2:])
        why = "it had used up its retries" + ", its Pods never being ready in time" * (not by_checks)
        kind, advice = "requeue-limit", f"Fix what held it up, {again}"
    elif reason.endswith("MaximumExecutionTimeExceeded"):
        seconds = workload.spec.maximum_execution_time_seconds if workload else None
        why = "it ran past its maximum execution time" + (
            f" of {format_duration(seconds)}" if seconds else ""
        )
        kind, advice = (
            "time-limit",
            "Submit it again with a larger kueue.x-k8s.io/max-exec-time-seconds label.",
        )
    elif reason.endswith("AdmissionCheck") or (not reason and rejected_now):
        why = f"admission check {rejection.name}" if rejection else "an admission check"
        why += " rejected it" + (inquiry.quote(rejection.message, ", saying ") if rejection else "")
        kind, advice = "admission-check-rejected", f"Fix what the check's message names, {again}"
    elif reason.endswith("EvictedOnManagerCluster"):
        preempted = parse_managers_reason(message) == PREEMPTED
        why = (
            f"the MultiKueue manager had {'preempted' if preempted else 'evicted'} the original of this copy"
        )
        kind, advice = "evicted-on-manager", _ON_MANAGER
    elif "DueTo" in reason:
        kind, advice = "deactivated", "Read Kueue's message, and its log."
        why = f"of {reason.partition('DueTo')[2]}"
    else:
        return _by_a_user(queued, when, where)
    chapter = _by_kueue(when, "deactivated", kind, why, advice, where)
    chapter.cause.message = message or None
    return chapter


def _by_a_user(queued: Queued, when: When, where: str) -> Chapter:
    near = [
        each for each in queued.view.facts if each.type == "deactivated" and each.at <= when.at + _SAME_STEP
    ]
    actor, owner = near[-1].actor if near else None, queued.view.reference.owner
    if owner and owner.kind == "Workload":
        return _by_kueue(
            when, "deactivated", "deactivated", "this variant was not needed", "Ask why of its job."
        )
    who: Phrase = Name(actor) if actor else "someone"
    diagnosis = when.diagnose(
        "deactivated",
        [who, " deactivated ", IT, where],
        f"To run it again, {_REACTIVATE}." if when.current else "Ask them why, if it was not expected.",
        evidence=["Importing the API server's audit log would tell who." * (not actor)],
    )
    return Chapter.of(
        diagnosis, sequel=[" because ", who, " set its spec.active to false"] if when.current else ""
    )
