"""Folds a Workload's life into its rows: from its start, or from a cut, with the same result."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from datetime import datetime
from typing import NamedTuple, TypeVar

from msgspec import Struct, field

from history.journal.observations import Observation
from history.journal.spans import Spans
from history.kubernetes.events import Event
from history.kubernetes.objects import Workload
from history.kubernetes.workloads import is_elastic, is_variant
from history.lifecycle.cuts import LONG_LIFE, Cut, LateEvidenceError, cut_after
from history.lifecycle.facts import Ending, Fact
from history.lifecycle.life import Life
from history.lifecycle.workload.facts.conditions import ReaderState
from history.lifecycle.workload.facts.numbering import Numbering
from history.lifecycle.workload.facts.reading import ADMISSION_EVENTS, SAME_STEP, read_facts
from history.lifecycle.workload.flavors import UsableFlavors
from history.lifecycle.workload.intervals.bindings import QueueBinding
from history.lifecycle.workload.intervals.building import Intervals
from history.lifecycle.workload.intervals.phases import OpenIntervals
from history.lifecycle.workload.intervals.runs import PodRun
from history.lifecycle.workload.rows import Attempt, Charge, Phase, Wait
from history.times import EPOCH, NEVER, SECOND

R = TypeVar("R", Attempt, Phase, Wait, Charge)

# A cut stays this many observations behind the newest, since an Event trails the change that it tells of.
_BEHIND = 8
# So many moments are tried for a cut.
_TRIES = 6
# A cut moves on once more observations than this lie after it.
_LONGEST_REST = 20
# Cutting takes two more folds, which most Workloads would not live to repay.
LONG_WORKLOAD = 2 * LONG_LIFE


class Surroundings(NamedTuple):
    """What a Workload's rows depend on besides its own life."""

    owner_ending: Ending | None
    spans: Spans
    # Pods that ended before the cut may be left out.
    pods: Sequence[PodRun]
    bindings: Sequence[QueueBinding]


class Carry(Struct):
    """The state of the fold at a cut. No fact before it is later than `until`, and all after it must be."""

    until: datetime = EPOCH
    reading: ReaderState = field(default_factory=ReaderState)
    numbering: Numbering = field(default_factory=Numbering)
    intervals: OpenIntervals = field(default_factory=OpenIntervals)
    flavors: UsableFlavors = field(default_factory=UsableFlavors)
    eviction_count: int = 0
    last_eviction_at: datetime = EPOCH
    # An eviction up to here could take an Event from one before the cut.
    claims_reach: datetime = EPOCH
    # An Event of an admission up to here could tell of one that was not watched.
    unwatched_until: datetime = EPOCH

    @property
    def waits_from(self) -> datetime:
        """Waits that end from here on are made again: the last is still to learn when Pods began to run."""
        return self.intervals.phase.started_at if self.intervals.phase else EPOCH


class WorkloadCut(NamedTuple):
    cut: Cut
    carry: Carry


class Rows(NamedTuple):
    attempts: list[Attempt]
    phases: list[Phase]
    waits: list[Wait]
    charges: list[Charge]
    unknown_charges: list[Charge]
    evictions: list[Fact]

    def then(self, later: "Rows", carry: Carry) -> "Rows":
        """These rows, with those that were open at the cut replaced by `later`, which begin there."""

        def closed(rows: list[R]) -> list[R]:
            return [each for each in rows if (each.ended_at or NEVER) <= carry.until]

        return Rows(
            closed(self.attempts) + later.attempts,
            closed(self.phases) + later.phases,
            [each for each in self.waits if (each.ended_at or NEVER) < carry.waits_from] + later.waits,
            closed(self.charges) + later.charges,
            closed(self.unknown_charges) + later.unknown_charges,
            [each for each in self.evictions if each.at <= carry.until] + later.evictions,
        )


class Folded(NamedTuple):
    """From a cut, `rows` are only those that `Rows.then` does not keep."""

    rows: Rows
    intervals: Intervals
    carry: Carry
    facts: list[Fact]


def fold(
    life: Life[Workload], around: Surroundings, start: WorkloadCut | None = None
) -> tuple[Folded, WorkloadCut | None]:
    """Also returns the cut for next time. Raises `LateEvidenceError` if `start` will not do."""
    whole = _fold(life, around, start.carry if start else None)
    if whole.intervals.ended_at:
        return whole, None
    if len(life.observations) > (_LONGEST_REST if start else LONG_WORKLOAD):
        return whole, next(_cuts(life, around, start), start)
    return whole, start


def _fold(
    life: Life[Workload], around: Surroundings, start: Carry | None, pods_until: datetime | None = None
) -> Folded:
    carry = deepcopy(start) if start else Carry()
    earlier = _stand_ins(carry) if start else []
    facts, reach = read_facts(
        life, around.owner_ending, around.spans, carry.reading, carry.numbering, earlier
    )
    facts = [fact for fact in facts if fact not in earlier]
    if start and (reach.earliest <= start.last_eviction_at or _is_late(life, facts, start)):
        raise LateEvidenceError
    evictions = [fact for fact in facts if fact.eviction]
    carry.until = max([carry.until, pods_until or EPOCH, *(max(fact.at, fact.order) for fact in facts[-1:])])
    carry.flavors.learn(facts)
    carry.eviction_count += len(evictions)
    carry.last_eviction_at = evictions[-1].order if evictions else carry.last_eviction_at
    carry.claims_reach = max(carry.claims_reach, reach.latest)

    workload = life.versions[-1].state
    pods = [pod.until(carry.until) for pod in around.pods] if pods_until else around.pods
    intervals = Intervals(facts, pods, around.bindings, elastic=is_elastic(workload), start=carry.intervals)
    if start and _reaches_back(intervals, start.intervals):
        raise LateEvidenceError

    def still_open(rows: list[R]) -> list[R]:
        return [each for each in rows if (each.ended_at or NEVER) > start.until] if start else rows

    waits = [] if is_variant(workload) else intervals.waits
    parts = still_open(intervals.phases), waits, still_open(intervals.charges), intervals.unknown_charges
    return Folded(Rows(intervals.attempts, *parts, evictions), intervals, carry, facts)


def _stand_ins(carry: Carry) -> list[Fact]:
    """Made-up facts that tell `read_facts` whether the Workload held quota, or was admitted, at the cut."""
    attempt = carry.intervals.attempt
    types = [
        "queued",
        *(["quota-reserved"] if attempt else []),
        *(["admitted"] if attempt and attempt.admitted_at else []),
    ]
    return [Fact(each, carry.until, carry.until) for each in types]


def _is_late(life: Life[Workload], facts: list[Fact], start: Carry) -> bool:
    for fact in facts:
        if fact.at <= start.until or fact.inferred or fact.not_before:
            return True
        if fact.eviction and fact.at <= start.claims_reach:
            return True
    admissions = (each for each in life.events if each.event.reason in ADMISSION_EVENTS)
    return any(min(each.times) <= start.unwatched_until for each in admissions)


def _reaches_back(intervals: Intervals, start: OpenIntervals) -> bool:
    """Whether what came after the cut changes the queue of a phase before it, or when its Pods ran."""
    before, after = start.binding, intervals.binding
    if any(before.admitted_by.get(name) != after.admitted_by.get(name) for name in before.guessed):
        return True
    if start.attempt and start.attempt.running_at and not start.attempt.nodes and intervals.attempts[0].nodes:
        return True
    # An eviction with no reservation shows that some of the time taken for waiting was not.
    return any(phase.state == "unknown" for phase in intervals.phases) or any(
        each.outcome == "unknown" for each in intervals.waits
    )


def _cuts(life: Life[Workload], around: Surroundings, start: WorkloadCut | None) -> Iterator[WorkloadCut]:
    """The cuts from which the rest of the life can be folded, the latest first."""
    if any(each.source == "log" for each in life.observations):
        return
    times = sorted({each.observed_at for each in life.observations[bool(start) :]}, reverse=True)
    for at in times[_BEHIND : _BEHIND + _TRIES]:
        own, later = _split(life.observations, at)
        mentions, later_mentions = _split(life.mentioned_in, at, mentions=True)
        before: Life[Workload] = Life(own, mentions)
        before.created_at = life.created_at
        cut = cut_after(before, start.cut if start else None) if before.versions else None
        rest = cut and cut.life_after(later, later_mentions)
        try:
            if cut and rest and (carry := _carry_after(before, around, start.carry if start else None, at)):
                _fold(rest, around, carry)
                yield WorkloadCut(cut, carry)
        except LateEvidenceError:
            continue


def _split(
    observations: Sequence[Observation], at: datetime, *, mentions: bool = False
) -> tuple[list[Observation], list[Observation]]:
    """Mentions are looked up by their own time, and not by when they were observed."""
    halves: tuple[list[Observation], list[Observation]] = [], []
    for each in observations:
        time = each.object.last_at if mentions and isinstance(each.object, Event) else each.observed_at
        halves[time > at].append(each)
    return halves


def _carry_after(
    life: Life[Workload], around: Surroundings, start: Carry | None, at: datetime
) -> Carry | None:
    """The state of the fold at the end of this life, or None if no cut can be made there."""
    _, intervals, carry, facts = _fold(life, around, start, pods_until=at)
    if not start and not life.watched_throughout:
        unwatched = (each.observed_at for each in life.versions if not each.watched)
        carry.unwatched_until = max([life.versions[0].observed_at, *unwatched]) + SAME_STEP + SECOND
    # A reservation that only an Event tells of lasts until a condition says otherwise.
    deciding = [
        each
        for each in facts
        if each.type == "quota-reserved" or (each.type in ("pending", "requeued") and not each.hearsay)
    ]
    if deciding and deciding[-1].hearsay:
        return None
    # The evictions of one second are numbered together for their ids, so no cut may part them.
    if carry.until <= carry.unwatched_until or carry.until - carry.last_eviction_at < SECOND:
        return None
    if not (open_intervals := intervals.open_at(carry.until)):
        return None
    carry.intervals = open_intervals
    return carry
