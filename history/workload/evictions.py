"""Pairs Events and log lines with a Workload's evictions. Only those left over add evictions."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from hashlib import sha256
from typing import NamedTuple

from history.dossier import Dossier, Sighting
from history.facts import Evicted, Fact, insert
from history.messages.eviction import (
    PREEMPTED,
    UNKNOWN_REASON,
    original,
    parse_preemption,
    parse_victim,
    reason_family,
)
from history.objects import Ref, Workload
from history.observations import Event
from history.times import SECOND

EVICTED_DUE_TO = "EvictedDueTo"

# Kueue stamps the condition before its write and the Event after it, and a write can wait its turn.
_PAIRING_SLACK = timedelta(seconds=60)
_MOST_REPEATS = 1000
_DETAILS = (
    "preemption_reason",
    "preemptor_uid",
    "preemptor_job_uid",
    "preemptor_namespace",
    "preemptor_name",
    "preemptor_path",
    "victim_path",
    "preemptor_priority",
    "cluster_queue",
)


class _Eviction(NamedTuple):
    fact: Fact
    details: Evicted


def tells_of_eviction(event: Event) -> bool:
    return event.reason == PREEMPTED or event.reason.startswith(EVICTED_DUE_TO)


def eviction_id(victim: str, *distinction: object) -> str:
    """Holds no time, so it stays the same when better evidence moves an inferred eviction."""
    return sha256(repr((victim, *distinction)).encode()).hexdigest()[:20]


def pair_evictions(dossier: Dossier[Workload], facts: list[Fact], victim: str) -> None:
    """Completes the `evicted` facts in place, and inserts those that only Events or logs tell of."""
    known = [_Eviction(fact, fact.eviction) for fact in facts if fact.eviction]
    for fact, details in known:
        _read_message(fact, details)
    channels: dict[tuple[bool, bool, bool, bool], list[_Eviction]] = defaultdict(list)
    # Kueue reports one eviction once on each channel. The best informed come first.
    for sighting in dossier.events:
        event = sighting.event
        if tells_of_eviction(event):
            channels[False, sighting.logged, event.related is None, event.reason != PREEMPTED] += _claims(
                sighting
            )
    for sighting in dossier.mentions:
        channels[True, sighting.logged, False, False] += _preemptor_claims(sighting)
    for _, claims in sorted(channels.items()):
        for left_over in _pair(claims, known, facts):
            insert(facts, left_over.fact)
            known.append(left_over)
    seen: Counter[tuple[str, str | None]] = Counter()
    for fact in facts:
        if fact.eviction:
            key = reason_family(fact.reason), fact.eviction.preemptor_uid
            seen[key] += 1
            fact.eviction.id = eviction_id(victim, *key, seen[key])
            fact.eviction.preemption = fact.reason == PREEMPTED


def _read_message(fact: Fact, details: Evicted) -> None:
    if parsed := parse_preemption(fact.message):
        details.preemption_reason = details.preemption_reason or parsed.reason
        details.preemptor_uid, details.preemptor_job_uid = parsed.preemptor_uid, parsed.job_uid
        details.preemptor_path, details.victim_path = parsed.preemptor_path, parsed.victim_path
        if parsed.preemptor_priority is not None:
            details.preemptor_priority, details.victim_priority = (
                parsed.preemptor_priority,
                parsed.victim_priority,
            )
        if parsed.victim_path:
            details.cluster_queue = parsed.victim_path.rpartition("/")[2]


def _claim(at: datetime, reason: str, message: str, not_before: datetime | None = None) -> _Eviction:
    details = Evicted(not_before=not_before)
    fact = Fact("evicted", at, at, not_before is not None, reason, message, eviction=details)
    _read_message(fact, details)
    return _Eviction(fact, details)


def _occurrences(sighting: Sighting) -> Iterator[tuple[datetime, datetime | None]]:
    """Each occurrence's time, or for those that were only counted, the latest and earliest it can be."""
    for at in sighting.times:
        yield at, None
    for _ in range(min(sighting.event.count - len(sighting.times), _MOST_REPEATS)):
        yield sighting.times[-1], sighting.at


def _claims(sighting: Sighting) -> list[_Eviction]:
    event = sighting.event
    reason, message = event.reason.removeprefix(EVICTED_DUE_TO), original(event.message)
    # A series keeps only its first text, and the aggregator only its last.
    text_is_of = 0 if event.series else len(sighting.times) - 1 if message != event.message else None
    claims = []
    for index, (at, not_before) in enumerate(_occurrences(sighting)):
        if text_is_of is not None and index != text_is_of and message != event.message:
            # The aggregator's count includes Events of their own, which are claims already.
            continue
        claim = _claim(at, reason, message if text_is_of in (None, index) else "", not_before)
        if event.related and reason == PREEMPTED:
            _name_preemptor(claim.details, event.related)
        claims.append(claim)
    return claims


def _preemptor_claims(sighting: Sighting) -> list[_Eviction]:
    """From the preemptor's PreemptedWorkload Event. The repeats of a series are other victims."""
    victim = parse_victim(sighting.event.message)
    if victim is None:
        return []
    claim = _claim(sighting.at, PREEMPTED, "")
    _name_preemptor(claim.details, sighting.event.regarding)
    claim.details.cluster_queue = victim.cluster_queue
    claim.details.preemptor_priority = victim.preemptor_priority
    claim.details.victim_priority = victim.victim_priority
    return [claim]


def _name_preemptor(details: Evicted, preemptor: Ref) -> None:
    details.preemptor_uid = details.preemptor_uid or preemptor.uid or None
    details.preemptor_namespace, details.preemptor_name = preemptor.namespace, preemptor.name


def _distance(claim: _Eviction, eviction: _Eviction) -> timedelta | None:
    """How far apart they are, or None if they cannot be the same eviction."""
    ours, theirs = claim.details, eviction.details
    if eviction.fact.reason != UNKNOWN_REASON and reason_family(claim.fact.reason) != reason_family(
        eviction.fact.reason
    ):
        return None
    if ours.preemptor_uid and theirs.preemptor_uid and ours.preemptor_uid != theirs.preemptor_uid:
        return None
    if ours.preemptor_name and theirs.preemptor_name and ours.preemptor_name != theirs.preemptor_name:
        return None
    too_early = (theirs.not_before or eviction.fact.at) - claim.fact.at
    too_late = (ours.not_before or claim.fact.at) - eviction.fact.order
    if theirs.not_before and too_late > SECOND:
        return None
    distance = max(too_early, too_late, timedelta())
    return distance if distance <= _PAIRING_SLACK else None


def _pair(claims: list[_Eviction], known: list[_Eviction], facts: list[Fact]) -> list[_Eviction]:
    """Nearest first, one to one. Returns the claims that are left over."""
    candidates = []
    for claim_index, claim in enumerate(claims):
        for index, eviction in enumerate(known):
            if (distance := _distance(claim, eviction)) is not None:
                # A trace is of the last eviction in its range, and one with a message beats a bare count.
                ranged = eviction.details.not_before is not None
                turn = -claim_index if ranged else claim_index
                vague = ranged + (ranged and not eviction.fact.message)
                candidates.append(
                    (vague, distance // SECOND, turn, -index if ranged else index, claim_index, index)
                )
    paired_claims, paired = set(), set()
    for *_, claim_index, index in sorted(candidates):
        if claim_index not in paired_claims and index not in paired:
            paired_claims.add(claim_index)
            paired.add(index)
            _merge(claims[claim_index], known[index], facts)
    return [claim for index, claim in enumerate(claims) if index not in paired_claims]


def _merge(claim: _Eviction, eviction: _Eviction, facts: list[Fact]) -> None:
    fact, details = eviction
    if claim.details.preemptor_priority is not None and details.preemptor_priority is None:
        # Effective priorities, which include any boost.
        details.victim_priority = claim.details.victim_priority
    for name in _DETAILS:
        if getattr(details, name) is None:
            setattr(details, name, getattr(claim.details, name))
    if not fact.message or fact.reason == UNKNOWN_REASON:
        fact.reason, fact.message = claim.fact.reason, fact.message or claim.fact.message
    if claim.details.not_before is not None:
        return
    fact.inferred = False
    if details.not_before is not None:
        details.not_before = None
        if claim.fact.at < fact.at:
            facts.remove(fact)
            fact.at = fact.order = claim.fact.at
            insert(facts, fact)
