"""Merges the facts and Events of a job's objects into one causal, readable list."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from history.answers.common import Reference
from history.answers.lives import Entry, Eviction
from history.dossier import Sighting
from history.facts import Fact
from history.messages.pending import wait_cause
from history.observations import Event
from history.pod import disruption_told_by
from history.workload.evictions import tells_of_eviction
from history.workload.life import ADMISSION_EVENTS, is_pending_event, without_logged_repeats

_INTERNAL = ("released", "resized", "pods-ready", "pods-not-ready", "ended")
# A job's timeline has its own of these, so each Pod's would be noise.
_POD_ONLY = ("queued", "pending", "finished", "deleted")
_POD_TROUBLE = ("pod-disrupted", "pod-failed")
_PLACEMENT = ("scheduled", "running")
_FOLDING = ("pending", "unschedulable", "nominated", "event", *_PLACEMENT, *_POD_TROUBLE)
# Repeats fold only between one of these and the next.
_MILESTONES = ("quota-reserved", "evicted", "finished")
_ROUTINE_REASONS = frozenset(
    [
        "Completed",
        "Created",
        "CreatedWorkload",
        "FinishedWorkload",
        "Killing",
        "Pulled",
        "Pulling",
        "Resumed",
        "Started",
        "Stopped",
        "SuccessfulCreate",
        "SuccessfulDelete",
        "Suspended",
        "SuccessfulCreatePod",
        "SuccessfulCreateService",
        "AddedInterface",
    ]
)
_MOST_NODES = 20


class Strand(NamedTuple):
    """One object's part in a timeline."""

    reference: Reference
    facts: Sequence[Fact] = ()
    events: Sequence[Sighting] = ()


class _Step(Struct):
    fact: Fact
    reference: Reference
    order: datetime
    victim: Reference | None = None
    routine: bool = False


class _Fold:
    """An entry, and the repeats that it stands for."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.by_events = self.by_conditions = 0
        self.nodes: dict[str, None] = {}

    def add(self, fact: Fact) -> None:
        # An Event and a condition tell of the same occurrences, so they are counted apart.
        if fact.hearsay:
            self.by_events += fact.count
        else:
            self.by_conditions += fact.count
        if fact.node:
            self.nodes[fact.node] = None
        self.entry.inferred &= fact.inferred
        self.entry.last_at = max(fact.at, self.entry.last_at or self.entry.at)

    def finish(self) -> Entry:
        entry, count = self.entry, max(self.by_events, self.by_conditions)
        entry.count, entry.last_at = (count, entry.last_at) if count > 1 else (None, None)
        if len(self.nodes) > 1:
            entry.nodes, entry.node_count = sorted(self.nodes)[:_MOST_NODES], len(self.nodes)
        return entry


def build_timeline(
    main: Sequence[Strand],
    others: Sequence[Strand],
    evictions: Mapping[str, Eviction],
    victims: Iterable[Eviction],
) -> list[Entry]:
    """`main` are whose timeline it is. `evictions` are by id. `victims` are those that `main` preempted."""
    lead = [step for strand in main for step in _fact_steps(strand)]
    rest = [step for strand in others for step in _fact_steps(strand) if step.fact.type not in _POD_ONLY]
    if len(main) > 1:
        lead = _as_one_job(lead)
    _follow_causes(lead, rest)
    rest += [step for strand in (*main, *others) for step in _event_steps(strand)]
    rest += [_victim_step(eviction) for eviction in victims]
    # An owner's first Events can be older than its Workload, but the story starts with being queued.
    first = lead[0] if lead and lead[0].fact.type == "queued" else None
    steps = sorted(lead + rest, key=lambda step: (step is not first, step.order))
    return _fold(steps, evictions)


def _fact_steps(strand: Strand) -> Iterator[_Step]:
    for fact in strand.facts:
        if fact.type not in _INTERNAL:
            yield _Step(fact, strand.reference, fact.order)


def _as_one_job(steps: list[_Step]) -> list[_Step]:
    """An elastic job does not end when a slice is replaced or cleared away."""
    replaced = {step.reference.uid for step in steps if step.fact.reason == "WorkloadSliceReplaced"}
    for step in steps:
        if step.reference.uid in replaced and step.fact.type in ("finished", "deleted"):
            step.routine = step.fact.type == "deleted"
            step.fact = replace(step.fact, type="event", reason=step.fact.reason or "WorkloadSliceDeleted")
    return sorted(steps, key=lambda step: step.order)


def _follow_causes(lead: list[_Step], rest: list[_Step]) -> None:
    """Timestamps cannot order objects within a second. Pods follow admission, and precede the finish."""
    admissions = {_second(step): step.order for step in reversed(lead) if step.fact.type == "admitted"}
    for step in rest:
        if step.fact.type in (*_PLACEMENT, "unschedulable", "nominated"):
            step.order = max(step.order, admissions.get(_second(step), step.order))
    for earlier, step in pairwise(rest):
        if earlier.reference is step.reference:
            step.order = max(step.order, earlier.order)
    finishes = {_second(step): step.order for step in lead if step.fact.type == "finished"}
    for step in rest:
        if (finish := finishes.get(_second(step))) and step.order >= finish:
            step.order = finish - datetime.resolution


def _second(step: _Step) -> datetime:
    return step.fact.at.replace(microsecond=0)


def _already_a_fact(kind: str, event: Event) -> bool:
    if kind == "Workload":
        told = event.reason in ADMISSION_EVENTS or event.reason == "PreemptedWorkload"
        return told or tells_of_eviction(event) or is_pending_event(event)
    return kind == "Pod" and disruption_told_by(event) is not None


def _event_steps(strand: Strand) -> Iterator[_Step]:
    scheduled = any(fact.type == "scheduled" for fact in strand.facts)
    for sighting in without_logged_repeats(list(strand.events)):
        event = sighting.event
        if _already_a_fact(strand.reference.kind, event) or (scheduled and event.reason == "Scheduled"):
            continue
        type_ = {"FailedScheduling": "unschedulable", "Scheduled": "scheduled"}.get(event.reason, "event")
        node = event.message.rpartition(" to ")[2] if type_ == "scheduled" else event.host
        routine = event.type == "Normal" and event.reason in _ROUTINE_REASONS
        for at, count in sighting.occurrences():
            fact = Fact(type_, at, at, False, event.reason, event.message, count, node, hearsay=True)
            yield _Step(fact, strand.reference, at, routine=routine)


def _victim_step(eviction: Eviction) -> _Step:
    message = f"Preempted {eviction.victim.label}"
    fact = Fact(
        "event", eviction.at, eviction.at, eviction.inferred, f"Preempted{eviction.victim.kind}", message
    )
    return _Step(fact, eviction.preemptor or eviction.victim, eviction.at, victim=eviction.victim)


@lru_cache(maxsize=4096)
def _gist(message: str) -> str:
    """The message less its numbers. The scheduler sorts its causes by count, and an Event cuts them short."""
    head = re.sub(r"[0-9]+", "", message[:1000].partition(" preemption: ")[0])
    return ",".join(sorted(part.strip(" .") for part in re.split(r"[,:.] ", head)[:12]))


def _key(step: _Step, eviction: Eviction | None) -> tuple[object, ...]:
    fact, reference = step.fact, step.reference
    if fact.type in ("pending", "unschedulable"):
        return fact.type, _gist(fact.message)
    if fact.type == "event" and not step.routine:
        victim = step.victim and step.victim.kind == "Workload" and (step.victim.uid, fact.at)
        message = "" if step.victim else fact.message.replace(reference.name or "\0", "")
        return fact.type, reference.kind, fact.reason, victim, _gist(message)
    preemptor = eviction and eviction.preemptor
    return fact.type, reference.kind, fact.reason, preemptor and preemptor.uid


def _fold(steps: list[_Step], evictions: Mapping[str, Eviction]) -> list[Entry]:
    folds: list[_Fold] = []
    still_open: dict[tuple[object, ...], _Fold] = {}
    for step in steps:
        fact = step.fact
        eviction = evictions.get(fact.eviction.id) if fact.eviction else None
        key = _key(step, eviction)
        fold = still_open.get(key)
        if fold is None:
            at = max(fact.at, folds[-1].entry.at) if folds else fact.at
            fold = _Fold(_entry(step, at, eviction))
            if fact.type == "evicted" and fact.eviction and fact.eviction.preemption:
                folds.append(
                    _Fold(
                        replace(
                            fold.entry, type="preempted", reason=fold.entry.preemption_reason or fact.reason
                        )
                    )
                )
            folds.append(fold)
            ended = _ends(fact)
            still_open = {
                each: kept
                for each, kept in still_open.items()
                if each[0] not in ended or _transient(kept.entry)
            }
            if fact.type in _MILESTONES:
                still_open = {}
            elif fact.type in _FOLDING:
                still_open[key] = fold
        fold.add(fact)
    return [fold.finish() for fold in folds]


def _ends(fact: Fact) -> tuple[str, ...]:
    """The types whose later repeats are news again, once this fact has its entry."""
    if fact.type in _POD_TROUBLE:
        return (*_PLACEMENT, "unschedulable", "nominated")
    if fact.type in _PLACEMENT:
        return _POD_TROUBLE
    changed_reason = fact.type == "pending" and not _transient(fact)
    return ("pending",) if changed_reason or fact.type in ("requeued", "reactivated") else ()


def _transient(told: Fact | Entry) -> bool:
    return told.type == "pending" and wait_cause(told.reason, told.message) is None


def _entry(step: _Step, at: datetime, eviction: Eviction | None) -> Entry:
    fact = step.fact
    return Entry(
        at=at,
        type=fact.type,
        reason=fact.reason,
        message=fact.message,
        object=step.reference,
        inferred=fact.inferred,
        node=fact.node or None,
        actor=fact.actor,
        not_before=fact.eviction.not_before if fact.eviction else None,
        eviction_id=fact.eviction.id if fact.eviction else None,
        preemptor=eviction.preemptor if eviction else None,
        preemption_reason=eviction.preemption_reason if eviction else None,
        victim=step.victim,
        routine=step.routine,
    )
