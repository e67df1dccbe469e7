"""Puts Kueue's own decisions to the model. docs/admission.md has the method."""

from collections.abc import Callable, Hashable, Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from history.admission.assessment import assess
from history.admission.decisions import Change, Recent, changes_of
from history.admission.flavors import Assignment, Mode, nominate
from history.admission.results import Shortfall
from history.admission.snapshot import Snapshot, group_of
from history.admission.sweep import Sweep
from history.kubernetes.messages.eviction import parse_preemption
from history.kubernetes.messages.pending import parse_obstacles

LAG = timedelta(seconds=2)
QUIET = timedelta(seconds=5)
# Kueue evicts the victims of one decision at once.
_ONE_DECISION = timedelta(seconds=0.5)


class Trial(NamedTuple):
    at: datetime
    workload: str
    kueue: Hashable
    # First for the last state before the decision, with the likeliest settings. None is no such decision.
    model: list[Hashable]

    @property
    def agrees(self) -> bool:
        return self.kueue in self.model

    @property
    def agrees_outright(self) -> bool:
        return self.model[:1] == [self.kueue]

    @property
    def is_vague(self) -> bool:
        return len(set(self.model) - {None}) > 1


def _outcomes(
    recent: Recent, at: datetime, uid: str, read: Callable[[Snapshot, Assignment], Hashable]
) -> list[Hashable]:
    found: dict[Hashable, None] = {}
    later = None
    for snapshot in reversed(recent.between(at - LAG, at)):
        info = snapshot.workloads.get(uid)
        if not info or info.reservation or not (queue := snapshot.queue_of(info)):
            found[None] = None
        elif later is None or later != (snapshot.generation, group_of(info)):
            later = snapshot.generation, group_of(info)
            found[read(snapshot, nominate(snapshot, info, queue))] = None
    return list(found)


def _name(change: Change) -> str:
    return f"{change.after.metadata.namespace}/{change.after.metadata.name}"


def reservations(sweep: Sweep) -> Iterator[Trial]:
    def granted(_: Snapshot, assignment: Assignment) -> Hashable:
        grants = tuple((each.pods, *sorted(set(each.flavors.values()))) for each in assignment.grants)
        return grants if assignment.mode == Mode.FIT else None

    recent = Recent(sweep)
    for change in changes_of(sweep.steps, "QuotaReserved"):
        if change.condition.holds and change.before and (admission := change.after.status.admission):
            real = tuple(
                (each.count, *sorted(set(each.flavors.values()))) for each in admission.pod_set_assignments
            )
            yield Trial(
                change.at,
                _name(change),
                real,
                _outcomes(recent, change.at, change.after.metadata.uid, granted),
            )


def preemptions(sweep: Sweep) -> Iterator[Trial]:
    def not_yet_evicted(snapshot: Snapshot, assignment: Assignment) -> Hashable:
        holders = (snapshot.workloads[each.uid] for each in assignment.victims)
        fresh = (
            each.state.metadata.name for each in holders if each.reservation and not each.reservation.evicted
        )
        return frozenset(fresh) or None

    decisions: list[tuple[str, list[Change]]] = []
    latest: dict[str, list[Change]] = {}
    for change in changes_of(sweep.steps, "Evicted"):
        told = parse_preemption(change.condition.message) if change.condition.holds else None
        if told and (uid := told.preemptor_uid):
            if uid not in latest or change.at - latest[uid][-1].at > _ONE_DECISION:
                latest[uid] = []
                decisions.append((uid, latest[uid]))
            latest[uid].append(change)
    recent = Recent(sweep)
    for uid, victims in decisions:
        at, real = victims[0].at, frozenset(each.after.metadata.name for each in victims)
        yield Trial(at, uid, real, _outcomes(recent, at, uid, not_yet_evicted))


def shortfalls(sweep: Sweep) -> Iterator[Trial]:
    recent = Recent(sweep)
    for change in changes_of(sweep.steps, "QuotaReserved"):
        stated = {
            (each.pod_set, each.flavor, each.resource): each.short
            for each in parse_obstacles(change.condition.message)
            if each.short is not None
        }

        def lacking(
            _: Snapshot, assignment: Assignment, keys: tuple[object, ...] = tuple(stated)
        ) -> Hashable:
            short: dict[object, float] = {
                (each.pod_set, each.flavor, each.resource): each.short
                for each in assignment.obstacles
                if isinstance(each, Shortfall)
            }
            return tuple(map(short.get, keys)) if short else None

        if stated and change.before:
            model = _outcomes(recent, change.at, change.after.metadata.uid, lacking)
            yield Trial(change.at, _name(change), tuple(stated.values()), model)


def waits(sweep: Sweep) -> Iterator[Trial]:
    """Quiet is a cohort tree in which no quota is reserved or given back, and nobody is evicted."""
    pending_since: dict[str, datetime] = {}
    stirred: dict[str, tuple[object, datetime]] = {}
    tried: set[tuple[str, datetime]] = set()
    for moment, following in pairwise(sweep.moments()):
        snapshot = sweep.advance(moment)
        for root in snapshot.tree.roots:
            held = [
                each.reservation for queue in root.queues for each in snapshot.holders[queue.name].values()
            ]
            usage = sorted((each.queue, each.at, each.evicted, *each.usage.items()) for each in held if each)
            state = [each.spec for each in root.subtree], usage
            if root.path not in stirred or stirred[root.path][0] != state:
                stirred[root.path] = state, moment
        pending = [each for each in snapshot.workloads.values() if not each.reservation and not each.held]
        pending_since = {each.uid: pending_since.get(each.uid, moment) for each in pending}
        for info in pending:
            if queue := snapshot.queue_of(info):
                since = max(pending_since[info.uid], stirred[queue.root.path][1])
                if following - since >= QUIET and (info.uid, since) not in tried:
                    tried.add((info.uid, since))
                    found = assess(snapshot, info.uid)
                    model: list[Hashable] = [
                        "waits" if each.outcome in ("not-now", "never") else each.outcome
                        for each in (found, *found.alternatives)
                    ]
                    name = f"{info.local_queue[0]}/{info.state.metadata.name}"
                    yield Trial(since + QUIET, name, "waits", model)


DECISIONS = {
    "A reservation": reservations,
    "A preemption": preemptions,
    '"N more needed"': shortfalls,
    "A quiet wait": waits,
}
