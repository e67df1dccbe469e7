"""Gathers the states around reservations of quota, for their verdicts."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from operator import itemgetter
from typing import NamedTuple, TypeVar

from history.admission.record.decisions import ConditionWrite, Recent, writes_of
from history.admission.record.sweep import Update
from history.admission.state.snapshot import Snapshot
from history.times import TICK, from_seconds
from history.verdicts.admissions.case import AdmissionCase
from history.verdicts.admissions.checks import judge_admission
from history.verdicts.circumstances import LAG, LEAD, Watched
from history.verdicts.verdict import CONSISTENT, VIOLATION, Judgement, unjudged
from store.queries.reading.reader import Reader
from store.queries.snapshots import Sweeps
from store.queries.verdicts.past import Past

T = TypeVar("T", ConditionWrite, Update)

_LAG, _LEAD = timedelta(seconds=LAG), timedelta(seconds=LEAD)
# Reservations further apart than this are loaded apart, and what ran between them is not loaded.
# The longer one is for those `in_a_row`.
_PAUSE, _LONG_PAUSE = timedelta(minutes=10), timedelta(hours=2)


class AttemptRow(NamedTuple):
    cluster: str
    reserved_at: datetime
    workload_uid: str
    number: int
    cluster_queue: str
    inferred: bool


def judge_admissions(
    reader: Reader, rows: Sequence[AttemptRow], *, in_a_row: bool = False
) -> list[Judgement]:
    """In the same order. `in_a_row` says that they are all that one cluster has in some period."""
    judged: dict[AttemptRow, Judgement] = {}
    sweeps = None
    for batch in _batches(
        sorted(row for row in rows if not row.inferred), _LONG_PAUSE if in_a_row else _PAUSE
    ):
        sweeps = sweeps if sweeps and in_a_row else Sweeps(reader, batch[0].cluster)
        judged |= _Batch(reader, sweeps, batch, batch[0].reserved_at - 2 * _LAG).judge_all()
    untimed = unjudged("The reservation was not seen as it happened, so the state before it is not known.")
    return [judged.get(row, untimed) for row in rows]


def _batches(rows: list[AttemptRow], pause: timedelta) -> list[list[AttemptRow]]:
    batches: list[list[AttemptRow]] = []
    for before, row in zip([None, *rows], rows, strict=False):
        if before is None or before.cluster != row.cluster or row.reserved_at - before.reserved_at > pause:
            batches.append([])
        batches[-1].append(row)
    return batches


class _Batch:
    """Reservations of one cluster, in order, that are judged on one sweep."""

    def __init__(self, reader: Reader, sweeps: Sweeps, rows: list[AttemptRow], since: datetime) -> None:
        cluster, until = rows[0].cluster, rows[-1].reserved_at + _LAG
        self._reader, self._sweeps, self._rows = reader, sweeps, rows
        self._sweep = sweeps.of(since, until + _LEAD, {row.cluster_queue for row in rows})
        self._past = Past(reader, cluster, since.timestamp(), until.timestamp(), sweeps.readings)
        self._writes = [
            each for each in writes_of(self._sweep.updates, "QuotaReserved") if each.condition.holds
        ]

    def _matched(self) -> Iterator[tuple[AttemptRow, ConditionWrite]]:
        """Each row with the write that made it, if that was seen promptly."""
        by_uid = defaultdict(list)
        for write in self._writes:
            by_uid[write.after.metadata.uid].append(write)
        for row in self._rows:
            near = [each for each in by_uid[row.workload_uid] if abs(each.at - row.reserved_at) <= _LAG]
            if near:
                yield row, min(near, key=lambda each: abs(each.at - row.reserved_at))

    def judge_all(self) -> dict[AttemptRow, Judgement]:
        """Most are plainly in order in the last state before them. Only the others need all the states."""
        matched = sorted(self._matched(), key=lambda each: each[1].at)
        sweep, recent = self._sweep.restarted(), Recent(self._sweep.restarted())
        judged = {
            row: self._judge(write, write.at - _LAG, [sweep.advance(write.at - TICK)], whole=False)
            for row, write in matched
        }
        for row, write in matched:
            # In a gap of the record, more states decide nothing.
            if judged[row].verdict != CONSISTENT and self._watched(write, write.at - _LAG).then:
                judged[row] = self._judge(
                    write, write.at - _LAG, recent.between(write.at - _LAG, write.at + _LEAD)
                )
        accused = [(row, write) for row, write in matched if judged[row].verdict == VIOLATION]
        decisions = [(write.at.timestamp(), _born(write).timestamp()) for _, write in accused]
        for (row, write), oldest in zip(accused, self._past.oldest_snapshots(decisions), strict=True):
            if (since := from_seconds(oldest)) < write.at - _LAG - TICK:
                longer = _Batch(self._reader, self._sweeps, [row], since)
                judged[row] = longer._judge(
                    write, since, Recent(longer._sweep).between(since, write.at + _LEAD)
                )
        return judged

    def _watched(self, write: ConditionWrite, since: datetime) -> Watched:
        return self._past.watched(since.timestamp(), write.at.timestamp(), [write.after.metadata.namespace])

    def _judge(
        self, write: ConditionWrite, since: datetime, states: Sequence[Snapshot], *, whole: bool = True
    ) -> Judgement:
        at = write.at
        window = since.timestamp(), at.timestamp()
        before = [each for each in states if each.at < at]
        case = AdmissionCase(
            at,
            write.after,
            self._sweeps.readings.info(write.after, before[-1]) if before else None,
            before,
            [each for each in states if each.at >= at],
            frozenset(each.after.metadata.uid for each in _soon(self._writes, at)),
            _soon(self._sweep.updates, at),
            list(self._past.setups(*window)),
            self._watched(write, since),
            whole,
        )
        return judge_admission(case)


def _soon(in_order: Sequence[T], at: datetime) -> Sequence[T]:
    time = itemgetter(0)
    return in_order[bisect_left(in_order, at, key=time) : bisect_right(in_order, at + _LEAD, key=time)]


def _born(write: ConditionWrite) -> datetime:
    return write.after.metadata.creation_timestamp or write.at
