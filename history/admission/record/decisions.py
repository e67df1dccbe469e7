"""Kueue's own decisions as the record shows them, each with the states that it can have been made on."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from history.admission.record.sweep import Sweep, Update
from history.admission.state.snapshot import Snapshot
from history.kubernetes.objects import Condition, Workload


class ConditionWrite(NamedTuple):
    """A write that set a condition of a Workload anew."""

    at: datetime
    condition: Condition
    before: Workload | None
    after: Workload


def writes_of(updates: Sequence[Update], type_: str) -> Iterator[ConditionWrite]:
    last: dict[str, tuple[Workload | None, object]] = {}
    for at, uid, state in updates:
        before, earlier = last.get(uid, (None, None))
        condition = wording = None
        for each in state.status.conditions if state else ():
            if each.type == type_:
                condition, wording = each, (each.status, each.message, each.last_transition_time)
        last[uid] = state, wording
        if state and condition and wording != earlier:
            yield ConditionWrite(at, condition, before, state)


class Recent:
    """Goes through a sweep, and keeps the snapshots of the last while."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep, self._moments = sweep, deque(sweep.moments())
        self._kept: deque[Snapshot] = deque()

    def between(self, since: datetime, until: datetime) -> list[Snapshot]:
        """The snapshot of `since`, and each later one before `until`. Neither time may go back."""
        skipped = None
        while self._moments and self._moments[0] <= since:
            skipped = self._moments.popleft()
        if skipped:
            self._kept = deque([self._sweep.advance(since).still()])
        while self._moments and self._moments[0] < until:
            self._kept.append(self._sweep.advance(self._moments.popleft()).still())
        while len(self._kept) > 1 and self._kept[1].at <= since:
            self._kept.popleft()
        return list(self._kept)


def with_unwritten(
    snapshot: Snapshot, reservations: Iterable[ConditionWrite], but: str
) -> Iterator[Snapshot]:
    """Kueue charges a reservation before it writes it. Adds these one by one, except that of `but`."""
    for change in reservations:
        info = snapshot.workloads.get(change.after.metadata.uid)
        if info and not info.reservation and info.uid != but:
            snapshot = snapshot.copy()
            snapshot.observe(change.after)
            yield snapshot


def states_behind(
    sweep: Sweep, uid: str, since: datetime, at: datetime, until: datetime
) -> Iterator[Snapshot]:
    """Each use of quota that Kueue's word of `at` on a Workload can rest on, the likeliest first."""
    written = [each for each in writes_of(sweep.updates, "QuotaReserved") if each.condition.holds]

    def with_those_written_later(snapshot: Snapshot) -> Iterator[Snapshot]:
        yield snapshot
        yield from with_unwritten(snapshot, (each for each in written if snapshot.at < each.at <= until), uid)

    yield from with_those_written_later(sweep.restarted().advance(at))
    tried = None
    for snapshot in map(sweep.advance, [since, *(each for each in sweep.moments() if since < each <= until)]):
        if tried != (tried := (snapshot.generation, snapshot.workloads.get(uid))):
            yield from with_those_written_later(snapshot) if snapshot.at < at else [snapshot]
