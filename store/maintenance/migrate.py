"""Upgrades a database while the earlier release goes on recording and answering."""

from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace
from sqlalchemy import Connection

from history.times import is_misdated
from store.journal import codec
from store.journal.blocks import StoredEntry
from store.journal.entries import between, heads, lock_head
from store.maintenance.rebuild import Rebuild
from store.maintenance.turns import Progress, alone, with_tables_locked
from store.maintenance.upkeep import settle
from store.postgres import bulk, revisions
from store.postgres.database import REVISION, Database
from store.recording.recorder import append


def upgrade(database: Database, progress: Progress = lambda entries: None, *, seal: bool = True) -> bool:
    """Returns whether the schema changed. It can be stopped at any moment, and run again."""
    if database.revision() is None:
        database.create()
        return True
    with alone(database, progress) as connection:
        if outdated := database.is_outdated():
            _upgrade(connection, database.revision() or "", progress)
    with database.reading() as connection:
        clusters = heads(connection) if seal else {}
    for cluster in clusters:
        settle(database, cluster, progress)
    return outdated


def _upgrade(connection: Connection, found: str, progress: Progress) -> None:
    def add_tables() -> None:
        revisions.apply(connection)
        revisions.stamp(connection, found)

    def set_aside(cluster: str, entries: Sequence[StoredEntry]) -> None:
        """Format 1 does not say when an entry was recorded, but it was before now."""
        now = datetime.now(UTC)
        if misdated := [each for each in entries if each.dated and is_misdated(each.dated, now)]:
            bulk.execute(
                connection,
                """INSERT INTO set_aside SELECT *, %(cluster)s
                   FROM unnest(%(positions)s::bigint[], %(times)s::timestamptz[]) ON CONFLICT DO NOTHING""",
                cluster=cluster,
                positions=[each.seq for each in misdated],
                times=[each.observed_at for each in misdated],
            )

    def finish() -> None:
        if found < REVISION:
            _chain_what_is_set_aside(connection)
        revisions.stamp(connection, REVISION)

    if found < REVISION:
        with_tables_locked(connection, ["pruned"], add_tables, lambda: progress(0))
    Rebuild(connection, progress, set_aside, finish).run()


def _chain_what_is_set_aside(connection: Connection) -> None:
    """No hash covers the table, so each entry gets a copy that says it."""
    for cluster, seq in bulk.execute(connection, "SELECT cluster, seq FROM set_aside ORDER BY 1, 2"):
        copies = [
            replace(codec.parse(each.text), set_aside=True) for each in between(connection, cluster, seq, seq)
        ]
        append(connection, cluster, lock_head(connection, cluster), copies)
