"""The queues, Kueue's settings and the coverage of one cluster, over the time of a batch of decisions."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime
from math import floor
from operator import itemgetter

from history.admission.record.readings import Readings
from history.admission.setup.configuration import running_settings
from history.admission.setup.settings import BLOCK_ADMISSION, read_settings
from history.journal.spans import merge
from history.kubernetes.kinds import SETTINGS
from history.lifecycle.revisions import Revision, stretches
from history.times import EPOCH, Period, from_seconds
from history.verdicts.circumstances import LAG, LEAD, VERDICT_KINDS, Setup, Watched
from store.journal import codec
from store.journal.entries import first_observed
from store.postgres import bulk
from store.queries.reading.quota import TREE_KINDS
from store.queries.reading.reader import Reader
from store.queries.reading.revisions import revisions_during

# A running watcher reports how far a quiet stream has got only now and then.
_REPORTING_DELAY = 30.0

# Under blockAdmission, the Workload at which a cycle halts waits for `pods-ready` until the cycle goes on.
_BLOCKS = """
    SELECT place - 1 AS place, date_part('epoch', min(p.started_at)) AS since
    FROM unnest(%(ats)s::float8[], %(births)s::float8[]) WITH ORDINALITY AS e (at, born, place)
    JOIN phases p
         ON tstzrange(started_at, ended_at, '[)') && tstzrange(to_timestamp(born), to_timestamp(at), '[]')
    WHERE p.cause = 'pods-ready' AND p.cluster = %(cluster)s AND NOT EXISTS (
        SELECT FROM attempts a WHERE (a.workload_uid, a.cluster) = (p.workload_uid, p.cluster)
        AND a.reserved_at BETWEEN p.started_at AND to_timestamp(e.at - %(lag)s))
    GROUP BY 1"""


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


def _near(spans: list[Period], since: datetime, until: datetime) -> list[Period]:
    """Those that touch the window, and one on each side."""
    first, last = (bisect_right(spans, each, key=itemgetter(0)) for each in (since, until))
    return spans[max(first - 2, 0) : last + 1]


class Past:
    """From `first`, the oldest moment that Kueue may have decided on, to the `last` decision."""

    def __init__(
        self, reader: Reader, cluster: str, first: float, last: float, readings: Readings | None = None
    ) -> None:
        since, until = from_seconds(first - 1), from_seconds(last + LEAD + 1)
        self._reader, self._cluster = reader, cluster
        revisions = revisions_during(reader, cluster, (*TREE_KINDS, SETTINGS), since, until)
        self._stretches = list(stretches(revisions, since, until))
        self._starts = [start.timestamp() for start, _, _ in self._stretches]
        self._first_seen = _first_seen(reader, cluster, revisions)
        self._sightings = sorted(self._first_seen.values())
        self._readings = readings or Readings()
        self._setups: dict[tuple[int, int], Setup] = {}
        record = reader.records[cluster]
        kept_from = record.pruned_before or EPOCH
        self._spans = {
            kind: _Periods(
                [(max(start, kept_from), end) for start, end in _near(record.spans(kind), since, until)]
            )
            for kind in (*VERDICT_KINDS, "Cohort", "LocalQueue", "ResourceFlavor")
        }
        self._holes = {
            (kind, name): _Periods(merge([*holes.own, *holes.fringes]))
            for kind in self._spans
            for name in record.namespaces.get(kind, ())
            for holes in record.holes(kind, name).values()
        }
        self._flowing = record.flowing
        self._filtered = _Periods(merge(record.filtered["Workload"]))
        # Two short cuts for `watched`. Usually each kind was watched for the whole batch or not at all,
        self._whole = frozenset(
            kind for kind, spans in self._spans.items() if spans.cover(first, last + LEAD)
        )
        self._partly = {
            kind: self._spans[kind] for kind in self._spans.keys() - self._whole if record.spans(kind)
        }
        uniform = self._whole.issuperset(VERDICT_KINDS) and not self._partly
        unfiltered = not self._filtered.touch(first, last + LEAD)
        # or else all kinds were watched at the same times.
        kinds = frozenset(kind for kind in self._spans if record.spans(kind))
        alike = kinds.issuperset(VERDICT_KINDS) and all(
            record.spans(kind) == record.spans("Workload") for kind in kinds
        )
        self._alike = Watched(True, kinds, True) if alike else None
        self._unbroken = Watched(True, self._whole, True) if uniform and unfiltered else None

    def _indexes(self, since: float, at: float) -> range:
        return range(bisect_right(self._starts, since) - 1, bisect_right(self._starts, at + LEAD))

    def setups(self, since: float, at: float) -> Iterator[Setup]:
        now = bisect_right(self._starts, at) - 1
        yield self._setup(now, at)
        yield from (self._setup(index, at) for index in reversed(self._indexes(since, at)) if index != now)

    def _setup(self, index: int, at: float) -> Setup:
        key = index, bisect_right(self._sightings, at)
        if key not in self._setups:
            rows = self._stretches[index][2]
            settings = read_settings(running_settings([row for row in rows if row.kind == SETTINGS]))
            unseen = frozenset((row.kind, row.name) for row in rows if self._first_seen.get(row.uid, at) > at)
            self._setups[key] = Setup(self._readings.tree(rows), settings, unseen)
        return self._setups[key]

    def watched(self, since: float, at: float, namespaces: Sequence[str | None]) -> Watched:
        """`namespaces` are those of the Workloads that the decision was about."""
        if self._unbroken:
            return self._unbroken
        if (
            self._alike
            and self._spans["Workload"].cover(since, at + LEAD)
            and not self._filtered.touch(since, at + LEAD)
        ):
            return self._alike
        for index in self._indexes(since, at):
            # Before there was a ClusterQueue, there was nothing for Kueue's cache to be wrong about.
            if any(row.kind == "ClusterQueue" for row in self._stretches[index][2]):
                since = min(max(since, self._starts[index]), at)
                break
        throughout = self._whole.union(
            [kind for kind, spans in self._partly.items() if spans.cover(since, at + LEAD)]
        )
        then = throughout.issuperset(VERDICT_KINDS) or all(
            self._spans[kind].cover(floor(at), at)
            or (kind in self._flowing and self._spans[kind].just_ended(at))
            for kind in VERDICT_KINDS
        )
        for (kind, name), holes in self._holes.items():
            if name in namespaces and holes.touch(since, at + LEAD):
                throughout -= {kind}
                then &= kind not in VERDICT_KINDS or not holes.touch(floor(at), at)
        return Watched(then, throughout, not self._filtered.touch(since, at + LEAD))

    def oldest_snapshots(self, decisions: Sequence[tuple[float, float]]) -> list[float]:
        """For each decision's moment and its Workload's creation, the oldest state that it can rest on.

        Under blockAdmission a cycle can halt for long, and then goes on with its old snapshot.
        """
        ats, births = [at for at, _ in decisions], [min(each) for each in decisions]
        sql = {"ats": ats, "births": births, "cluster": self._cluster, "lag": LAG}
        blocks = {row.place: row.since for row in bulk.execute(self._reader.connection, _BLOCKS, **sql)}
        oldest = []
        for place, (at, born) in enumerate(zip(ats, births, strict=True)):
            # The Workload that blocked may be in a namespace that is not recorded.
            may_block = next(self.setups(at, at)).settings.recorded.get(BLOCK_ADMISSION, True)
            unseen = may_block and self._filtered.touch(at - LAG, at)
            oldest.append((born if unseen else max(born, blocks.get(place, at))) - LAG)
        return oldest


def _first_seen(reader: Reader, cluster: str, revisions: Sequence[Revision]) -> dict[str, float]:
    """By UID, for objects found with edits behind them: their first revision is backdated to their making."""
    uids = {
        codec.subject_key(cluster, row.uid): row.uid
        for row in revisions
        if row.inferred and row.number == 1 and row.kind in TREE_KINDS
    }
    return {uids[subject]: at.timestamp() for subject, at in first_observed(reader.connection, uids).items()}
