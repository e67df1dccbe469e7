"""Verdicts on Kueue's preemptions. They are worked out when asked for, so later evidence corrects them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from math import floor
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Row, and_, func, select

from history.admission.settings import read_settings
from history.admission.tree import QuotaTree
from history.journal.spans import merge
from history.kubernetes.kinds import SETTINGS
from history.kubernetes.quantities import Amounts
from history.lifecycle.revisions import Revision, stretches
from history.times import EPOCH, Period
from history.verdicts.case import LAG, LEAD, Case, Setup, Watched
from history.verdicts.levels import Levels
from history.verdicts.verdict import Judgement, judge
from store.journal import codec
from store.postgres.schema import evictions, journal
from store.queries.reading.quota import TREE_KINDS, tree_of
from store.queries.reading.reader import Reader
from store.queries.reading.revisions import revisions_during
from store.queries.verdicts.cases import CaseRow, Evidence, moment

BY_KUEUE_PREEMPTION = and_(evictions.c.preemption, evictions.c.by == "kueue")

# A gap in these leaves no verdict.
VERDICT_KINDS = ("Workload", "ClusterQueue")
# A running watcher reports how far a quiet stream has got only now and then.
_REPORTING_DELAY = 30.0


class Judged(NamedTuple):
    judgement: Judgement
    preemptor_queue: str | None
    # Resource-seconds that the victim had held in the attempt that was cut short.
    interrupted: Amounts


def judgements_of(reader: Reader, rows: Sequence[Row[Any]]) -> list[Judgement | None]:
    """For any rows of `evictions`. Only Kueue's preemptions have one."""
    wanted = [row.preemption and row.by == "kueue" for row in rows]
    chosen = [CaseRow._make(getattr(row, name) for name in CaseRow._fields) for row in compress(rows, wanted)]
    judged = iter(judge_preemptions(reader, chosen))
    return [next(judged).judgement if each else None for each in wanted]


def judge_preemptions(reader: Reader, rows: Sequence[CaseRow]) -> list[Judged]:
    """For Kueue's preemptions, in the same order."""
    places = defaultdict(list)
    for place, row in enumerate(rows):
        places[row.cluster].append(place)
    judged: dict[int, Judged] = {}
    for cluster, own in places.items():
        judged.update(zip(own, _judge_in(reader, cluster, [rows[place] for place in own]), strict=True))
    return [judged[place] for place in range(len(rows))]


def _judge_in(reader: Reader, cluster: str, rows: Sequence[CaseRow]) -> list[Judged]:
    evidence = Evidence(reader, cluster)
    cases, interrupted = evidence.read_cases(rows)
    across_queues = [case.at for case in cases if case.victim.queue != case.preemptor.queue]
    levels = Levels(lambda: evidence.read_charges(across_queues))
    past = _Past(reader, cluster, min(case.at for case in cases), max(case.at for case in cases))

    def judge_case(case: Case) -> Judgement:
        return judge(case, past.setups(case.at), past.watched(case.at), levels)

    judgements = list(map(judge_case, cases))
    # Each kind of evidence is wanted once at most, so this ends.
    while open_ := [n for n, each in enumerate(judgements) if each.wants_bounds or each.wants_states]:
        evidence.add_bounds([cases[n] for n in open_ if judgements[n].wants_bounds])
        evidence.add_states([(rows[n], cases[n]) for n in open_ if judgements[n].wants_states])
        for n in open_:
            judgements[n] = judge_case(cases[n])
    return list(map(Judged, judgements, (case.preemptor.queue for case in cases), interrupted))


class _Periods:
    """Periods that do not overlap, in seconds."""

    def __init__(self, periods: Sequence[Period]) -> None:
        self._starts = [start.timestamp() for start, _ in periods]
        self._ends = [end.timestamp() for _, end in periods]

    def cover(self, since: float, until: float) -> bool:
        index = bisect_right(self._starts, since) - 1
        return index >= 0 and until <= self._ends[index]

    def touch(self, since: float, until: float) -> bool:
        index = bisect_right(self._starts, until) - 1
        return index >= 0 and since <= self._ends[index]

    def just_ended(self, at: float) -> bool:
        return bool(self._ends) and 0 <= at - self._ends[-1] < _REPORTING_DELAY


class _Past:
    """The queues, Kueue's settings and the coverage of one cluster over the time of a batch."""

    def __init__(self, reader: Reader, cluster: str, first: float, last: float) -> None:
        since, until = moment(first - LAG - 1), moment(last + LEAD + 1)
        revisions = revisions_during(reader, cluster, (*TREE_KINDS, SETTINGS), since, until)
        self._stretches = list(stretches(revisions, since, until))
        self._starts = [start.timestamp() for start, _, _ in self._stretches]
        self._first_seen = _first_seen(reader, cluster, revisions)
        self._sightings = sorted(self._first_seen.values())
        self._trees: dict[bytes, QuotaTree] = {}
        self._setups: dict[tuple[int, int], Setup] = {}
        record = reader.records[cluster]
        kept_from = record.pruned_before or EPOCH
        self._spans = {
            kind: _Periods([(max(start, kept_from), end) for start, end in record.spans(kind)])
            for kind in (*VERDICT_KINDS, "Cohort", "LocalQueue")
        }
        self._flowing = record.flowing
        self._filtered = _Periods(merge(record.filtered["Workload"]))
        # Usually each kind was watched either for the whole time of the batch or not at all.
        whole = frozenset(
            kind for kind, spans in self._spans.items() if spans.cover(first - LAG, last + LEAD)
        )
        uniform = whole.issuperset(VERDICT_KINDS) and not any(
            record.spans(k) for k in self._spans.keys() - whole
        )
        unfiltered = not self._filtered.touch(first - LAG, last + LEAD)
        self._unbroken = Watched(True, whole, True) if uniform and unfiltered else None

    def _indexes(self, at: float) -> range:
        return range(bisect_right(self._starts, at - LAG) - 1, bisect_right(self._starts, at + LEAD))

    def setups(self, at: float) -> Iterator[Setup]:
        now = bisect_right(self._starts, at) - 1
        yield self._setup(now, at)
        yield from (self._setup(index, at) for index in reversed(self._indexes(at)) if index != now)

    def _setup(self, index: int, at: float) -> Setup:
        key = index, bisect_right(self._sightings, at)
        if key not in self._setups:
            rows = self._stretches[index][2]
            # Stretches often have the same specs, and then they share all that is worked out for a tree.
            specs = msgspec.json.encode([(row.kind, row.name, row.spec) for row in rows])
            if specs not in self._trees:
                self._trees[specs] = tree_of(rows)
            settings = read_settings(row.spec for row in rows if row.kind == SETTINGS)
            unseen = frozenset((row.kind, row.name) for row in rows if self._first_seen.get(row.uid, at) > at)
            self._setups[key] = Setup(self._trees[specs], settings, unseen)
        return self._setups[key]

    def watched(self, at: float) -> Watched:
        if self._unbroken:
            return self._unbroken
        since = at - LAG
        for index in self._indexes(at):
            # Before there was a ClusterQueue, there was nothing for Kueue's cache to be wrong about.
            if any(row.kind == "ClusterQueue" for row in self._stretches[index][2]):
                since = min(max(since, self._starts[index]), at)
                break
        throughout = frozenset(kind for kind, spans in self._spans.items() if spans.cover(since, at + LEAD))
        then = throughout.issuperset(VERDICT_KINDS) or all(
            self._spans[kind].cover(floor(at), at)
            or (kind in self._flowing and self._spans[kind].just_ended(at))
            for kind in VERDICT_KINDS
        )
        return Watched(then, throughout, not self._filtered.touch(since, at + LEAD))


def _first_seen(reader: Reader, cluster: str, revisions: Sequence[Revision]) -> dict[str, float]:
    """By UID, for objects found with edits behind them: their first revision is backdated to their making."""
    uids = {
        codec.subject_key(cluster, row.uid): row.uid
        for row in revisions
        if row.inferred and row.number == 1 and row.kind in TREE_KINDS
    }
    if not uids:
        return {}
    first = func.min(journal.c.observed_at).label("at")
    statement = (
        select(journal.c.subject, first).where(journal.c.subject.in_(uids)).group_by(journal.c.subject)
    )
    return {uids[row.subject]: row.at.timestamp() for row in reader.rows(statement)}
