"""Recreates the projections from the journal."""

from collections.abc import Callable

from sqlalchemy import Connection, delete

from history.journal.observations import subject_of
from store.journal import codec
from store.journal.entries import JournalEntry, batches, lock_head
from store.postgres import schema
from store.postgres.database import Database
from store.projections.batch import project

Progress = Callable[[int], object]


def rebuild(database: Database, cluster: str, progress: Progress = lambda entries: None) -> int:
    """Returns the number of entries read. Until it commits, readers see the old answers and writers wait."""
    with database.writing() as connection:
        lock_head(connection, cluster)
        for table in schema.PROJECTIONS:
            connection.execute(delete(table).where(table.c.cluster == cluster))
        return replay(connection, cluster, progress)


def replay(connection: Connection, cluster: str, progress: Progress) -> int:
    """Projects the whole journal into tables that hold nothing of this cluster."""
    count = 0
    for batch in batches(connection, cluster):
        observations = [codec.read(stored.body) for stored in batch]
        entries = [
            JournalEntry(stored.seq, subject_of(observation), observation)
            for stored, observation in zip(batch, observations, strict=True)
        ]
        project(connection, cluster, entries)
        count += len(batch)
        progress(len(batch))
    return count
