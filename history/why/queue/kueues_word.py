"""A wait in Kueue's own words, for when the model has no answer, or another one."""

from history.kubernetes.messages.pending import StatedObstacle
from history.kubernetes.quantities import format_quantity
from history.why.parts.amounts import amount, resource_name
from history.why.parts.diagnoses import Diagnosis
from history.why.queue.hearing import Hearing

# What Kueue's message means, and what to do.
_PLAIN = {
    "pods-ready": (
        "Kueue {be} admitting nothing until an earlier workload's Pods become ready",
        "Find the admitted workload whose Pods are stuck, with `kueue-history ls --state admitted`.",
    ),
    "gated": ("a gate {be} keeping it from Kueue's scheduler", "Whatever set the gate must remove it."),
    "misconfigured": ("Kueue {be} refusing it as it stands", "Waiting will not help: correct what it names."),
    "admission-check": ("an admission check had failed", "Read the log of the check's controller."),
    "other": ("Kueue {be} holding it", "Search Kueue's log for the Workload's name."),
}
_VAGUE = {
    "quota": "it {be} short of quota, by how much Kueue did not say",
    "exceeds-quota": "it {be} too large for its queue's quota, by how much Kueue did not say",
    "no-flavor": "no flavor of its queue {be} suited to it",
    "topology": "there {be} no room for it in the topology",
}
_NEAREST_FIRST = ("quota", "topology", "exceeds-quota", "no-flavor")
_CHECK_KUEUE = "If this lasts, check that Kueue's controller is running, and read its log."
_COMPARE = "Compare its request with its queue's quota and flavors."


def plainly(hearing: Hearing) -> Diagnosis:
    kind = hearing.told_cause or "other"
    clause, advice = _PLAIN[kind]
    said = hearing.inquiry.quote(hearing.message, ", saying ")
    return hearing.when.diagnose(kind, [clause.format(be=hearing.when.be), said], advice)


def lacks(hearing: Hearing) -> list[Diagnosis]:
    """What decides comes first."""
    when, kind = hearing.when, hearing.told_cause
    told = sorted(hearing.told, key=lambda each: (each.cause != kind, _NEAREST_FIRST.index(each.cause)))
    found = [as_told(hearing, each) for each in told]
    if not found and kind in _VAGUE:
        found = [when.diagnose(kind, _VAGUE[kind].format(be=when.be), _COMPARE)]
    if found:
        _own_up(hearing)
    return found


def as_told(hearing: Hearing, told: StatedObstacle) -> Diagnosis:
    resource, short, queue = told.resource, told.short, hearing.queue_name
    where = f"flavor {told.flavor} of " + (f"ClusterQueue {queue}" if queue else "its ClusterQueue")
    if told.cause == "quota":
        lack = f"{amount(resource, short)} short" if short else f"short of {resource_name(resource)}"
        clause = f"Kueue found it {lack} in {where}"
    elif told.cause == "exceeds-quota":
        clause = f"Kueue found that it asks for more {resource_name(resource)} than {where} can ever give"
        if told.request is not None and told.capacity is not None:
            short = told.request - told.capacity
            asked, most = format_quantity(resource, told.request), format_quantity(resource, told.capacity)
            clause += f": {asked} against {most}"
    else:
        what = "no room for it in the topology" if told.cause == "topology" else "no flavor that suits it"
        if told.cause == "no-flavor" and told.flavor:
            what = f"that flavor {told.flavor} does not suit it"
        clause = f"Kueue found {what}{hearing.inquiry.quote(told.text, ', saying ')}"
    return hearing.when.diagnose(
        told.cause,
        clause,
        _COMPARE,
        resource=resource or None,
        flavor=told.flavor or None,
        requested=told.request,
        short=short,
    )


def _own_up(hearing: Hearing) -> None:
    assessment, inquiry = hearing.assessment, hearing.inquiry
    if "Workload" in assessment.unrecorded:
        inquiry.note_unknown("Not every Workload was being watched then, so who held the quota is not known.")
    elif assessment.queue is None:
        inquiry.note_unknown("Its queue is not on record for that time, so who held the quota is not known.")
    elif assessment.unrecorded:
        kinds = " and ".join(assessment.unrecorded)
        inquiry.note_unknown(f"Not every {kinds} is on record for that time, so Kueue's word is not checked.")


def outdated(hearing: Hearing) -> Diagnosis:
    """What Kueue found lacking has come free since."""
    when = hearing.when
    how = " by preempting" * (hearing.assessment.outcome == "preempts")
    return when.diagnose(
        "unevaluated",
        f"Kueue {when.have} yet to try it again, though there {when.tense('is now', 'was')} room for it{how}",
        _CHECK_KUEUE,
        details=[["at its last try, ", as_told(hearing, hearing.told[0]).clause]],
    )


def silence(hearing: Hearing) -> Diagnosis:
    when, assessment = hearing.when, hearing.assessment
    if "Workload" in assessment.unrecorded:
        advice = "Kueue's log of that time may tell the reason: `kueue-history import` reads it."
        return when.diagnose("unevaluated", "the reason is not on record", advice)
    fits = assessment.outcome in ("fits", "preempts") and hearing.sees_queues
    return when.diagnose(
        "unevaluated",
        [f"Kueue {when.have} given no reason", ", though the record shows room for it" * fits],
        _CHECK_KUEUE,
    )
