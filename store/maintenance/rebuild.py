"""Recreates the projections from the journal."""

from collections.abc import Callable

from sqlalchemy import Connection, delete

from history.journal.observations import subject_of
from store.journal import codec
from store.journal.entries import JournalEntry, batches, heads, lock_head, set_aside_positions
from store.postgres import schema
from store.postgres.database import Database
from store.projections.batch import project

Progress = Callable[[int], object]


def rebuild(database: Database, cluster: str, progress: Progress = lambda entries: None) -> int:
    """Returns the number of entries read. Until it commits, readers see the old answers and writers wait."""
    with database.writing() as connection:
        return _rebuild(connection, cluster, progress)


def upgrade(database: Database, progress: Progress = lambda entries: None) -> None:
    """Migrates the schema and, in the same transaction, projects the journal by this release's rules."""

    def rebuild_all(connection: Connection) -> None:
        for cluster in heads(connection):
            _rebuild(connection, cluster, progress)

    database.migrate(rebuild_all)


def _rebuild(connection: Connection, cluster: str, progress: Progress) -> int:
    lock_head(connection, cluster)
    for table in schema.PROJECTIONS:
        connection.execute(delete(table).where(table.c.cluster == cluster))
    return replay(connection, cluster, progress)


def replay(connection: Connection, cluster: str, progress: Progress) -> int:
    """Projects the whole journal into tables that hold nothing of this cluster."""
    count, set_aside = 0, set_aside_positions(connection, cluster)
    for batch in batches(connection, cluster):
        observations = [codec.read(stored.body) for stored in batch]
        entries = [
            JournalEntry(stored.seq, subject_of(observation), observation)
            for stored, observation in zip(batch, observations, strict=True)
            if stored.seq not in set_aside
        ]
        project(connection, cluster, entries)
        count += len(batch)
        progress(len(batch))
    return count
