"""Pairs Events and log lines with a Workload's evictions. Only those left over add evictions.

A claim is an eviction as one Event or log line tells of it.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import product
from math import inf
from typing import NamedTuple

from msgspec import Struct

from history.kubernetes.events import Event
from history.kubernetes.messages.eviction import (
    COMBINED,
    PREEMPTED,
    UNKNOWN_REASON,
    original,
    parse_preemption,
    parse_victim,
    reason_family,
)
from history.kubernetes.objects import Workload
from history.lifecycle.facts import Evicted, Fact, insert
from history.lifecycle.life import Life
from history.lifecycle.sightings import Sighting
from history.lifecycle.workload.facts.repeats import Readmissions
from history.times import EPOCH, NEVER, SECOND

_EVICTED_DUE_TO = "EvictedDueTo"
# Kueue stamps the condition before its write and the Event after it, and a write can wait its turn.
_PAIRING_SLACK = timedelta(seconds=60)
_CLOSE = timedelta(seconds=5)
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


class _Channel(NamedTuple):
    """A way in which Kueue reports evictions. Sorts with the best informed first."""

    from_preemptor: bool
    logged: bool
    nameless: bool = False
    for_any_reason: bool = False


def tells_of_eviction(event: Event) -> bool:
    return event.reason == PREEMPTED or event.reason.startswith(_EVICTED_DUE_TO)


class PairingReach(Struct):
    """Only an eviction between these times could have changed how the claims were paired."""

    earliest: datetime = NEVER
    latest: datetime = EPOCH

    def widen(self, at: datetime, distance: timedelta) -> None:
        self.earliest, self.latest = min(self.earliest, at - distance), max(self.latest, at + distance)


def pair_evictions(life: Life[Workload], facts: list[Fact], admissions: list[Sighting]) -> PairingReach:
    """Completes the `evicted` facts in place, and inserts those that only Events or logs tell of."""
    known = [_Eviction(fact, fact.eviction) for fact in facts if fact.eviction]
    for fact, details in known:
        _read_message(fact, details)
    watched, reach = life.watched_throughout, PairingReach()
    for claims in _channels(life):
        if not (left := _pair(claims, known, facts, watched, reach)):
            continue
        readmissions = Readmissions(life, facts, admissions)
        for left_over in sorted(left, key=lambda each: each.details.not_before is not None):
            if not _is_a_repeat(left_over, known, readmissions):
                insert(facts, left_over.fact)
                known.append(left_over)
    for fact, details in known:
        details.preemption = fact.reason == PREEMPTED
    return reach


def _is_a_repeat(claim: _Eviction, known: list[_Eviction], readmissions: Readmissions) -> bool:
    if claim.fact.reason != PREEMPTED:
        return False
    preemptions = [each for each in known if each.fact.reason == PREEMPTED]
    if claim.details.not_before is None and readmissions.stayed_evicted(claim.fact.at):
        return any(each.details.flipped and each.fact.at <= claim.fact.at for each in preemptions)
    return any(
        claim.details.preemptor_uid == each.details.preemptor_uid
        and readmissions.none_between(claim.fact, each.fact)
        for each in preemptions
    )


def _channels(life: Life[Workload]) -> list[list[_Eviction]]:
    """The claims of each channel, in order. Kueue reports one eviction once on each."""
    channels: dict[_Channel, list[_Eviction]] = defaultdict(list)
    for sighting in life.events:
        event = sighting.event
        if tells_of_eviction(event):
            channel = _Channel(False, sighting.logged, event.related is None, event.reason != PREEMPTED)
            channels[channel] += _claims(sighting)
    for sighting in life.mentions:
        channels[_Channel(True, sighting.logged)] += _preemptor_claims(sighting)
    return [channels[each] for each in sorted(channels)]


def _read_message(fact: Fact, details: Evicted) -> None:
    if parsed := parse_preemption(fact.message):
        details.preemption_reason = details.preemption_reason or parsed.reason
        details.preemptor_uid, details.preemptor_job_uid = parsed.preemptor_uid, parsed.job_uid
        details.preemptor_path, details.victim_path = parsed.preemptor_path, parsed.victim_path
        if parsed.preemptor_priority is not None:
            details.preemptor_priority = parsed.preemptor_priority
            details.victim_priority = parsed.victim_priority
        if parsed.victim_path:
            details.cluster_queue = parsed.victim_path.rpartition("/")[2]


def _claim(at: datetime, reason: str, message: str, not_before: datetime | None = None) -> _Eviction:
    details = Evicted(not_before=not_before)
    fact = Fact("evicted", at, at, not_before is not None, reason, message, eviction=details)
    _read_message(fact, details)
    return _Eviction(fact, details)


def _claims(sighting: Sighting) -> list[_Eviction]:
    event = sighting.event
    reason, times = event.reason.removeprefix(_EVICTED_DUE_TO), sighting.times
    texts = [original(text) for text in sighting.texts]
    # Repeats whose own time was not seen lie somewhere between the first and the last.
    only_counted = min(event.count - len(times), _MOST_REPEATS)
    if event.series:
        # A series keeps only its first text.
        texts[1:] = [""] * (len(texts) - 1)
    elif event.message.startswith(COMBINED):
        # The aggregator keeps only its last text, and its count can include Events that stand alone too.
        only_counted = 0
        if len(texts) > 1 and texts[0] == texts[1]:
            times, texts = times[1:], texts[1:]
    claims = [_claim(at, reason, text) for at, text in zip(times, texts, strict=True)]
    claims += [_claim(times[-1], reason, texts[-1], not_before=times[0]) for _ in range(only_counted)]
    if event.related and reason == PREEMPTED:
        for claim in claims:
            claim.details.name_preemptor(event.related)
    return claims


def _preemptor_claims(sighting: Sighting) -> list[_Eviction]:
    """From the preemptor's PreemptedWorkload Event. The repeats of a series are other victims."""
    victim = parse_victim(sighting.event.message)
    if victim is None:
        return []
    claim = _claim(sighting.at, PREEMPTED, "")
    claim.details.name_preemptor(sighting.event.regarding)
    claim.details.cluster_queue = victim.cluster_queue
    claim.details.preemptor_priority = victim.preemptor_priority
    claim.details.victim_priority = victim.victim_priority
    return [claim]


def _agree(claim: _Eviction, eviction: _Eviction) -> bool:
    """Whether their reasons and preemptors allow them to be the same eviction."""
    ours, theirs = claim.details, eviction.details
    if reason_family(eviction.fact.reason) not in (UNKNOWN_REASON, reason_family(claim.fact.reason)):
        return False
    if ours.preemptor_uid and theirs.preemptor_uid:
        return ours.preemptor_uid == theirs.preemptor_uid
    return not ours.preemptor_name or theirs.preemptor_name in (None, ours.preemptor_name)


def _distance(claim: _Eviction, eviction: _Eviction, watched: bool) -> timedelta | None:
    """How far apart they are, or None if their times keep them from being the same eviction."""
    earliest = eviction.details.not_before
    too_early = (earliest or eviction.fact.at) - claim.fact.at
    too_late = (claim.details.not_before or claim.fact.at) - eviction.fact.order
    if too_late > (SECOND if earliest else _PAIRING_SLACK):
        return None
    # If every flip was seen, an Event long before them all tells of a wrong clock, not of another eviction.
    if too_early > _PAIRING_SLACK and not (watched and eviction.details.flipped):
        return None
    return max(too_early, too_late, timedelta())


class _Match(NamedTuple):
    """Sorts with the surest first."""

    only_counted: bool
    vagueness: int
    seconds_apart: int
    turn: tuple[int, int]
    claim: int
    eviction: int


def _match(
    claims: list[_Eviction], known: list[_Eviction], pair: tuple[int, int], watched: bool
) -> _Match | None:
    claim, eviction = claims[pair[0]], known[pair[1]]
    distance = _distance(claim, eviction, watched)
    if distance is None or not _agree(claim, eviction):
        return None
    traced = eviction.details.not_before is not None
    # A flip beats a trace, and a trace with a message beats a bare count.
    vagueness = (1 if eviction.fact.message else 2) if traced else 0
    # A trace is of the last eviction in its range, so traces pair from the end.
    turn = (-pair[0], -pair[1]) if traced else pair
    return _Match(claim.details.not_before is not None, vagueness, distance // SECOND, turn, *pair)


def _close_pairs(claims: list[_Eviction], known: list[_Eviction]) -> Iterator[tuple[int, int]]:
    """Positions in the two lists: every pair that is less than `_CLOSE` apart, and some more."""
    by_time = sorted((each.fact.at, index) for index, each in enumerate(known))
    for position, claim in enumerate(claims):
        first, past = (bisect_left(by_time, (claim.fact.at + side * _CLOSE,)) for side in (-2, 2))
        yield from ((position, index) for _, index in by_time[first:past])


def _pair(
    claims: list[_Eviction], known: list[_Eviction], facts: list[Fact], watched: bool, reach: PairingReach
) -> list[_Eviction]:
    """Nearest first, one to one. Returns the claims that are left over."""
    open_claims, open_evictions = set(range(len(claims))), set(range(len(known)))
    unsure = set(open_claims)

    def take(pairs: Iterable[tuple[int, int]], worst: tuple[bool, int, float]) -> None:
        """`worst` bounds the first three fields of a `_Match`."""
        matches = filter(None, (_match(claims, known, pair, watched) for pair in pairs))
        for match in sorted(each for each in matches if each[:3] < worst):
            if match.claim in open_claims and match.eviction in open_evictions:
                open_claims.remove(match.claim)
                open_evictions.remove(match.eviction)
                if not (match.only_counted or match.vagueness):
                    unsure.remove(match.claim)
                    reach.widen(claims[match.claim].fact.at, (match.seconds_apart + 1) * SECOND)
                _merge(claims[match.claim], known[match.eviction], facts)

    # Nearly all are close, and would be taken first anyway. Only the rest are compared each with each.
    take(_close_pairs(claims, known), (False, 0, _CLOSE // SECOND))
    take(product(sorted(open_claims), sorted(open_evictions)), (True, 2, inf))
    for position in unsure:
        reach.widen(claims[position].fact.at, _PAIRING_SLACK + SECOND)
        reach.earliest = EPOCH
        if watched:
            # Then any later flip could take the claim, as `_distance` allows.
            reach.latest = NEVER
    return [claims[position] for position in sorted(open_claims)]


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
