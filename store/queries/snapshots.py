"""Loads what the model of admission needs. It hides nothing: callers check what they may show of it."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from functools import cache, cached_property
from operator import itemgetter

from sqlalchemy import exists, select

from history.admission.record.excerpts import Excerpts
from history.admission.record.readings import Readings
from history.admission.record.sweep import BoundPod, Sweep
from history.admission.setup.configuration import KINDS, configuration_of
from history.admission.setup.settings import BLOCK_ADMISSION, FAIR_SHARING
from history.admission.setup.tree import QuotaNode
from history.admission.state.snapshot import Snapshot
from history.journal.spans import merge
from history.kubernetes.objects import Config, Workload
from history.lifecycle.life import Life
from history.lifecycle.revisions import Revision, newest_of_each_name, stretches
from history.times import NEVER, Period
from store.journal import codec
from store.journal.states import texts_about, texts_around
from store.postgres import bulk
from store.postgres.schema import attempts, overlaps, pods
from store.queries.reading.reader import Reader
from store.queries.reading.revisions import OVERLAPS, revisions_during

_COVERED_KINDS = ("Workload", "ClusterQueue", "LocalQueue", "Cohort", "Node", "Pod")


def snapshot_at(
    reader: Reader, cluster: str, moment: datetime, queues: Collection[str] | None = None
) -> Snapshot:
    """Has the Workloads of the cohort trees of these ClusterQueues, or of all, and those with no queue."""
    return sweep_of(reader, cluster, moment, moment, queues).advance(moment)


def sweep_of(
    reader: Reader, cluster: str, since: datetime, until: datetime, queues: Collection[str] | None = None
) -> Sweep:
    """As `snapshot_at`, for each moment of a window and its ends."""
    return Sweeps(reader, cluster).of(since, until, queues)


class Sweeps:
    """Several sweeps of one cluster, which share what has been read."""

    def __init__(self, reader: Reader, cluster: str) -> None:
        self._reader, self._cluster = reader, cluster
        self._excerpts: dict[str, Excerpts] = {}
        self._parse, self._time_of = cache(codec.parse), cache(codec.time_of)
        self.readings = Readings()

    def of(self, since: datetime, until: datetime, queues: Collection[str] | None = None) -> Sweep:
        reader, cluster = self._reader, self._cluster
        revisions = revisions_during(reader, cluster, KINDS, since, until)
        wanted: list[QuotaNode] = []
        placed: set[str] = set()
        with_topology: set[str] = set()
        blocks = knows_fair_sharing = False
        for _, _, in_force in stretches(revisions, since, until):
            configuration = self.readings.configuration(in_force)
            with_topology |= {name for name, flavor in configuration.flavors.items() if flavor.topology}
            nodes = configuration.tree.queues.values()
            roots = {each.root for each in nodes if queues is None or each.name in queues}
            wanted += (each for each in nodes if each.root in roots)
            placed |= {
                each.name for each in nodes if any(flavor in with_topology for flavor, _ in each.quotas)
            }
            blocks |= configuration.settings.recorded.get(BLOCK_ADMISSION, False)
            knows_fair_sharing |= FAIR_SHARING in configuration.settings.recorded
        names = {each.name for each in wanted}
        needs_nodes = not placed.isdisjoint(names)
        # Nodes are shared between cohort trees, and so is a block on admissions.
        scope = None if queues is None or blocks else {"", *queues, *names, *(placed if needs_nodes else ())}
        reporting = _reporting(revisions, wanted, knows_fair_sharing)
        return Sweep(
            revisions + (revisions_during(reader, cluster, ["Node"], since, until) if needs_nodes else []),
            self._workload_lives(_workloads(reader, cluster, since, until, scope), since, until),
            self._queue_lives(reporting, since, until),
            _pods(reader, cluster, since, until, with_topology) if needs_nodes else (),
            self._unrecorded,
            self.readings,
        )

    def of_setups(
        self, recorded: list[Revision], revisions: list[Revision], since: datetime, until: datetime
    ) -> Sweep:
        """With no Workloads, and with `revisions` in the place of those that are on record."""
        reader, cluster, last = self._reader, self._cluster, configuration_of(newest_of_each_name(revisions))
        placed = {name for name, flavor in last.flavors.items() if flavor.topology}
        reporting = _reporting(
            recorded, list(last.tree.queues.values()), FAIR_SHARING in last.settings.recorded
        )
        return Sweep(
            revisions + (revisions_during(reader, cluster, ["Node"], since, until) if placed else []),
            (),
            self._queue_lives(sorted(reporting), since, until),
            _pods(reader, cluster, since, until, placed) if placed else (),
            self._unrecorded,
        )

    def _workload_lives(self, uids: list[str], since: datetime, until: datetime) -> Iterator[Life[Workload]]:
        keys = {codec.subject_key(self._cluster, uid): uid for uid in uids if uid not in self._excerpts}
        texts = texts_about(self._reader.connection, keys)
        self._excerpts |= {uid: Excerpts(texts.pop(key, ())) for key, uid in keys.items()}
        return (Life(list(map(self._parse, self._excerpts[uid].around(since, until)))) for uid in uids)

    def _queue_lives(self, uids: Collection[str], since: datetime, until: datetime) -> Iterator[Life[Config]]:
        """A queue lives as long as the record, so only a part of its life is read."""
        keys = [codec.subject_key(self._cluster, uid) for uid in uids]
        texts = texts_around(self._reader.connection, keys, since, until)
        for key in keys:
            dated = sorted(((self._time_of(each), each) for each in texts[key]), key=itemgetter(0))
            before = bisect_left(dated, since, key=itemgetter(0))
            if before and isinstance(self._parse(dated[before - 1][1]).object, Config):
                first = dated[before - 1][0]
                wanted = [each for at, each in dated if first <= at <= until]
            else:
                wanted = texts_about(self._reader.connection, [key])[key]
            yield Life(list(map(self._parse, wanted)))

    @cached_property
    def _unrecorded(self) -> Callable[[datetime], frozenset[str]]:
        return _unrecorded(self._reader, self._cluster)


def _reporting(revisions: list[Revision], wanted: list[QuotaNode], knows_fair_sharing: bool) -> set[str]:
    """The LocalQueues whose usage orders a line, and one ClusterQueue to show whether fair sharing is on."""
    by_usage = {each.name for each in wanted if each.shares_by_usage}
    uids = {
        each.uid
        for each in revisions
        if each.kind == "LocalQueue" and each.spec.get("clusterQueue") in by_usage
    }
    queues = [each.uid for each in revisions if each.kind == "ClusterQueue" and not each.ended_at]
    queues = queues or [each.uid for each in revisions if each.kind == "ClusterQueue"]
    return uids | set(() if knows_fair_sharing else queues[:1])


def _workloads(
    reader: Reader, cluster: str, since: datetime, until: datetime, queues: set[str] | None
) -> list[str]:
    sql = f"""SELECT workload_uid FROM phases WHERE {OVERLAPS} AND cluster = %(cluster)s
              AND (%(queues)s::text[] IS NULL OR cluster_queue = ANY(%(queues)s::text[]))"""
    wanted = {"cluster": cluster, "since": since, "until": until, "queues": queues}
    return sorted({uid for (uid,) in bulk.execute(reader.connection, sql, **wanted)})


def _pods(
    reader: Reader, cluster: str, since: datetime, until: datetime, with_topology: set[str]
) -> list[BoundPod]:
    """Kueue counts a Pod that it placed by its Workload's assignment, and not by where it is bound."""
    placed = exists().where(
        attempts.c.workload_uid == pods.c.workload_uid,
        attempts.c.cluster == cluster,
        attempts.c.flavors.bool_op("&&")(sorted(with_topology)),
    )
    statement = select(pods.c.uid, pods.c.node, pods.c.requests, pods.c.scheduled_at, pods.c.ended_at).where(
        pods.c.cluster == cluster,
        pods.c.scheduled_at.is_not(None),
        overlaps(pods, since, until, "scheduled_at"),
        ~placed,
    )
    return [BoundPod._make(row) for row in reader.rows(statement)]


def _unrecorded(reader: Reader, cluster: str) -> Callable[[datetime], frozenset[str]]:
    record = reader.records[cluster]
    spans = {kind: record.spans(kind) for kind in _COVERED_KINDS}
    filtered = {kind: merge(record.filtered.get(kind, ())) for kind in _COVERED_KINDS}

    def covers(periods: list[Period], moment: datetime) -> bool:
        index = bisect_right(periods, moment, key=itemgetter(0))
        return index > 0 and moment <= periods[index - 1][1]

    def next_edge(periods: list[Period], moment: datetime) -> datetime:
        index = bisect_right(periods, moment, key=itemgetter(0))
        if covers(periods, moment):
            return periods[index - 1][1]
        return periods[index][0] if index < len(periods) else NEVER

    def lacks(kind: str, moment: datetime) -> bool:
        if covers(filtered[kind], moment) or not spans[kind]:
            return True
        return not covers(spans[kind], moment) and bool(record.gaps([kind], moment, moment, reader.now))

    # Until the next edge of a span, unless the moment is in none.
    settled: tuple[datetime, datetime, frozenset[str]] = NEVER, NEVER, frozenset()

    def at(moment: datetime) -> frozenset[str]:
        nonlocal settled
        if settled[0] <= moment < settled[1]:
            return settled[2]
        found = frozenset(kind for kind in _COVERED_KINDS if lacks(kind, moment))
        if all(covers(each, moment) for each in spans.values() if each):
            until = min(next_edge(each, moment) for each in (*spans.values(), *filtered.values()))
            settled = moment, until, found
        return found

    return at
