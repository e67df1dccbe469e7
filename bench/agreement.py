"""Puts Kueue's own decisions to the model. docs/reference/admission.md has the method."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator
from datetime import datetime, timedelta
from functools import partial
from itertools import groupby, pairwise
from operator import attrgetter, itemgetter
from typing import NamedTuple

from history.admission.assessment import assess_as_guessed
from history.admission.record.decisions import ConditionWrite, Recent, with_unwritten, writes_of
from history.admission.record.sweep import Sweep
from history.admission.results import Shortfall
from history.admission.scheduling.assignment import Assignment, Mode
from history.admission.scheduling.nomination import nominate, resumptions
from history.admission.state.lines import group_of
from history.admission.state.snapshot import Snapshot
from history.kubernetes.messages.eviction import parse_preemption
from history.kubernetes.messages.pending import parse_obstacles
from history.kubernetes.objects import Workload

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


class Replay:
    """One pass over a record."""

    def __init__(self, sweep: Sweep, lag: timedelta) -> None:
        self.sweep, self.lag, self.recent = sweep.restarted(), lag, Recent(sweep.restarted())
        self.answers = list(writes_of(sweep.updates, "QuotaReserved"))
        self._reservations = [each for each in self.answers if each.condition.holds]

    def states(self, at: datetime, uid: str) -> list[Snapshot]:
        """Those that Kueue can have decided on, the last that was seen first."""
        seen = self.recent.between(at - self.lag, at)[::-1]
        first, last = (
            bisect_left(self._reservations, each, key=itemgetter(0)) for each in (at, at + self.lag)
        )
        ahead = with_unwritten(seen[0], self._reservations[first:last], uid) if seen else ()
        return [*seen, *ahead]

    def outcomes(
        self, at: datetime, uid: str, read: Callable[[Snapshot, Assignment], Hashable]
    ) -> list[Hashable]:
        found: dict[Hashable, None] = {}
        tried = set()
        for snapshot in self.states(at, uid):
            info = snapshot.workloads.get(uid)
            if not info or info.reservation or not (queue := snapshot.queue_of(info)):
                found[None] = None
            elif (key := (snapshot.generation, group_of(info), info.lost_race)) not in tried:
                tried.add(key)
                resumed = resumptions(snapshot, info, queue) if info.lost_race else ()
                for assignment in (nominate(snapshot, info, queue), *resumed):
                    found[read(snapshot, assignment)] = None
        return list(found)


def _name(workload: Workload) -> str:
    return f"{workload.metadata.namespace}/{workload.metadata.name}"


def reservations(replay: Replay) -> Iterator[Trial]:
    def granted(_: Snapshot, assignment: Assignment) -> Hashable:
        grants = tuple((each.pods, *sorted(set(each.flavors.values()))) for each in assignment.grants)
        return grants if assignment.mode == Mode.FIT else None

    for at, condition, before, after in replay.answers:
        if condition.holds and before and (admission := after.status.admission):
            real = tuple(
                (each.count, *sorted(set(each.flavors.values()))) for each in admission.pod_set_assignments
            )
            yield Trial(at, _name(after), real, replay.outcomes(at, after.metadata.uid, granted))


def preemptions(replay: Replay) -> Iterator[Trial]:
    """One decision ends with Kueue's next word on the preemptor, or with a pause."""

    def not_yet_evicted(snapshot: Snapshot, assignment: Assignment) -> Hashable:
        holders = (snapshot.workloads[each.uid] for each in assignment.victims)
        fresh = (_name(each.state) for each in holders if each.reservation and not each.reservation.evicted)
        return frozenset(fresh) or None

    decisions: list[tuple[str, list[ConditionWrite]]] = []
    latest: dict[str, list[ConditionWrite]] = {}
    for change in sorted([*writes_of(replay.sweep.updates, "Evicted"), *replay.answers], key=itemgetter(0)):
        if change.condition.type != "Evicted":
            latest.pop(change.after.metadata.uid, None)
        elif change.condition.holds and (told := parse_preemption(change.condition.message)):
            if (uid := told.preemptor_uid) is None:
                continue
            if uid not in latest or change.at - latest[uid][-1].at > _ONE_DECISION:
                latest[uid] = []
                decisions.append((uid, latest[uid]))
            latest[uid].append(change)
    for uid, victims in decisions:
        at, real = victims[0].at, frozenset(_name(each.after) for each in victims)
        yield Trial(at, uid, real, replay.outcomes(at, uid, not_yet_evicted))


def shortfalls(replay: Replay) -> Iterator[Trial]:
    """The model must have every figure of the message."""

    def lacking(keys: list[tuple[str, str, str]], _: Snapshot, assignment: Assignment) -> Hashable:
        short = {
            (each.pod_set, each.flavor, each.resource): each.short
            for each in assignment.obstacles
            if isinstance(each, Shortfall)
        }
        return tuple(short[key] for key in keys) if short.keys() >= set(keys) else None

    for at, condition, before, after in replay.answers:
        stated = {
            (each.pod_set, each.flavor, each.resource): each.short
            for each in parse_obstacles(condition.message)
            if each.short is not None
        }
        if stated and before:
            model = replay.outcomes(at, after.metadata.uid, partial(lacking, list(stated)))
            yield Trial(at, _name(after), tuple(stated.values()), model)


def waits(replay: Replay) -> Iterator[Trial]:
    for at, uid, name in sorted(_quiet_waits(replay.sweep)):
        model: list[Hashable] = []
        for _, (snapshot, *_) in groupby(replay.states(at, uid), key=attrgetter("generation")):
            outcome = assess_as_guessed(snapshot, uid).outcome
            model.append("waits" if outcome in ("not-now", "never") else outcome)
        yield Trial(at, name, "waits", list(dict.fromkeys(model)))


def _quiet_waits(sweep: Sweep) -> Iterator[tuple[datetime, str, str]]:
    """Quiet is a ClusterQueue that is not edited, and in which no quota is reserved or given back."""
    pending_since: dict[str, datetime] = {}
    stirred: dict[str, tuple[object, datetime]] = {}
    tried: set[tuple[str, datetime]] = set()
    for moment, following in pairwise(sweep.moments()):
        snapshot = sweep.advance(moment)
        for name, node in snapshot.tree.queues.items():
            state = node.spec, set(snapshot.holders[name])
            if name not in stirred or stirred[name][0] != state:
                stirred[name] = state, moment
        pending = [each for each in snapshot.workloads.values() if not each.reservation and not each.held]
        pending_since = {each.uid: pending_since.get(each.uid, moment) for each in pending}
        for info in pending:
            if queue := snapshot.queue_of(info):
                since = max(pending_since[info.uid], stirred[queue.name][1])
                if following - since >= QUIET and (info.uid, since) not in tried:
                    tried.add((info.uid, since))
                    yield since + QUIET, info.uid, _name(info.state)


DECISIONS = {
    "A reservation": reservations,
    "A preemption": preemptions,
    '"N more needed"': shortfalls,
    "A quiet wait": waits,
}
