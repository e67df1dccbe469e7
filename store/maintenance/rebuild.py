"""Builds the projections anew beside those in use, catches up with the journal, and swaps them in."""

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from sqlalchemy import Connection

from history.errors import HistoryError
from store.journal.blocks import StoredEntry
from store.journal.entries import after, plan_by_key
from store.maintenance.turns import Progress, alone, snapshot, with_tables_locked
from store.postgres import bulk, schema, staging
from store.postgres.database import Database
from store.recording.projecting import project_what_can_be, standings

_BATCH = 10_000
# So few entries can be left for when the writers wait.
_LAST_STRETCH = 500


def rebuild(
    database: Database, cluster: str | None = None, progress: Progress = lambda entries: None
) -> Counter[str]:
    """Of one cluster, or of all. Returns how many entries of each were read."""
    with alone(database, progress) as connection:
        return Rebuild(connection, progress).run(only=cluster)


class Rebuild:
    def __init__(
        self,
        connection: Connection,
        progress: Progress,
        before_batch: Callable[[str, Sequence[StoredEntry]], None] = lambda cluster, entries: None,
        with_swap: Callable[[], None] = lambda: None,
    ) -> None:
        self._connection, self._progress = connection, progress
        self._before_batch, self._with_swap = before_batch, with_swap
        self._read: Counter[str] = Counter()

    def run(self, only: str | None = None) -> Counter[str]:
        connection = self._connection
        with connection.begin():
            staging.create(connection)
        try:
            if only:
                self._copy_all_but(only)
            self._catch_up()
            with connection.begin():
                tables = staging.locked_by_swap(connection)
                staging.enter(connection)
                staging.analyze(connection)
            with_tables_locked(connection, tables, self._swap, self._catch_up)
        except BaseException:
            # If the disk is full, this frees it. Whatever a lost connection leaves, the next attempt drops.
            if not connection.invalidated:
                with suppress(Exception), connection.begin():
                    staging.discard(connection)
            raise
        return self._read

    def _copy_all_but(self, cluster: str) -> None:
        with snapshot(self._connection):
            for table in (schema.projected, *schema.PROJECTIONS):
                sql = f"""INSERT INTO {staging.STAGING}.{table.name}
                          SELECT * FROM {table.name} WHERE cluster <> %(cluster)s"""
                bulk.execute(self._connection, sql, cluster=cluster)

    def _catch_up(self) -> None:
        read = _BATCH
        while read > _LAST_STRETCH:
            with snapshot(self._connection):
                read = self._step()
            self._progress(read)

    def _step(self) -> int:
        """One batch for each cluster that is behind. Returns the number of entries read."""
        connection, read = self._connection, 0
        staging.enter(connection)
        plan_by_key(connection)
        for cluster, standing in standings(connection).items():
            if standing.skipped > _LAST_STRETCH and 2 * standing.skipped > standing.position:
                raise HistoryError(
                    f"most entries of cluster {cluster} could not be projected, so the answers stay as "
                    "they were. The log says where it failed; please report it."
                )
            if entries := after(connection, cluster, standing.position, _BATCH):
                self._before_batch(cluster, entries)
                project_what_can_be(connection, cluster, entries, standing.position)
                self._read[cluster] += len(entries)
                read += len(entries)
        return read

    def _swap(self) -> bool:
        staging.enter(self._connection)
        for cluster, standing in standings(self._connection).items():
            if after(self._connection, cluster, standing.position + 4 * _LAST_STRETCH, 1):
                return False
        while self._step():
            pass
        plan_by_key(self._connection, on=False)
        staging.swap(self._connection)
        self._with_swap()
        return True
