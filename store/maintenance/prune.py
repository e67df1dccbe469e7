"""Removes old history, and records that it did."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import Connection

from history.errors import UsageError
from history.journal.chain import LeftOut, Positions, digest
from history.journal.observations import Observation, Pruning, subject_of
from history.kubernetes.events import Event
from history.kubernetes.objects import Ref
from store.journal import codec
from store.journal.entries import COUNTED, JournalEntry, StoredEntry, batches, lock_head
from store.journal.parts import Runs
from store.maintenance.boundary import Boundary
from store.maintenance.turns import Progress
from store.postgres import bulk, schema, tables
from store.postgres.database import Database
from store.projections.events import event_key, project_events
from store.recording.recorder import append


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
    """All or nothing. Writers wait for it, unless it is a dry run."""
    now = datetime.now(UTC)
    if before > now:
        raise UsageError("--before is in the future; only the past can be pruned")
    if dry_run:
        with database.reading() as connection:
            boundary = Boundary(connection, cluster, before)
            entries = sum(
                len(boundary.bygone_entries(batch)) for batch in _older(connection, cluster, before, progress)
            )
            return Pruned(entries, sum(map(len, boundary.bygone_objects())))
    with database.writing() as connection:
        head = lock_head(connection, cluster)
        boundary = Boundary(connection, cluster, before)
        remover = _Remover(connection, cluster, pruned_by=head.seq + 1)
        for batch in _older(connection, cluster, before, progress):
            remover.remove(boundary.bygone_entries(batch))
        positions, objects = remover.finish(), 0
        for uids in boundary.bygone_objects():
            bulk.delete(connection, cluster, uids, *schema.OBJECT_KEYS)
            objects += len(uids)
        if positions.count:
            _shrink_extent(connection, cluster)
            append(
                connection,
                cluster,
                head,
                [Observation("self", now, Pruning(before, positions.count, positions.digest))],
            )
        return Pruned(positions.count, objects)


def _older(
    connection: Connection, cluster: str, before: datetime, progress: Progress
) -> Iterator[list[StoredEntry]]:
    for batch in batches(connection, cluster, before=before):
        yield batch
        progress(len(batch))


class _Remover:
    """Swaps entries for their digests."""

    def __init__(self, connection: Connection, cluster: str, pruned_by: int) -> None:
        self._connection, self._cluster = connection, cluster
        self._runs, self._positions = Runs(pruned_by), Positions()
        # Subjects that lost an Event and may have others, or a later sighting of the same one.
        self._thinned: set[int] = set()
        connection.exec_driver_sql("SET LOCAL kueue_history.pruning = on")

    def remove(self, bygone: list[tuple[StoredEntry, Observation]]) -> None:
        runs, event_keys, subjects = [], [], set()
        for stored, observation in bygone:
            runs += self._runs.add(stored.seq, digest(stored.observed_at, codec.unpack(stored.body)))
            if isinstance(observation.object, Event):
                event_keys.append(event_key(self._cluster, observation.object))
                subjects.add(stored.subject)
        self._keep(runs)
        bulk.execute(
            self._connection,
            """WITH gone AS (DELETE FROM events WHERE id = ANY(%(events)s::bigint[]))
               DELETE FROM journal WHERE cluster = %(cluster)s AND seq = ANY(%(seqs)s::bigint[])""",
            cluster=self._cluster,
            events=event_keys,
            seqs=[stored.seq for stored, _ in bygone],
        )
        self._thinned = _with_entries(self._connection, self._thinned | subjects)

    def finish(self) -> Positions:
        self._keep(self._runs.end())
        for subject in self._thinned:
            sql = f"SELECT seq, body FROM journal WHERE subject = %(subject)s AND {COUNTED} ORDER BY seq + 0"
            rows = bulk.execute(self._connection, sql, subject=subject)
            remaining = ((seq, codec.read(body)) for seq, body in rows)
            project_events(
                self._connection,
                self._cluster,
                [JournalEntry(seq, subject_of(each), each) for seq, each in remaining],
            )
        return self._positions

    def _keep(self, runs: list[LeftOut]) -> None:
        for run in runs:
            self._positions.add(run)
        bulk.copy_tuples(
            self._connection,
            tables.pruned,
            ((run.seq, run.pruned_by, self._cluster, run.digests) for run in runs),
        )


def _with_entries(connection: Connection, subjects: Collection[int]) -> set[int]:
    sql = """SELECT wanted FROM unnest(%(subjects)s::bigint[]) AS wanted
             WHERE EXISTS (SELECT FROM journal WHERE subject = wanted)"""
    return {subject for (subject,) in bulk.execute(connection, sql, subjects=subjects)}


def _shrink_extent(connection: Connection, cluster: str) -> None:
    bulk.execute(
        connection,
        f"""UPDATE extents SET (first_at, last_at) = (
               SELECT min(observed_at), max(observed_at) FROM journal
               WHERE cluster = %(cluster)s AND subject <> %(no_subject)s AND {COUNTED}
           ) WHERE cluster = %(cluster)s""",
        cluster=cluster,
        no_subject=codec.subject_key(cluster, Ref()),
    )
