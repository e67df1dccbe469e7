"""Where each of a watcher's streams stands."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
from sqlalchemy import Connection, Table, delete, select

from store.postgres import bulk
from store.postgres.tables import namespace_streams, streams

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
