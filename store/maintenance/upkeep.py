"""What keeps a store small and quick, and runs by itself: sealing, statistics and catching up."""

from datetime import UTC, datetime

from history.times import NEVER
from store.journal import sealing
from store.journal.entries import heads, lock_head
from store.maintenance.turns import Progress, try_with_tables_locked
from store.postgres import bulk, staging
from store.postgres.database import Database, translated_errors
from store.recording.projecting import catch_up, standings

_CATCH_UP_ENTRIES = 5000
_CATCH_UP_SECONDS = 0.5
# A watcher's batch waits for a step of sealing, and its process keeps the memory that one took.
_WATCHERS_STEP = 1000
# A tail with no more rows is copied in a moment.
_SHORT_TAIL = 50_000
# In bytes: what a tail may take beyond twice what its rows need, at rest and under a watcher.
_SPARE_ROOM = 2**17
_WORKING_ROOM = 2**26
_ROOM_FOR_A_ROW = 1000
# Through the index, so that it reads the rows that are left and not the empty room.
_COPY_TAIL = """SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off;
                SET LOCAL statement_timeout = '1s'; CLUSTER journal USING journal_pkey"""


def tidy(database: Database, cluster: str, progress: Progress = lambda entries: None) -> None:
    """For a watcher to call now and then."""
    _catch_up(database, cluster, progress)
    seal(database, cluster, datetime.now(UTC) - sealing.QUIET, progress, _WATCHERS_STEP)
    _look_after_tables(database, _WORKING_ROOM)


def settle(database: Database, cluster: str, progress: Progress = lambda entries: None) -> None:
    """After an import or a migration: seals everything, and gives back the room that the tail took."""
    _catch_up(database, cluster, progress)
    seal(database, cluster, NEVER, progress)
    _look_after_tables(database, _SPARE_ROOM)


def seal(database: Database, cluster: str, quiet_since: datetime, progress: Progress, size: int = 0) -> int:
    """Seals what is due in the tail as it is now. Returns how many entries that was."""
    with database.reading() as connection:
        head = heads(connection).get(cluster)
    sealed, seq = 0, 0
    while head and seq < head.seq:
        with database.writing() as connection:
            lock_head(connection, cluster)
            quiet_from = head.seq - sealing.QUIET_ENTRIES
            step = sealing.seal_step(connection, cluster, seq, quiet_since, quiet_from, size or sealing.STEP)
        sealed, seq = sealed + step.sealed, step.seq or head.seq
        progress(step.sealed)
    return sealed


def _catch_up(database: Database, cluster: str, progress: Progress) -> None:
    position = -1
    while True:
        with database.writing() as connection:
            standing = standings(connection).get(cluster)
            if not standing or standing.position in (position, standing.head_seq):
                return
            position = standing.position
            lock_head(connection, cluster)
            catch_up(connection, cluster, _CATCH_UP_ENTRIES, _CATCH_UP_SECONDS)
        progress(0)


def _look_after_tables(database: Database, spare: int) -> None:
    # First, since a vacuum would hide how much they have grown.
    with database.writing() as connection:
        staging.analyze(connection)
    _shrink_tail(database, spare)


def _shrink_tail(database: Database, spare: int) -> None:
    """Vacuuming only lets the room be used again. If others are in the way, that has to do."""
    with translated_errors(), database.engine.connect() as connection:
        with connection.begin():
            sql = """SELECT (SELECT count(*) FROM (SELECT FROM journal LIMIT %(most)s) tail),
                            pg_total_relation_size(oid), pg_has_role(relowner, 'USAGE')
                     FROM pg_class WHERE oid = 'journal'::regclass"""
            [(rows, size, is_ours)] = bulk.execute(connection, sql, most=_SHORT_TAIL)
        if rows == _SHORT_TAIL or size < spare + 2 * rows * _ROOM_FOR_A_ROW or not is_ours:
            return
        with database.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as vacuuming:
            vacuuming.exec_driver_sql("VACUUM (SKIP_LOCKED, TRUNCATE false) journal, blocks")
        try_with_tables_locked(connection, ["journal"], lambda: connection.exec_driver_sql(_COPY_TAIL))
