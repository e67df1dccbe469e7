"""Explanations of a single Pod, and of a job that has no Workload."""

from collections.abc import Iterator

from history.kubernetes.objects import KUEUE, Owner, Pod
from history.lifecycle.links import owner_ending
from history.times import NEVER, SECOND
from history.why.evictions import explain_evictions
from history.why.findings import Finding, Inquiry, When
from history.why.pods import PodInquiry
from history.why.records import Pods, PodSpan, Queued, Story
from history.why.startup import explain_creation
from history.why.summary import Account, waited
from history.why.waits import admission_spells, current_wait, earlier_waits
from history.why.words import between, quoted, sentences

_ADMISSION_GATE = KUEUE + "admission"
_STATUS = {
    "succeeded": "succeeded",
    "failed": "failed",
    "disrupted": "was stopped",
    "deleted": "was deleted",
    "running": "is running",
    "scheduled": "has a node, but is not running",
}
_FINAL = ("succeeded", "failed", "disrupted", "deleted")


def explain_pod(inquiry: Inquiry, story: Story[Pod], pods: Pods, queued: Queued | None) -> Account:
    """`queued` is its Workload, if it has one."""
    span, state = pods.spans[0], _state_of(story, pods.spans[0])
    pod, label = story.asked(story.created_at), f"Pod {story.reference.label}"
    # Only a Pod that Kueue queues itself is there while its Workload waits.
    gated = bool(pod and any(each.name == _ADMISSION_GATE for each in pod.spec.scheduling_gates))
    of_pods = PodInquiry(inquiry, pods, alone=True)
    wait = current_wait(inquiry, queued) if queued and gated and state in ("gated", "pending") else None
    holdups = [wait] if wait else of_pods.holdups(wanted=state not in (*_FINAL, "unknown"), running=False)
    stops = of_pods.mishaps()
    spells = list(_pod_spells(inquiry, span))
    if queued:
        stops += _evictions_in_its_life(inquiry, queued, span)
    if queued and gated:
        gate_held = [
            each for each in queued.phases if each.started_at < (span.scheduled_at or span.ended_at or NEVER)
        ]
        holdups += earlier_waits(inquiry, queued._replace(phases=gate_held))
        admission = list(admission_spells(queued._replace(phases=gate_held), inquiry.at))
        spells = admission + [each for each in spells if each[1] != "unscheduled"]
    leading = stops if state in _FINAL else [each for each in holdups + stops if each.current]
    earlier = [each for each in stops + holdups if all(each is not lead for lead in leading)]
    if state == "unknown":
        inquiry.note_unknown("It is known only from Events, which leave much out.")
        stage, status = "unknown", f"What became of {label} is not on record."
    elif state in _STATUS:
        stuck = state == "scheduled" or any(each.causes[0].stage == "scheduling" for each in leading)
        stage = "ended" if state in _FINAL else "scheduling" if stuck else "running"
        quiet = "" if leading or earlier else "Nothing on record held it up or stopped it."
        ran = "ran, and " if state == "deleted" and span.running_at else ""
        status = sentences(f"{label} {ran}{_STATUS[state]}.", "" if state == "deleted" else quiet)
    else:
        stage, what = ("admission", "Kueue to admit it") if wait else ("scheduling", "a node")
        status = f"{label} has waited {between(span.created_at, inquiry.at)} for {what}."
    return Account(stage, state, status, leading, earlier, waited(spells))


def _state_of(story: Story[Pod], span: PodSpan) -> str:
    if not story.last("queued"):
        return "unknown"
    if finished := story.last("finished"):
        return finished.reason.lower()
    if span.ended_at:
        return "disrupted" if story.last("pod-disrupted") else "deleted"
    if span.running_at or span.scheduled_at:
        return "running" if span.running_at else "scheduled"
    said = story.last("pending", "unschedulable")
    return "pending" if not said else "gated" if said.type == "pending" else "unschedulable"


def _evictions_in_its_life(inquiry: Inquiry, queued: Queued, span: PodSpan) -> list[Finding]:
    """Kueue stops a Job's Pod by having it deleted, which leaves no reason on the Pod."""
    during = [each for each in queued.evictions if span.created_at <= each.at <= (span.ended_at or NEVER)]
    own = queued._replace(evictions=during[:1], preemption_count=0)
    workload = queued.story.reference
    lead = (
        ""
        if workload.owner and workload.owner.uid == span.uid
        else f"Its workload, {workload.label}, was evicted."
    )
    return [
        each._replace(headline=sentences(lead, each.headline))
        for each in explain_evictions(inquiry, own, "" if span.ended_at else "evicted")
    ]


def _pod_spells(inquiry: Inquiry, span: PodSpan) -> Iterator[tuple[str, str, float]]:
    end = span.ended_at or inquiry.at
    placed = span.scheduled_at or end
    refused = min(span.unschedulable_at or placed, placed)
    yield "scheduling", "unscheduled", (refused - span.created_at).total_seconds()
    yield "scheduling", "unschedulable", (placed - refused).total_seconds()
    yield "scheduling", "starting", ((span.running_at or end) - placed).total_seconds()


def explain_owner(inquiry: Inquiry, story: Story[Owner], pods: Pods) -> Account:
    reference, job = story.reference, story.asked(inquiry.at)
    ending = owner_ending(story.life)
    outcome = ending.outcome if ending and ending.at <= inquiry.at else None
    state = "deleted" if reference.deleted_at and not outcome else "finished" if outcome else ""
    suspended = bool(job and job.suspend)
    of_pods = PodInquiry(inquiry, pods)
    wanted = not state and not suspended
    creation = explain_creation(inquiry, pods, story.created_at, wanted=wanted)
    running = any(each.running_at for each in of_pods.live)
    holdups = ([creation] if creation else []) + of_pods.holdups(wanted=wanted, running=running)
    mishaps = of_pods.mishaps()
    leading = [_no_workload(inquiry, story, job, current=not state)]
    leading += mishaps if outcome == "failed" else [each for each in holdups + mishaps if each.current]
    earlier = [each for each in mishaps + holdups if all(each is not lead for lead in leading)]
    label = f"{reference.kind} {reference.label}"
    if state:
        stage, status = "ended", f"{label} {outcome or 'was deleted'}, with no Workload on record."
    elif suspended:
        stage, state, status = (
            "admission",
            "suspended",
            f"{label} is suspended, and has no Workload on record.",
        )
    else:
        stuck = not running or any(each.causes[0].stage == "scheduling" for each in leading)
        stage, state = "scheduling" if stuck else "running", "running" if running else "pending"
        status = f"{label} {'is running, but has' if running else 'has'} no Workload on record."
    spells = (
        ("scheduling", "unschedulable", (end - start).total_seconds())
        for start, end in of_pods.unschedulable()
    )
    return Account(stage, state, status, leading, earlier, waited(spells))


def _no_workload(inquiry: Inquiry, story: Story[Owner], job: Owner | None, *, current: bool) -> Finding:
    when = When("admission", current, inquiry.at, story.created_at)
    queue = job.metadata.kueue("queue-name") if job else ""
    owner = story.reference.owner
    complaints = [
        each.event
        for each in story.heard
        if each.event.type == "Warning"
        and ("kueue" in each.event.reporter or "Workload" in each.event.reason)
    ]
    if complaints:
        summary = sentences("Kueue could not create one.", quoted("It", complaints[-1].message))
        advice = "Correct what the message names, and submit the job again."
        return Finding.of(
            when.cause("workload-not-created", summary, [], advice, message=complaints[-1].message)
        )
    if owner and owner.kind != "CronJob":
        summary = (
            f"It belongs to {owner.kind} {owner.name}, and Kueue queues only the outermost job or its Pods."
        )
        advice = f"Ask about that one, with `kueue-history why {owner.kind.lower()}/{owner.name}`."
        return Finding.of(when.cause("part-of-job", summary, [], advice))
    if not queue:
        summary = (
            f"It {when.have} no {KUEUE}queue-name label, so Kueue {when.tense('does', 'did')} not queue it."
        )
        if job and job.suspend and current:
            summary += " Nothing will resume it."
        advice = f"To have Kueue queue it, submit it with the label {KUEUE}queue-name, naming a LocalQueue."
        return Finding.of(when.cause("no-queue-label", summary, [], advice))
    if not inquiry.records.watched("Workload", min(story.created_at + SECOND, inquiry.at)):
        inquiry.note_unknown("Workloads were not being watched when it was created, so it may have had one.")
    return Finding.of(
        when.cause(
            "workload-not-created",
            f"It names LocalQueue {queue}, but there is no sign that Kueue has taken it up.",
            [],
            f"Check that Kueue's controller is running, that its integrations include {story.reference.kind}"
            ", and that managedJobsNamespaceSelector covers the namespace. Its log has any error.",
        )
    )
