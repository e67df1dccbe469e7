"""Puts a Workload's conditions, its Events and its owner's outcome together as one list of facts."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from operator import attrgetter

from history.journal.observations import identity
from history.journal.spans import Spans
from history.kubernetes.events import Event
from history.kubernetes.messages.pending import CAUSE_BY_REASON
from history.kubernetes.objects import Workload
from history.kubernetes.workloads import holds_quota, is_true
from history.lifecycle.facts import Ending, Fact, insert, never_decrease
from history.lifecycle.life import Life
from history.lifecycle.sightings import Sighting, without_logged_repeats
from history.lifecycle.workload.facts.conditions import ReaderState, read_conditions
from history.lifecycle.workload.facts.evictions import PairingReach, pair_evictions
from history.lifecycle.workload.facts.gaps import with_losses
from history.lifecycle.workload.facts.numbering import Numbering
from history.times import SECOND

ADMISSION_EVENTS = {"QuotaReserved": "quota-reserved", "Admitted": "admitted"}

# An Event and a condition that are this close tell of the same step.
SAME_STEP = timedelta(seconds=5)
_OUTCOMES = {
    "Succeeded": "succeeded",
    "Failed": "failed",
    "FailedToStart": "failed",
    "AdmissionChecksRejected": "failed",
    "WorkloadSliceReplaced": "replaced",
    "OwnerNotFound": "withdrawn",
}
# Kueue 0.6 has one reason for every ending.
_OLD_OUTCOMES = {"Job finished successfully": "succeeded", "Job failed": "failed"}


def is_pending_event(event: Event) -> bool:
    return event.type == "Warning" and event.reason in CAUSE_BY_REASON


def workload_facts(life: Life[Workload], owner_ending: Ending | None, spans: Spans) -> list[Fact]:
    return read_facts(life, owner_ending, spans, ReaderState(), Numbering())[0]


def read_facts(
    life: Life[Workload],
    owner_ending: Ending | None,
    spans: Spans,
    reading: ReaderState,
    numbering: Numbering,
    earlier: Sequence[Fact] = (),
) -> tuple[list[Fact], PairingReach]:
    """`reading` and `numbering` are updated in place. `earlier` is as for `read_conditions`."""
    facts = read_conditions(life, reading, earlier)
    admissions = [each for each in life.events if each.event.reason in ADMISSION_EVENTS]
    reach = pair_evictions(life, facts, admissions)
    if life.versions and not earlier:
        numbering.unwatched = not life.watched_from_birth
    numbering.name(identity(life.ref), facts)
    events = without_logged_repeats(life.events)
    if not earlier:
        for fact in _unwatched_admissions(life, events, facts):
            insert(facts, fact)
    if life.versions:
        facts = list(_with_missed_releases(facts))
    if owner_ending:
        _apply_owner_ending(facts, owner_ending)
    facts += _pending_facts(events)
    facts.sort(key=attrgetter("order"))
    if life.versions:
        # A whole-second Event can seem older than the Workload.
        facts.sort(key=lambda fact: fact.type != "queued")
        facts = list(_plausible(facts))
        never_decrease(facts)
        facts = list(with_losses(life, facts, spans))
    never_decrease(facts)
    return facts, reach


def _pending_facts(events: list[Sighting]) -> list[Fact]:
    # An Event that was joined late loses its first occurrence, which `changes_nothing` takes to be no news.
    return [
        Fact("pending", at, at, False, each.event.reason, message, count, hearsay=True)
        for each in events
        if is_pending_event(each.event)
        for at, count, message in each.occurrences()[each.joined_late :]
    ]


def _unwatched_admissions(life: Life[Workload], events: list[Sighting], facts: list[Fact]) -> list[Fact]:
    """Admissions that only Events tell of, from times when the Workload was not being watched."""
    versions = life.versions
    if life.watched_throughout:
        return []
    found = []
    for reason, type_ in ADMISSION_EVENTS.items():
        claims = [(at, each) for each in events if each.event.reason == reason for at in each.times]
        for known in (fact for fact in facts if fact.type == type_):
            nearest = min(claims, key=lambda claim: abs(claim[0] - known.order), default=None)
            if nearest and abs(nearest[0] - known.order) <= SAME_STEP:
                claims.remove(nearest)
        for at, sighting in claims:
            following = next((each for each in versions if each.observed_at >= at), None)
            if not versions or (following and (following is versions[0] or not following.watched)):
                found.append(Fact(type_, at, at, True, reason, sighting.event.message, hearsay=True))
    _put_reservations_first(found)
    return found


def _put_reservations_first(facts: list[Fact]) -> None:
    """Since 0.18 each Event is logged by a goroutine of its own, so those of one write can swap places."""
    reservations = [fact for fact in facts if fact.type == "quota-reserved"]
    for admission in (fact for fact in facts if fact.type == "admitted"):
        nearest = min(reservations, key=lambda fact: abs(fact.at - admission.at), default=None)
        if nearest and admission.at < nearest.at < admission.at + SECOND:
            nearest.at = nearest.order = admission.at


def _with_missed_releases(facts: list[Fact]) -> Iterator[Fact]:
    ends = set(_ends_of_unreleased(facts))
    for fact in facts:
        if fact in ends:
            release = Fact("released", fact.at, fact.order, inferred=True)
            yield from (fact, release) if fact.type == "evicted" else (release, fact)
        else:
            yield fact


def _ends_of_unreleased(facts: list[Fact]) -> Iterator[Fact]:
    """For each reservation whose release was missed: its eviction if that is known, else what followed it."""
    reservation: Fact | None = None
    eviction: Fact | None = None
    for fact in facts:
        if fact.type == "quota-reserved":
            if reservation:
                yield eviction or fact
            reservation, eviction = fact, None
        elif fact.type == "released":
            reservation = None
        elif fact.type == "restored" and fact.workload:
            reservation, eviction = fact if holds_quota(fact.workload) else None, None
        elif fact.type == "evicted":
            eviction = eviction or fact
        # No condition will end a reservation that only an Event told of.
        elif reservation and reservation.hearsay and fact.type in ("requeued", "pending"):
            yield eviction or fact
            reservation = None
    if reservation and reservation.hearsay:
        yield eviction or facts[-1]


def _apply_owner_ending(facts: list[Fact], ending: Ending) -> None:
    """A Job deleted as soon as it ends can leave Kueue no time to say how. The owner's outcome wins."""
    reason = ending.outcome.capitalize()
    message = f"Its owner {ending.outcome}, and was deleted before Kueue recorded that"
    finished = next((fact for fact in facts if fact.type == "finished" and not fact.undone_at), None)
    if finished:
        if finished.reason in ("OwnerNotFound", "JobFinished") and ending.at <= finished.order + SAME_STEP:
            if finished.reason == "OwnerNotFound":
                finished.message = message
            finished.reason = reason
    elif facts and facts[-1].type == "deleted" and ending.at <= facts[-1].order:
        at = max(ending.at, facts[-2].at)
        facts.insert(-1, Fact("finished", at, max(at, facts[-2].order), True, reason, message))


def _plausible(facts: list[Fact]) -> Iterator[Fact]:
    """Drops Events that trail the step that outdated them, and a requeue whose eviction cannot be placed."""
    reserved = admitted = ended = evicted = False
    for fact in facts:
        if fact.hearsay and (ended or (reserved and fact.type != "admitted")):
            continue
        if fact.hearsay and fact.type == "admitted" and (admitted or not reserved):
            continue
        if fact.type == "requeued" and not evicted and fact.inferred:
            continue
        if fact.type in ("quota-reserved", "released"):
            reserved, admitted = fact.type == "quota-reserved", False
        elif fact.type == "restored" and fact.workload:
            reserved, admitted = holds_quota(fact.workload), is_true(fact.workload, "Admitted")
            ended = is_true(fact.workload, "Finished")
        admitted |= fact.type == "admitted"
        evicted |= fact.type in ("evicted", "deactivated")
        ended |= fact.type in ("finished", "deleted")
        yield fact


def outcome_of(end: Fact) -> str:
    """`end` is the Workload's `finished` fact, or else its `deleted`."""
    if end.type == "deleted":
        # It went while nobody watched, and may well have finished first.
        return "unknown" if end.not_before else "withdrawn"
    if end.reason == "JobFinished":
        return _OLD_OUTCOMES.get(end.message, "finished")
    return _OUTCOMES.get(end.reason, "finished")
