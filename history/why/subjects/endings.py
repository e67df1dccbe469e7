"""How a Workload ended, and what became of its quota on the way."""

from collections.abc import Sequence

from history.kubernetes.objects import Owner, by_type
from history.kubernetes.quantities import format_quantity
from history.lifecycle.facts import Fact
from history.lifecycle.view import LifeView
from history.lifecycle.workload.facts.reading import outcome_of
from history.lifecycle.workload.rows import Charge
from history.times import NEVER
from history.why.parts.amounts import amount, is_gpu
from history.why.parts.diagnoses import Chapter, When
from history.why.parts.phrases import IT, Name, Phrase
from history.why.parts.records import Inquiry, Queued

_ENDINGS = {
    "succeeded": " succeeded",
    "failed": " failed",
    "replaced": " was replaced by a larger slice of the same job",
    "finished": " finished",
    "unknown": " went while nothing was watching, so whether it had finished is not known",
}
# A job gives these only because its Pods have failed, which tells more.
_BY_ITS_PODS = ("", "BackoffLimitExceeded", "PodFailurePolicy", "FailedIndexes", "MaxFailedIndexesExceeded")


def how_it_ended(end: Fact) -> Phrase:
    outcome = outcome_of(end)
    if end.reason == "OutOfSync":
        return " was ended by Kueue"
    by: Phrase = [" by ", Name(end.actor)] if end.actor else ""
    if outcome == "unknown" and by:
        return [" was deleted", by, " while nothing was watching, so whether it had finished is not known"]
    return _ENDINGS.get(outcome) or [" was deleted", by]


def why_it_failed(
    inquiry: Inquiry, end: Fact, owner: LifeView | None, mishaps: list[Chapter]
) -> list[Chapter]:
    """`mishaps` are those of its Pods in the last attempt."""
    when = When("running", False, end.at)
    if end.reason == "OutOfSync":
        clause = "it did not match its job (OutOfSync), which therefore did not run to completion"
        advice = (
            "Make the prebuilt Workload's pod sets agree with the job's Pod templates, and create both again."
        )
        return [Chapter.of(when.diagnose("out-of-sync", clause, advice, message=end.message or None))]
    if outcome_of(end) != "failed":
        return []
    reason, message = _in_its_jobs_words(owner)
    if mishaps and reason in _BY_ITS_PODS:
        mishaps[0].sequel = [" after ", mishaps[0].clause]
        return mishaps
    said = inquiry.quote(message or end.message, ": " if reason else "")
    clause = f"its job said {reason}{said}" if reason or said else "its job gave no reason"
    advice = "Read the job's status and its Pods' logs."
    if reason == "DeadlineExceeded":
        advice = "If it needs longer, raise the job's activeDeadlineSeconds."
    diagnosis = when.diagnose("job-failed", clause, advice, message=message or end.message or None)
    return [Chapter.of(diagnosis, sequel=[", and ", clause])]


def _in_its_jobs_words(owner: LifeView | None) -> tuple[str, str]:
    """Kueue may copy no more than "Job failed" to the Workload."""
    job: Owner | None = owner.seen(owner.until) if owner else None
    if not isinstance(job, Owner):
        return "", ""
    conditions = by_type([each for each in job.conditions if each.holds])
    failed = conditions.get("Failed") or conditions.get("FailureTarget")
    return (failed.reason, failed.message) if failed else ("", job.message)


def given_back(queued: Queued) -> Phrase:
    if not queued.attempts or not any(each.state.status.reclaimable_pods for each in queued.view.versions):
        return ""
    return quota_shrunk(
        [each for each in queued.charges if each.started_at >= queued.attempts[-1].reserved_at]
    )


def quota_shrunk(charges: Sequence[Charge]) -> Phrase:
    """`charges` are those of one attempt, oldest first. A resource is counted over all its flavors."""
    for resource in sorted({each.resource for each in charges}, key=lambda each: (not is_gpu(each), each)):
        own = [each for each in charges if each.resource == resource]
        first, last = (
            sum(each.amount for each in own if each.started_at <= at < (each.ended_at or NEVER))
            for at in (own[0].started_at, own[-1].started_at)
        )
        if 0 < last < first:
            less = f"from {amount(resource, first)} down to {format_quantity(resource, last)}"
            return [IT, f" gave quota back as its Pods finished, {less}"]
    return ""


def partial_admission(queued: Queued) -> list[Chapter]:
    reserved = queued.view.last("quota-reserved")
    workload = reserved.workload if reserved else None
    if not reserved or not workload or not workload.status.admission:
        return []
    wanted = {each.name: each.count for each in workload.spec.pod_sets if each.min_count}
    for each in workload.status.admission.pod_set_assignments:
        if each.count is not None and each.count < wanted.get(each.name, 0):
            clause = f"Kueue admitted {each.count} of its {wanted[each.name]} Pods, as many as fitted"
            diagnosis = When("admission", False, reserved.at).diagnose(
                "partial-admission",
                clause,
                "To wait for all of them, remove the annotation kueue.x-k8s.io/job-min-parallelism.",
                evidence=[f"Pod set {each.name} allows partial admission."],
            )
            return [Chapter.of(diagnosis, sequel=[", but ", clause])]
    return []
