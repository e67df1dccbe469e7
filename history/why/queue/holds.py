"""What keeps a Workload out of its queue's line, whatever the quota."""

from history.admission import results
from history.kubernetes.messages.pending import parse_queue_trouble
from history.kubernetes.objects import KUEUE, Workload, by_type
from history.kubernetes.quantities import format_quantity
from history.kubernetes.specs import selects_no_namespace
from history.lifecycle.view import LifeView
from history.why.parts.amounts import amount
from history.why.parts.diagnoses import Diagnosis, When
from history.why.parts.stops import RESTART, stopped_by
from history.why.queue.checks import failed_checks
from history.why.queue.hearing import Hearing
from history.words import between

_COMPLAINTS = ("Inadmissible", "Misconfigured")


def out_of_line(hearing: Hearing) -> list[Diagnosis]:
    found = [_diagnose(hearing, each) for each in hearing.assessment.obstacles]
    return [each for each in found if each] or list(filter(None, [_as_told(hearing)]))


def _diagnose(hearing: Hearing, obstacle: results.Obstacle) -> Diagnosis | None:
    when = hearing.when
    match obstacle:
        # Kueue marks a claim that it cannot count as it marks a backoff, with Requeued=False.
        case results.Held(reason="backoff", detail="Inadmissible"):
            clause = f"Kueue {when.do} not accept its device claims"
            advice = "Change the claims, or have an administrator map their DeviceClass in Kueue's settings."
            return when.diagnose(
                "misconfigured", clause + hearing.inquiry.quote(hearing.message, ": "), advice
            )
        case results.Held(reason="backoff"):
            return _backoff(hearing)
        case results.Held(reason="checks"):
            return failed_checks(hearing.inquiry, hearing.view, when)
        case results.Held(reason="replacement-pods"):
            return missing_pods(hearing.view, when)
        case results.Held(reason="gated"):
            clause = f"its admission {when.be} gated by {obstacle.detail}"
            return when.diagnose("gated", clause, "Whatever set the gate must remove it.")
        # Kueue always complains of a missing queue. Without that, the queue may only be unrecorded.
        case results.MissingQueue() if _complained(hearing) and hearing.assessment.outcome != "unknown":
            return _missing(hearing, obstacle.kind, obstacle.name)
        case results.StoppedQueue() if _is_sure(hearing, obstacle.kind):
            return _stopped(hearing, obstacle)
        case results.InactiveQueue() if _is_sure(hearing, "ClusterQueue"):
            said = hearing.inquiry.quote(obstacle.message or obstacle.reason, ": Kueue says ")
            clause = f"ClusterQueue {obstacle.name} {when.be} inactive{said * hearing.sees_queues}"
            advice = "An administrator must repair the queue, or what it refers to."
            return when.diagnose("stopped-queue", clause, advice)
        case results.NamespaceMismatch():
            clause = f"ClusterQueue {obstacle.queue} {when.do} not accept namespace {hearing.namespace}"
            advice = "Use another queue, or have an administrator widen this one's namespaceSelector."
            if hearing.sees_queues and selects_no_namespace(
                hearing.snapshot.tree.queues[obstacle.queue].spec
            ):
                clause += f", or any other, as it {when.have} no namespaceSelector"
                advice = "An administrator must give it one. `namespaceSelector: {}` accepts every namespace."
            return when.diagnose("misconfigured", clause, advice)
        case results.OutOfRange():
            return _out_of_range(when, obstacle)
    return None


def _complained(hearing: Hearing) -> bool:
    said = [each for each in hearing.view.facts if each.type == "pending" and each.at <= hearing.when.at]
    return hearing.told_cause == "missing-queue" or any(each.reason in _COMPLAINTS for each in said[-1:])


def _is_sure(hearing: Hearing, kind: str) -> bool:
    """A state that was only found later says nothing of this moment."""
    return kind not in hearing.snapshot.unrecorded or hearing.told_cause == "stopped-queue"


def _as_told(hearing: Hearing) -> Diagnosis | None:
    """For when the Workload or its queues are not on record. Otherwise the message may be stale."""
    when, kind, named = hearing.when, hearing.told_cause, parse_queue_trouble(hearing.message)
    if hearing.phase.cause == "backoff" and hearing.uid not in hearing.snapshot.workloads:
        return _backoff(hearing)
    if hearing.assessment.queue and "ClusterQueue" not in hearing.assessment.unrecorded:
        return None
    if kind == "missing-queue":
        return _missing(hearing, *named or ("LocalQueue", ""))
    if "stopped-queue" in (kind, hearing.phase.cause):
        clause = f"{' '.join(named) if named else 'its queue'} {when.be} stopped or inactive"
        advice = "Ask an administrator to check the queue's stopPolicy and its Active condition."
        return when.diagnose("stopped-queue", clause, advice)
    return None


def _missing(hearing: Hearing, kind: str, name: str) -> Diagnosis:
    when, label = hearing.when, f"{KUEUE}queue-name"
    if kind == "ClusterQueue":
        clause = f"its LocalQueue points to ClusterQueue {name}, which {when.do} not exist"
        advice = "Use another LocalQueue, or have an administrator create that ClusterQueue."
    elif name:
        clause = f"its LocalQueue, {name}, {when.do} not exist in namespace {hearing.namespace}"
        advice = f"Correct the job's {label} label, or have that LocalQueue created."
    else:
        clause = f"it {when.tense('names', 'named')} no LocalQueue: the job {when.have} no {label} label"
        advice = f"Give the job the label {label}, naming a LocalQueue of its namespace."
    return when.diagnose("missing-queue", clause, advice)


def _stopped(hearing: Hearing, stop: results.StoppedQueue) -> Diagnosis:
    when, inquiry = hearing.when, hearing.inquiry
    queue = inquiry.revision(stop.kind, stop.name, when.at, hearing.namespace * (stop.kind == "LocalQueue"))
    by = stopped_by(inquiry, queue)
    evidence = [f"Its stopPolicy {when.be} {stop.policy}."] if queue else []
    return when.diagnose(
        "stopped-queue", [f"{stop.kind} {stop.name} {when.be} stopped", by], RESTART, evidence=evidence
    )


def _backoff(hearing: Hearing) -> Diagnosis:
    when = hearing.when
    state: Workload | None = hearing.view.seen(when.at)
    requeue = state.status.requeue_state if state else None
    due = requeue.requeue_at if requeue and when.current else None
    return when.diagnose(
        "backoff",
        f"Kueue {when.be} making it back off before "
        + (f"retry {requeue.count}" if requeue and requeue.count else "another try"),
        "Fix what caused the eviction, or the next try will end the same way.",
        details=[f"it goes back in the queue in {between(when.at, due)}"] if due and due > when.at else [],
        requeue_at=due,
    )


def _out_of_range(when: When, broken: results.OutOfRange) -> Diagnosis:
    bound = {"min": "a LimitRange's minimum", "max": "a LimitRange's maximum", "limit": "its own limit"}
    return when.diagnose(
        "misconfigured",
        f"a {broken.scope} of pod set {broken.pod_set} {when.tense('asks', 'asked')} for "
        f"{amount(broken.resource, broken.request)}, against {bound[broken.bound]} of "
        f"{format_quantity(broken.resource, broken.allowed)}",
        "Waiting will not help: submit it again with a request within that bound.",
        resource=broken.resource,
        requested=broken.request,
    )


def missing_pods(view: LifeView, when: When) -> Diagnosis | None:
    state: Workload | None = view.seen(when.at)
    waiting = by_type(state.status.conditions).get("WaitingForReplacementPods") if state else None
    if not waiting or not waiting.holds:
        return None
    evidence, have = [f"Its WaitingForReplacementPods condition {when.be} True."], when.tense("have", "had")
    if owner := view.reference.owner:
        clause = f"its {owner.kind} {when.have} not yet replaced the Pods that were stopped"
        advice = f"If this lasts, check that the {owner.kind}'s controller is running."
    else:
        clause = f"it is a group of plain Pods, and those that were stopped {have} not been replaced"
        advice = "Nothing recreates plain Pods: create them again, or delete the Workload."
    return when.diagnose("missing-pods", clause, advice, evidence=evidence)
