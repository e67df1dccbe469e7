"""Removes old history, and records that it did. It chooses on a snapshot, and removes in short steps."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple, cast

from sqlalchemy import Connection

from history.errors import HistoryError, UsageError
from history.journal.chain import Positions
from history.journal.observations import Observation, Pruning, name_identity, subject_of
from history.kubernetes.events import Event
from history.kubernetes.objects import Ref
from history.lifecycle.retention.outlines import Outline, concerned_by
from history.lifecycle.retention.selection import Bygone
from history.times import EPOCH, TICK
from store.journal import codec, sealing
from store.journal.blocks import StoredEntry
from store.journal.entries import COUNTED, JournalEntry, batches, heads, lock_head
from store.journal.parts import keep_digests
from store.maintenance.boundary import Boundary, last_sign_of_a_watcher
from store.maintenance.turns import Progress, alone, snapshot
from store.postgres import bulk, schema, tables
from store.postgres.database import Database
from store.projections.events import event_key, project_events
from store.projections.preemption_counts import recounting
from store.recording.projecting import standings
from store.recording.recorder import append

_STEP_ENTRIES = 4000

_RETIRE = """
    INSERT INTO retired SELECT *, %(cluster)s
    FROM unnest(%(subjects)s::bigint[], %(ends)s::timestamptz[], %(finished)s::boolean[])
    ON CONFLICT (subject) DO UPDATE SET before = excluded.before, finished = excluded.finished"""
# Events that were being published as their object went, or whose object turned out to be another.
_SWEEP_FEED = """
    DELETE FROM feed WHERE cluster = %(cluster)s AND last_at < %(before)s
        AND NOT EXISTS (SELECT FROM objects WHERE (uid, cluster) = (feed.uid, feed.cluster))"""
_OF_OBJECTS = "cluster = %(cluster)s AND subject <> %(no_subject)s"
# The last is looked for only when it has gone, which takes a prune of the whole record.
_SHRINK_EXTENT = f"""
    UPDATE extents SET first_at = CASE WHEN first_at < %(first)s THEN first_at ELSE least(
            (SELECT first_at FROM blocks WHERE {_OF_OBJECTS} AND lasting ORDER BY first_at LIMIT 1),
            (SELECT first_at FROM blocks WHERE {_OF_OBJECTS} AND NOT lasting ORDER BY first_at LIMIT 1),
            (SELECT min(observed_at) FROM journal WHERE {_OF_OBJECTS} AND {COUNTED})) END,
        last_at = CASE WHEN last_at > %(last)s THEN last_at ELSE greatest(
            (SELECT max(last_at) FROM blocks WHERE {_OF_OBJECTS}),
            (SELECT max(observed_at) FROM journal WHERE {_OF_OBJECTS} AND {COUNTED})) END
    WHERE cluster = %(cluster)s"""


class Pruned(NamedTuple):
    entries: int
    objects: int


def prune(
    database: Database,
    cluster: str,
    before: datetime,
    progress: Progress = lambda entries: None,
    *,
    dry_run: bool = False,
) -> Pruned:
    """Each step takes whole objects and leaves a record that verifies, so it can be stopped and run again."""
    if before > datetime.now(UTC):
        raise UsageError("--before is in the future; only the past can be pruned")
    if dry_run:
        with database.reading() as reading:
            _require_current(reading, cluster)
            return _total(map(_count, _steps(Boundary(reading, cluster, before, progress).pieces())))
    with alone(database, progress) as connection, database.reading() as reading:
        _require_current(reading, cluster)
        remover = _Remover(connection, cluster, before, heads(reading, cluster)[cluster].seq, progress)
        pruned = _total(map(remover.remove, _steps(Boundary(reading, cluster, before, progress).pieces())))
        with connection.begin():
            bulk.execute(connection, _SWEEP_FEED, cluster=cluster, before=before)
        return pruned


def _require_current(connection: Connection, cluster: str) -> None:
    standing = standings(connection).get(cluster)
    if standing and not standing.current:
        raise HistoryError(
            f"the projections of cluster {cluster} are not current ({standing.behind:,} entries behind), "
            "so it is not pruned: run `kueue-history rebuild` first"
        )


def _steps(pieces: Iterable[Bygone]) -> Iterator[list[Bygone]]:
    step, size = [], 0
    for piece in pieces:
        step.append(piece)
        size += sum(map(len, piece.positions.values()))
        if size >= _STEP_ENTRIES:
            yield step
            step, size = [], 0
    if step:
        yield step


def _count(pieces: Sequence[Bygone]) -> Pruned:
    entries = sum(len(own) for piece in pieces for own in piece.positions.values())
    objects = [each for piece in pieces for each in piece.objects]
    return Pruned(
        entries,
        sum(
            each.fate != "unseen" or each.ref.kind in ("Pod", "Workload") for each in objects if each.lifetime
        ),
    )


def _total(counts: Iterable[Pruned]) -> Pruned:
    return Pruned(*map(sum, zip(Pruned(0, 0), *counts, strict=True)))


class _Remover:
    """Swaps entries for their digests, but spares whatever has been heard of since the snapshot."""

    def __init__(
        self, connection: Connection, cluster: str, before: datetime, seq: int, progress: Progress
    ) -> None:
        self._connection, self._cluster, self._before = connection, cluster, before
        self._heard_to, self._progress = seq, progress
        self._spared: set[str] = set()
        self._began_at = datetime.now(UTC)

    def remove(self, step: list[Bygone]) -> Pruned:
        connection, cluster = self._connection, self._cluster
        # First without the lock, which leaves little to read under it.
        with snapshot(connection):
            self._hear_the_news()
        with connection.begin():
            head = lock_head(connection, cluster)
            _require_current(connection, cluster)
            self._hear_the_news()
            if (last_sign_of_a_watcher(connection, cluster) or EPOCH) > self._began_at:
                self._spared.update(
                    each.who for piece in step for each in piece.objects if each.fate == "lost"
                )
            pieces = [piece for piece in step if not self._is_spared(piece)]
            if positions := self._positions(pieces):
                removed, neighbours = sealing.remove(connection, cluster, positions)
                self._forget([each for piece in pieces for each in piece.objects], removed, neighbours)
                summed = Positions()
                for run in keep_digests(connection, cluster, removed, head.seq + 1):
                    summed.add(run)
                pruning = Pruning(self._before, summed.count, summed.digest)
                append(connection, cluster, head, [Observation("self", datetime.now(UTC), pruning)])
        self._progress(0)
        return _count(pieces)

    def _hear_the_news(self) -> None:
        for batch in batches(self._connection, self._cluster, seq=self._heard_to):
            self._spared.update(who for entry in batch for who in concerned_by(codec.parse(entry.text)))
            self._heard_to = batch[-1].seq

    def _is_spared(self, piece: Bygone) -> bool:
        if self._spared.isdisjoint(
            who for each in piece.objects for who in (each.who, name_identity(each.ref))
        ):
            return False
        self._spared |= piece.needs | {each.who for each in piece.objects}
        return True

    def _positions(self, pieces: Sequence[Bygone]) -> dict[int, list[int]]:
        positions: dict[int, list[int]] = defaultdict(list)
        for piece in pieces:
            for who, own in piece.positions.items():
                positions[codec.subject_key(self._cluster, who)] += own
        return positions

    def _forget(
        self, objects: Sequence[Outline], removed: Sequence[StoredEntry], neighbours: Sequence[StoredEntry]
    ) -> None:
        connection, cluster = self._connection, self._cluster
        uids = [each.who for each in objects]
        with recounting(connection, cluster, dict.fromkeys(uids, EPOCH)):
            bulk.delete(connection, cluster, uids, *schema.OBJECT_KEYS)
        bulk.delete(connection, cluster, uids, tables.feed.c.uid)
        undeleted = [each for each in objects if each.fate in ("finished", "lost")]
        bulk.execute(
            connection,
            _RETIRE,
            cluster=cluster,
            subjects=[codec.subject_key(cluster, each.who) for each in undeleted],
            ends=[(each.last_at or EPOCH) + TICK for each in undeleted],
            finished=[each.fate == "finished" for each in undeleted],
        )
        events = _events_among(removed)
        bulk.execute(
            connection,
            """DELETE FROM events USING unnest(%(ids)s::bigint[], %(positions)s::bigint[]) AS gone (i, s)
               WHERE id = i AND seq = s""",
            ids=[event_key(cluster, cast("Event", each.observation.object)) for each in events],
            positions=[each.seq for each in events],
        )
        # An Event can have lost its newest sighting and kept another.
        in_tail = sealing.tail_of(connection, {each.subject for each in removed})
        project_events(connection, cluster, _events_among(sorted([*neighbours, *in_tail])))
        times = [each.observed_at for each in removed]
        no_subject = codec.subject_key(cluster, Ref())
        bulk.execute(
            connection,
            _SHRINK_EXTENT,
            cluster=cluster,
            first=min(times),
            last=max(times),
            no_subject=no_subject,
        )


def _events_among(entries: Sequence[StoredEntry]) -> list[JournalEntry]:
    likely = ((each.seq, codec.parse(each.text)) for each in entries if b'"event"' in each.text)
    return [
        JournalEntry(seq, subject_of(each), each) for seq, each in likely if isinstance(each.object, Event)
    ]
