"""The explanation of a single Pod."""

from collections.abc import Iterator

from history.contract.decisions.why import Waited
from history.kubernetes.objects import KUEUE, Pod
from history.lifecycle.view import LifeView
from history.times import NEVER
from history.why.evictions.evictions import explain_evictions
from history.why.parts.diagnoses import Chapter
from history.why.parts.phrases import Phrase
from history.why.parts.records import Inquiry, Pods, PodSpan, Queued
from history.why.pods.pods import PodInquiry
from history.why.queue.waits import open_wait, past_waits, waited_for_admission
from history.why.subjects.narrative import Narrative, by_cause, without
from history.why.subjects.workload import UNEVENTFUL, pods_are_known
from history.words import between

_ADMISSION_GATE = KUEUE + "admission"
# By state: its status, and the words that lead on to what explains that.
_STATUS = {
    "succeeded": (" succeeded", ", though "),
    "failed": (" failed", ": "),
    "disrupted": (" was stopped", ": "),
    "deleted": (" was deleted", " after "),
    "running": (" is running", ", but "),
    "scheduled": (" is not running yet", ": "),
}
_FINAL = ("succeeded", "failed", "disrupted", "deleted")


def explain_pod(inquiry: Inquiry, view: LifeView, pods: Pods, queued: Queued | None) -> Narrative:
    """`queued` is its Workload, if it has one."""
    span, state = pods.spans[0], _state_of(view, pods.spans[0])
    pod: Pod | None = view.asked(view.life.created_at)
    # Only a Pod that Kueue queues itself is there while its Workload waits.
    gated = bool(pod and any(each.name == _ADMISSION_GATE for each in pod.spec.scheduling_gates))
    of_pods = PodInquiry(inquiry, pods, alone=True)
    wait = open_wait(inquiry, queued) if queued and gated and state in ("gated", "pending") else None
    if wait and wait.chapter:
        holdups = [wait.chapter]
    else:
        holdups = of_pods.holdups(wanted=state not in (*_FINAL, "unknown"), running=False)
    stops = of_pods.mishaps() + (_evictions_in_its_life(inquiry, queued, span) if queued else [])
    waited = list(_waited_for_a_node(inquiry, span))
    if queued and gated:
        before = [
            each for each in queued.waits if each.started_at < (span.scheduled_at or span.ended_at or NEVER)
        ]
        holdups += past_waits(inquiry, queued._replace(waits=before), advise=False)
        admission = list(waited_for_admission(inquiry, queued._replace(waits=before)))
        waited = admission + [each for each in waited if each.cause != "unscheduled"]
    leading = stops if state in _FINAL else [each for each in holdups + stops if each.current]
    earlier = without(stops + holdups, leading)
    narrative = Narrative("scheduling", state, "", leading, earlier, waited=by_cause(waited))
    status: Phrase
    if state == "unknown":
        narrative.stage, narrative.link_to_past = "unknown", "; before that, "
        status = " went out of sight in a gap of the record, so its state is not known"
        if not view.last("queued"):
            inquiry.note_unknown("It is known only from Events, which leave much out.")
            status, narrative.link_to_past = " is known only from Events", ", which say that "
    elif state in _STATUS:
        stuck = state == "scheduled" or any(each.cause.stage == "scheduling" for each in leading)
        narrative.stage = "ended" if state in _FINAL else "scheduling" if stuck else "running"
        status, narrative.link = _STATUS[state]
        status = [" ran and" * (state == "deleted" and span.running_at is not None), status]
        narrative.link_to_past = ", but first "
        narrative.closing = UNEVENTFUL * (not narrative.chapters and state != "deleted")
    elif wait:
        narrative.stage, status = "admission", wait.status
        narrative.wait_seconds, narrative.prospects = wait.seconds, wait.prospects
    else:
        status, narrative.link = f" has waited {between(span.created_at, inquiry.at)} for a node", ": "
        for each in leading[:1]:
            each.sequel = [": ", each.bare or each.clause]
    narrative.status = ["Pod ", view.reference, status]
    return narrative


def _state_of(view: LifeView, span: PodSpan) -> str:
    if not view.last("queued") or view.last("lost") or span.ending == "unknown":
        return "unknown"
    if finished := view.last("finished"):
        return finished.reason.lower()
    if span.ended_at:
        return "disrupted" if view.last("pod-disrupted") else "deleted"
    if span.running_at or span.scheduled_at:
        return "running" if span.running_at else "scheduled"
    said = view.last("pending", "unschedulable")
    return "pending" if not said else "gated" if said.type == "pending" else "unschedulable"


def _evictions_in_its_life(inquiry: Inquiry, queued: Queued, span: PodSpan) -> list[Chapter]:
    """Kueue stops a Job's Pod by having it deleted, which leaves no reason on the Pod."""
    during = [each for each in queued.evictions if span.created_at <= each.at <= (span.ended_at or NEVER)]
    own, known = queued._replace(evictions=during[:1], links=[]), pods_are_known(inquiry, queued)
    chapters = explain_evictions(inquiry, own, "" if span.ended_at else "evicted", pods_known=known)
    workload = queued.view.reference
    for each in chapters:
        each.sequel = ""
        if not workload.owner or workload.owner.uid != span.uid:
            each.sequel = [" with its workload, " if span.ended_at else ", but must stop with its workload, "]
            each.sequel = [each.sequel, workload, ": ", each.clause]
    return chapters


def _waited_for_a_node(inquiry: Inquiry, span: PodSpan) -> Iterator[Waited]:
    end = span.ended_at or inquiry.at
    placed = span.scheduled_at or end
    refused = min(span.unschedulable_at or placed, placed)
    yield Waited("scheduling", "unscheduled", (refused - span.created_at).total_seconds())
    yield Waited("scheduling", "unschedulable", (placed - refused).total_seconds())
    yield Waited("scheduling", "starting", ((span.running_at or end) - placed).total_seconds())
