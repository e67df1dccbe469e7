"""A Workload's waits for admission: the one that goes on, and those that are over."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from history.contract.why import Cause
from history.kubernetes.specs import Quota, Spec, quotas_of
from history.lifecycle.workload.rows import Phase
from history.times import SECOND, format_duration
from history.why.admission import explain_wait
from history.why.findings import Finding, Inquiry, When
from history.why.records import Queued
from history.why.words import amount, between, led_by, sentences

WAITING = ("pending", "quota-reserved")

_MOST_WAITS = 3
# Kueue can take a moment to get round to a Workload.
_WORTH_A_WORD = timedelta(seconds=5)


def current_wait(inquiry: Inquiry, queued: Queued) -> Finding | None:
    phase = queued.phases[-1] if queued.phases else None
    if not phase or phase.ended_at or phase.state not in WAITING:
        return None
    return explain_wait(inquiry, queued, phase, When("admission", True, inquiry.at, phase.started_at))


def earlier_waits(inquiry: Inquiry, queued: Queued) -> list[Finding]:
    """For each of the causes that took longest, its longest spell, as of the middle of that."""
    spells = [
        (each.ended_at - each.started_at, each)
        for each in queued.phases
        if each.ended_at and each.state in WAITING and each.ended_at - each.started_at >= SECOND
    ]
    spells.sort(key=lambda each: each[0], reverse=True)
    longest: dict[str, tuple[timedelta, Phase]] = {}
    for length, phase in spells:
        longest.setdefault(phase.cause, (length, phase))
    findings = []
    for length, phase in list(longest.values())[:_MOST_WAITS]:
        start, end = phase.started_at, phase.started_at + length
        finding = explain_wait(
            inquiry, queued, phase, When("admission", False, start + length / 2, start, end)
        )
        if finding.causes[0].kind != "unevaluated" or length >= _WORTH_A_WORD:
            findings.append(finding._replace(headline=_told_afterwards(inquiry, queued, finding, phase, end)))
    return findings


def _told_afterwards(inquiry: Inquiry, queued: Queued, wait: Finding, spell: Phase, end: datetime) -> str:
    cause, start = wait.causes[0], spell.started_at
    if cause.kind == "backoff":
        # It only follows from an eviction, which says more.
        return ""
    if cause.kind == "preemption":
        return wait.headline.replace("It was waiting", f"It waited {between(start, end)}", 1)
    again = any(each.admitted_at and each.admitted_at <= start for each in queued.attempts)
    purpose = "to be admitted again" if again else "for admission"
    # The whole is what a timeline and the reports call its wait.
    lengths = [(each.cause, _seconds(each, inquiry.at)) for each in _wait_around(queued, spell)]
    whole = sum(seconds for _, seconds in lengths)
    part = sum(seconds for kind, seconds in lengths if kind in (spell.cause, cause.kind))
    # Quota changes hands a moment after a wait begins, and a moment before it ends.
    margin = (end - start) / 4
    holders = [each.workload.uid for each in cause.holders if each.workload.uid]
    steady = not holders or inquiry.records.held_throughout(holders, start + margin, end - margin)
    if whole - part < max(1, whole / 10):
        reason = wait.headline if steady else led_by("Halfway through,", wait.headline)
        told = f"It waited {format_duration(whole)} {purpose}. {reason}"
    else:
        share = f"{format_duration(part)} of its {format_duration(whole)} wait {purpose}"
        if steady:
            told = led_by(f"For {share},", wait.headline)
        else:
            told = f"One cause took {share}. {led_by('Halfway through that,', wait.headline)}"
    return sentences(told, _quota_raised(inquiry, cause, end))


def _seconds(phase: Phase, at: datetime) -> float:
    return ((phase.ended_at or at) - phase.started_at).total_seconds()


def _wait_around(queued: Queued, spell: Phase) -> list[Phase]:
    """The unbroken run of waiting that a spell is part of. An eviction begins a new one."""
    evicted = [each.at for each in queued.evictions]
    run: list[Phase] = []
    for phase in queued.phases:
        anew = bool(run) and any(run[-1].started_at < at <= phase.started_at for at in evicted)
        if phase.state not in WAITING or anew:
            if spell in run:
                break
            run = []
        if phase.state in WAITING:
            run.append(phase)
    return run


def _quota_raised(inquiry: Inquiry, cause: Cause, end: datetime) -> str:
    """What ended a wait that waiting could not have ended."""
    if cause.kind != "exceeds-quota" or not cause.quota or not cause.resource:
        return ""
    slot = cause.flavor or "", cause.resource

    def nominal(spec: Spec) -> float:
        return quotas_of(spec).get(slot, Quota()).nominal

    moment = min(end + SECOND, inquiry.at)
    queue = inquiry.records.last_edit("ClusterQueue", cause.quota.cluster_queue, moment, nominal)
    if not queue or queue.inferred or nominal(queue.spec) <= cause.quota.nominal:
        return ""
    who = queue.actor or "someone"
    return f"Then {who} raised the queue's quota to {amount(cause.resource, nominal(queue.spec))}."


def admission_spells(queued: Queued, at: datetime) -> Iterator[tuple[str, str, float]]:
    for each in queued.phases:
        if each.state in WAITING:
            yield "admission", each.cause, _seconds(each, at)
