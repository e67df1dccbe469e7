"""The explanation of a job that has no Workload."""

from history.kubernetes.objects import KUEUE, Owner
from history.lifecycle.owners import owner_ending
from history.lifecycle.view import LifeView
from history.times import SECOND
from history.why.parts.diagnoses import Chapter, Diagnosis, When
from history.why.parts.phrases import Phrase
from history.why.parts.records import Inquiry, Pods
from history.why.pods.pods import PodInquiry
from history.why.pods.startup import explain_creation
from history.why.subjects.narrative import Narrative, by_cause, without


def explain_owner(inquiry: Inquiry, view: LifeView, pods: Pods) -> Narrative:
    reference, ending = view.reference, owner_ending(view.life)
    job: Owner | None = view.asked(inquiry.at)
    outcome = ending.outcome if ending and ending.at <= inquiry.at else None
    state = "deleted" if reference.deleted_at and not outcome else "finished" if outcome else ""
    suspended = bool(job and job.suspend)
    of_pods = PodInquiry(inquiry, pods)
    wanted = not state and not suspended
    creation = explain_creation(inquiry, pods, view.life.created_at, wanted=wanted)
    running = any(each.running_at for each in of_pods.live)
    holdups = ([creation] if creation else []) + of_pods.holdups(wanted=wanted, running=running)
    mishaps = of_pods.mishaps()
    leading = [Chapter.of(_no_workload(inquiry, view, job, current=not state))]
    leading += mishaps if outcome == "failed" else [each for each in holdups + mishaps if each.current]
    if state:
        stage, status = "ended", f" {outcome or 'was deleted'}, with no Workload on record"
    elif suspended:
        stage, state, status = "admission", "suspended", " is suspended, and has no Workload on record"
    else:
        stuck = not running or any(each.cause.stage == "scheduling" for each in leading)
        stage, state = "scheduling" if stuck else "running", "running" if running else "pending"
        status = f" {'is running, but has' if running else 'has'} no Workload on record"
    waited = by_cause(of_pods.waited_unschedulable())
    earlier = without(mishaps + holdups, leading)
    opening: Phrase = [f"{reference.kind} ", reference, status]
    return Narrative(stage, state, opening, leading, earlier, link=": ", waited=waited)


def _no_workload(inquiry: Inquiry, view: LifeView, job: Owner | None, *, current: bool) -> Diagnosis:
    when = When("admission", current, inquiry.at, view.life.created_at)
    queue, owner = job.metadata.kueue("queue-name") if job else "", view.reference.owner
    complaints = [
        each.event
        for each in view.events
        if each.event.type == "Warning"
        and ("kueue" in each.event.reporter or "Workload" in each.event.reason)
    ]
    if complaints:
        message = complaints[-1].message
        clause = f"Kueue could not create one{inquiry.quote(message, ', saying ')}"
        advice = "Correct what the message names, and submit the job again."
        return when.diagnose("workload-not-created", clause, advice, message=message)
    if owner and owner.kind != "CronJob":
        clause = (
            f"it belongs to {owner.kind} {owner.name}, and Kueue queues only the outermost job or its Pods"
        )
        advice = f"Ask about that one, with `kueue-history why {owner.kind.lower()}/{owner.name}`."
        return when.diagnose("part-of-job", clause, advice)
    if not queue:
        return when.diagnose(
            "no-queue-label",
            f"it {when.have} no {KUEUE}queue-name label, so Kueue {when.do} not queue it",
            f"To have Kueue queue it, submit it with the label {KUEUE}queue-name, naming a LocalQueue.",
            details=["nothing will resume it" * bool(job and job.suspend and current)],
        )
    if not inquiry.records.watched("Workload", min(view.life.created_at + SECOND, inquiry.at)):
        inquiry.note_unknown("Workloads were not being watched when it was created, so it may have had one.")
    return when.diagnose(
        "workload-not-created",
        f"it names LocalQueue {queue}, but there is no sign that Kueue has taken it up",
        f"Check that Kueue's controller is running, that its integrations include {view.reference.kind}, and "
        "that managedJobsNamespaceSelector covers the namespace. Its log has any error.",
    )
