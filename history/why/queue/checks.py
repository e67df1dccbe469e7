"""What stands between a reservation and admission: admission checks, and the second pass."""

from history.kubernetes import multikueue
from history.kubernetes.messages.eviction import original
from history.kubernetes.messages.pending import StatedObstacle, parse_obstacles
from history.kubernetes.objects import CheckState, Workload, by_type
from history.kubernetes.specs import text
from history.lifecycle.view import LifeView
from history.times import EPOCH, SECOND
from history.why.parts.amounts import amount, resource_name
from history.why.parts.diagnoses import Diagnosis, When
from history.why.parts.phrases import Phrase, as_text
from history.why.parts.records import Inquiry
from history.words import listed, times

# Kueue puts this in place of the check's own message at an eviction.
_RESET = "Reset to Pending after eviction"


def explain_reservation(inquiry: Inquiry, view: LifeView, when: When) -> Diagnosis:
    if failed := failed_checks(inquiry, view, when):
        return failed
    state: Workload | None = view.seen(when.at)
    checks = state.status.admission_checks if state else []
    waiting = [each for each in checks if each.state != "Ready"]
    if not waiting and (second := _second_pass(inquiry, view, when, state)):
        return second
    if len(waiting) == 1 and _is_multikueue(inquiry, when, waiting[0].name):
        clause = (
            f"no MultiKueue worker cluster {when.have} admitted it, so admission check {waiting[0].name} "
            f"{when.have} not passed"
        )
        advice = "Each worker has a copy of the same name: ask why there, or record the workers here too."
        return when.diagnose("admission-check", clause, advice, evidence=_states(inquiry, when, checks))
    names = listed([each.name for each in waiting])
    which = f"admission check {names} {when.have}" if waiting else f"an admission check {when.have}"
    if len(waiting) > 1:
        which = f"admission checks {names} {when.tense('have', 'had')}"
    messages = [each.message for each in waiting if not each.message.startswith(_RESET)]
    return when.diagnose(
        "admission-check",
        f"{which} not passed",
        _up_to_its_controller(inquiry, when, waiting),
        details=[inquiry.quote("".join(messages[:1]), f"the check {when.tense('says', 'said')} ")],
        evidence=[f"It {when.have} its quota.", *_states(inquiry, when, checks)],
    )


def failed_checks(inquiry: Inquiry, view: LifeView, when: When) -> Diagnosis | None:
    """A rejection is final, so it outweighs any Retry."""
    state: Workload | None = view.seen(when.at)
    checks = state.status.admission_checks if state else []
    failed = [each for verdict in ("Rejected", "Retry") for each in checks if each.state == verdict]
    if not failed:
        return None
    check, evidence = failed[0], _states(inquiry, when, checks)
    said = inquiry.quote(check.message, ", saying ")
    if check.state == "Rejected":
        advice = "Kueue will not try again. Fix what the check's message names, and submit the job anew."
        kind, clause = "admission-check-rejected", f"admission check {check.name} rejected it{said}"
    else:
        advice = _up_to_its_controller(inquiry, when, failed)
        kind, clause = "admission-check", f"admission check {check.name} {when.be} still at Retry{said}"
    return when.diagnose(kind, clause, advice, evidence=evidence, message=check.message or None)


def _states(inquiry: Inquiry, when: When, checks: list[CheckState]) -> list[str]:
    return [
        as_text([f"check {each.name} {when.be} {each.state}", inquiry.quote(each.message, ": ")])
        for each in checks
    ]


def _is_multikueue(inquiry: Inquiry, when: When, name: str) -> bool:
    """Whoever may see the Workload can tell this from its status, so it needs no right."""
    check = inquiry.records.revision("AdmissionCheck", name, when.at)
    return check is not None and text(check.spec, "controllerName") == multikueue.CONTROLLER


def _up_to_its_controller(inquiry: Inquiry, when: When, checks: list[CheckState]) -> str:
    check = inquiry.revision("AdmissionCheck", checks[0].name, when.at) if checks else None
    name = text(check.spec, "controllerName") if check else ""
    return f"That is up to the check's controller{f', {name}' * bool(name)}: read its log if this lasts."


def _second_pass(inquiry: Inquiry, view: LifeView, when: When, state: Workload | None) -> Diagnosis | None:
    """With its checks Ready, Kueue has yet to place it in the topology."""
    reserved_at = max(
        (each.at for each in view.facts if each.type == "quota-reserved" and each.at <= when.at),
        default=EPOCH,
    )
    failures = [
        each
        for each in view.cut(when.at).sightings("SecondPassFailed")
        if each.times[-1] >= reserved_at - SECOND
    ]
    admitted = by_type(state.status.conditions).get("Admitted") if state else None
    if failures:
        message = original(failures[-1].event.message)
        lacks = [_lack(each) for each in parse_obstacles(message) if each.resource and each.flavor]
        return when.diagnose(
            "second-pass",
            [
                "Kueue's second pass, which places it in the topology, "
                f"{when.tense('keeps', 'kept')} failing",
                [": ", lacks[0]] if lacks else inquiry.quote(message, ", saying "),
            ],
            "Kueue retries by itself, and keeps its quota meanwhile. If this lasts, tell an administrator.",
            details=[f"its admission checks {when.tense('have', 'had')} passed"],
            evidence=[f"The pass failed {times(sum(each.event.count for each in failures))}."],
            message=message,
        )
    if admitted and admitted.reason == "PendingDelayedTopologyRequests":
        clause = f"Kueue {when.have} yet to place it in the topology, though it {when.have} its quota"
        return when.diagnose("topology", clause, "Check that the provisioned nodes have joined.")
    return None


def _lack(told: StatedObstacle) -> Phrase:
    what = amount(told.resource, told.short) if told.short else resource_name(told.resource)
    return f"Kueue finds the quota of flavor {told.flavor} short of {what}"
