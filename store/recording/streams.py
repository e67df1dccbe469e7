"""What a watcher keeps in the database besides the journal, and what it reads back."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, Table, delete, func, select

from history.journal.epochs import RESTORE, Restore
from history.kubernetes.kinds import SETTINGS
from history.kubernetes.objects import Ref
from store.postgres import bulk
from store.postgres.database import Database
from store.postgres.schema import objects, revisions
from store.postgres.silence import impatiently
from store.postgres.tables import namespace_streams, streams

# SQLSTATE classes: bad data, a broken constraint, a limit such as the size of an index row.
_REFUSALS_OF_DATA = ("22", "23", "54")
# The state of a kind or a namespace that is no longer to be watched. Saving it removes its row.
DROPPED = "dropped"


class Witness(NamedTuple):
    """A change that the cluster reported, in terms that no option or release of ours alters."""

    namespace: str
    name: str
    uid: str
    version: int
    deleted: bool
    generation: int
    # When a field manager last wrote any of it, and when more than its status.
    written_at: str
    edited_at: str
    # A hash.
    spec: int


class Position(NamedTuple):
    """A row of `streams`, or with a `namespace` of `namespace_streams`."""

    kind: str
    state: str = "listing"
    detail: str = ""
    api_version: str = ""
    scope: str = ""
    cursors: dict[str, str] = {}
    covered_from: datetime | None = None
    covered_to: datetime | None = None
    confirmed_at: datetime | None = None
    epoch: int = 0
    witnesses: list[Witness] = []
    namespace: str = ""
    # Set from when the journal says that it is missed, until the journal says that it is back.
    missed_until: datetime | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.kind, self.namespace


def load_positions(connection: Connection, cluster: str) -> list[Position]:
    rows = [
        row
        for table in (streams, namespace_streams)
        for row in connection.execute(select(table).where(table.c.cluster == cluster)).mappings()
    ]
    # Release 0.1 leaves the columns that it does not know empty.
    stored = (
        Position(**{key: row[key] for key in Position._fields if row.get(key) is not None}) for row in rows
    )
    return [each._replace(witnesses=[Witness(*one) for one in each.witnesses]) for each in stored]


def recorded_restores(database: Database, cluster: str) -> list[Restore]:
    specs = select(revisions.c.spec).where(revisions.c.kind == RESTORE, revisions.c.cluster == cluster)
    with impatiently(), database.reading() as connection:
        return msgspec.convert(connection.scalars(specs).all(), list[Restore])


def covered_until(database: Database, cluster: str) -> dict[str, datetime]:
    """For each kind, the end of the last time that a watcher or a file has covered."""
    sql = """SELECT kind, max(until) FROM (
                 SELECT kind, ended_at AS until FROM spans WHERE cluster = %(cluster)s AND NOT missed
                 UNION ALL SELECT kind, confirmed_at FROM streams WHERE cluster = %(cluster)s
             ) covered WHERE until IS NOT NULL GROUP BY kind"""
    with impatiently(), database.reading() as connection:
        return dict(bulk.execute(connection, sql, cluster=cluster))


def save_positions(connection: Connection, cluster: str, positions: Sequence[Position]) -> None:
    _save(connection, streams, cluster, [each for each in positions if not each.namespace])
    _save(connection, namespace_streams, cluster, [each for each in positions if each.namespace])
    if any(each.state == DROPPED for each in positions):
        for table in (streams, namespace_streams):
            connection.execute(delete(table).where(table.c.state == DROPPED))


def _save(connection: Connection, table: Table, cluster: str, positions: Sequence[Position]) -> None:
    if not positions:
        return
    shared = {"cluster": cluster, "updated_at": datetime.now(UTC)}
    rows = bulk.storable([position._asdict() | shared for position in positions])
    changes = ", ".join(f"{each.name} = excluded.{each.name}" for each in table.c if not each.primary_key)
    bulk.execute(
        connection,
        f"""INSERT INTO {table} SELECT * FROM jsonb_populate_recordset(NULL::{table}, %(rows)s::jsonb)
            ON CONFLICT ON CONSTRAINT {table}_pkey DO UPDATE SET {changes}""",
        rows=msgspec.json.encode(rows).decode(),
    )


def live_uids(database: Database, cluster: str, kind: str, group: str, namespace: str) -> set[str]:
    """The objects of a kind whose deletion is not on record, in one namespace or else in all."""
    version = objects.c.api_version
    live = select(objects.c.uid).where(
        objects.c.cluster == cluster,
        objects.c.kind == kind,
        objects.c.deleted_at.is_(None),
        objects.c.resolved,
        func.split_part(version, "/", 1) == group if group else version == "v1",
        *([objects.c.namespace == namespace] if namespace else []),
    )
    with impatiently(), database.reading() as connection:
        return set(connection.scalars(live, execution_options={"yield_per": 10_000}))


def refs_of(database: Database, cluster: str, uids: Sequence[str]) -> list[Ref]:
    sql = """SELECT kind, namespace, name, uid, api_version FROM objects
             WHERE uid = ANY(%(uids)s::text[]) AND cluster = %(cluster)s"""
    with impatiently(), database.reading() as connection:
        return [Ref(*row) for row in bulk.execute(connection, sql, uids=uids, cluster=cluster)]


def recorded_kubernetes_version(database: Database, cluster: str) -> str | None:
    version = revisions.c.spec["kubernetesVersion"].astext
    newest = (
        select(version)
        .where(revisions.c.cluster == cluster, revisions.c.kind == SETTINGS, version.is_not(None))
        .order_by(revisions.c.number.desc())
        .limit(1)
    )
    with impatiently(), database.reading() as connection:
        found: str | None = connection.scalar(newest)
        return found


def is_refusal_of_data(error: Exception) -> bool:
    """Whether Postgres is well, and would refuse the same rows again."""
    cause = getattr(error.__cause__, "orig", error.__cause__)
    return (getattr(cause, "sqlstate", None) or "").startswith(_REFUSALS_OF_DATA)
