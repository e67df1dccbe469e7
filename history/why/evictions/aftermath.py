"""What a preemption interrupted, whom else it displaced, and what became of the preemptor."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from history.contract.decisions.evictions import Eviction
from history.contract.decisions.why import Interruption
from history.contract.wire import Reference
from history.lifecycle.gaps import LOST
from history.lifecycle.view import LifeView
from history.lifecycle.workload.rows import Attempt
from history.times import EPOCH, NEVER, SECOND, format_duration
from history.why.parts.amounts import is_gpu
from history.why.parts.phrases import Phrase, as_text, parties
from history.why.parts.records import EvictionLink, Inquiry, PodSpan, Queued
from history.words import counted

_MOST_VICTIMS = 10
_OUTCOMES = {
    "waiting": "is still waiting",
    "admitted": "was admitted, and is not running yet",
    "running": "started, and is running",
    "preempted": "was itself preempted",
    "evicted": "was itself evicted",
    "succeeded": "succeeded",
    "failed": "failed",
    "withdrawn": "was deleted",
    "deleted": "was deleted",
    "unknown": "went out of sight in a gap of the record",
}


class Fate(NamedTuple):
    outcome: str | None
    ran: bool = False
    preempted_by: str | None = None


def interruption_of(queued: Queued, eviction: Eviction, *, pods_known: bool) -> Interruption:
    number = eviction.attempt or 0
    if not 0 < number <= len(queued.attempts) or eviction.not_before:
        return Interruption(eviction_id=eviction.id)
    attempt = queued.attempts[number - 1]

    def overlap(start: datetime, end: datetime | None) -> float:
        return max(0.0, (min(end or NEVER, eviction.at) - max(start, attempt.reserved_at)).total_seconds())

    edges = attempt.reserved_at, eviction.at
    first, last = (bisect_left(queued.phases, edge, key=lambda each: each.started_at) for edge in edges)
    ran = sum(
        overlap(each.started_at, each.ended_at)
        for each in queued.phases[first:last]
        if each.state == "running"
    )
    if not ran and attempt.admitted_at and not pods_known:
        return Interruption(eviction_id=eviction.id)
    held: dict[str, float] = defaultdict(float)
    first, last = (bisect_left(queued.charges, edge, key=lambda each: each.started_at) for edge in edges)
    for charge in queued.charges[first:last]:
        if charge.running_from and (seconds := overlap(charge.running_from, charge.running_to)):
            held[charge.resource] += round(charge.amount * seconds, 3)
    return Interruption(eviction_id=eviction.id, run_seconds=round(ran, 3), resource_seconds=dict(held))


def work_lost(interruption: Interruption) -> str:
    if not interruption.run_seconds or interruption.run_seconds < 0.05:
        return ""
    held = interruption.resource_seconds
    gpu, cpu = sum(value for name, value in held.items() if is_gpu(name)), held.get("cpu", 0.0)
    cost = ""
    if gpu >= 1:
        cost = f" ({gpu / 3600:,.1f} GPU-hours)" if gpu >= 3600 else f" ({counted(round(gpu), 'GPU-second')})"
    elif cpu >= 3600:
        cost = f" ({cpu / 3600:,.1f} CPU-hours)"
    return f"that interrupted {format_duration(interruption.run_seconds)} of running{cost}"


def attempt_after(attempts: Sequence[Attempt], preempted_at: datetime) -> Attempt | None:
    """The reservation that the preemption made room for. A victim's timestamp has whole seconds."""
    return next((each for each in attempts if each.reserved_at >= preempted_at.replace(microsecond=0)), None)


def fellow_victims(
    preemption: Eviction, attempts: Sequence[Attempt], caused: Sequence[EvictionLink]
) -> list[str]:
    """Those that the preemptor evicted for the same reservation."""
    attempt = attempt_after(attempts, preemption.at)
    since = max(
        (each.reserved_at for each in attempts if not attempt or each.number < attempt.number), default=EPOCH
    )
    until = attempt.reserved_at + SECOND if attempt else NEVER
    victims = (each.victim for each in caused if since < each.at <= until)
    return [uid for uid in dict.fromkeys(victims) if uid != preemption.victim.uid]


def fate_of_workload(attempt: Attempt | None, suffered: Sequence[EvictionLink], outcome: str | None) -> Fate:
    if attempt is None:
        return Fate(outcome or "waiting")
    ran = attempt.running_at is not None
    if eviction := next((each for each in suffered if each.attempt == attempt.number), None):
        return Fate("preempted" if eviction.preemption else "evicted", ran, eviction.preemptor)
    return Fate(outcome or ("running" if ran else "admitted" if attempt.admitted_at else "waiting"), ran)


def fate_of_pod(span: PodSpan) -> Fate:
    ran = span.running_at is not None
    ending = "evicted" if span.ending == "disrupted" else span.ending
    return Fate(ending or ("running" if ran else "waiting"), ran)


def add_aftermath(inquiry: Inquiry, eviction: Eviction, interruption: Interruption) -> list[str]:
    """Completes the interruption, and returns the evidence. Of a hidden preemptor there is none."""
    preemptor = interruption.preemptor = eviction.preemptor
    if preemptor and not preemptor.name and preemptor.resolution != "hidden":
        inquiry.note_unknown("A preemptor is not on record, so its name is not known.")
    if not preemptor or not (uid := preemptor.uid):
        return []
    records = inquiry.records
    attempts = records.attempts([uid]).get(uid, [])
    others = fellow_victims(eviction, attempts, records.caused_by(uid))
    fate = Fate(None)
    if preemptor.resolution == "resolved" and preemptor.kind == "Workload":
        attempt = attempt_after(attempts, eviction.at)
        outcome = records.outcome(uid)
        if not outcome and any(map(_is_out_of_sight, records.views([uid]))):
            outcome = "unknown"
        fate = fate_of_workload(attempt, records.suffered_by([uid]), outcome)
    elif preemptor.resolution == "resolved" and preemptor.kind == "Pod":
        fate = next(map(fate_of_pod, records.pod_spans([uid])), fate)
    known = records.references([*others[:_MOST_VICTIMS], *filter(None, [fate.preempted_by])])
    interruption.preemptor_outcome, interruption.other_victim_count = fate.outcome, len(others)
    interruption.other_victims = [known[each] for each in others[:_MOST_VICTIMS] if each in known]
    return [as_text(_told(preemptor, fate, known.get(fate.preempted_by or "")))] if fate.outcome else []


def _is_out_of_sight(view: LifeView) -> bool:
    return bool(view.facts) and view.facts[-1].type == LOST


def others_displaced(interruption: Interruption) -> Phrase:
    others = interruption.other_victims
    return (
        ["the same preemption displaced ", parties(others, interruption.other_victim_count)] if others else ""
    )


def _told(preemptor: Reference, fate: Fate, by: Reference | None) -> Phrase:
    ran = "ran, and " * (fate.ran and fate.outcome != "running")
    never_ran = ", with no Pod on record as running" * (
        not fate.ran and fate.outcome in ("withdrawn", "deleted")
    )
    outcome = _OUTCOMES.get(fate.outcome or "", "finished")
    return ["afterwards ", preemptor, f" {ran}{outcome}", [" by ", by] if by else "", never_ran]
