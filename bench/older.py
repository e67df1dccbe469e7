"""Makes an archive many times as large in SQL, by cloning its history into the time before it.

The clones have UIDs, names and times of their own in every table that questions read, so lists, reports and
indexes bear their whole weight. Their journal blocks keep the originals' bytes: ask for no clone's timeline
or `why`, and do not verify or rebuild such a database.
"""

from datetime import timedelta
from typing import Any

from sqlalchemy import BigInteger, Column

from bench.rig import query
from bench.traffic import SPACING
from store.postgres import schema, tables
from store.postgres.columns import Time

_SHIFT = "clone * interval '1 hour'"
_EDITED = "uid IN (SELECT uid FROM revisions WHERE number > 1)"
# What is not named here is cloned whole. Queues and Nodes are the same ones throughout.
_WHICH = {
    "objects": "kind IN ('Workload', 'Job', 'Pod')",
    "blocks": "NOT lasting",
    "revisions": _EDITED,
}
_INDEXES = """SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index
              WHERE indrelid = %s::regclass AND NOT indisprimary"""


def clone_into_the_past(url: str, times: int) -> None:
    [(first, last)] = query(url, "SELECT first_at, last_at FROM extents")
    length: timedelta = ((last - first) // SPACING + 1) * SPACING
    # Each clone goes by how many hours older it is, so an archive can be cloned again.
    hours = length // timedelta(hours=1)
    cloned = {key.table for key in schema.OBJECT_KEYS} | {schema.events, schema.spans, tables.blocks}
    for table in sorted(cloned, key=lambda each: each.name):
        values = {each.name: _cloned(each) for each in table.c}
        if table is schema.revisions:
            values["uid"], values["name"] = "uid", "name"
            values["number"] = f"number - clone / {hours} * count(*) OVER (PARTITION BY uid, clone)"
            values["started_at"] = f"greatest(started_at, '{first}') - {_SHIFT}"
            values["ended_at"] = f"coalesce(ended_at, '{first + length}') - {_SHIFT}"
        indexes = query(url, _INDEXES, table.name)
        for name, _ in indexes:
            query(url, f"DROP INDEX {name}")
        query(
            url,
            f"""INSERT INTO {table.name} ({", ".join(f'"{name}"' for name in values)})
                SELECT {", ".join(values.values())}
                FROM generate_series({hours}, {times * hours}, {hours}) AS clone,
                (SELECT * FROM {table.name} WHERE {_WHICH.get(table.name, "true")}) original""",
        )
        for _, definition in indexes:
            query(url, f"SET maintenance_work_mem = '512MB'; {definition}")
    query(url, f"UPDATE revisions SET started_at = started_at - %s WHERE NOT {_EDITED}", times * length)
    query(
        url, "UPDATE extents SET first_at = first_at - %s, spans_mark = hashint8(spans_mark)", times * length
    )


def _cloned(column: Column[Any]) -> str:
    name = f'"{column.name}"'
    if isinstance(column.type, type(Time)):
        return f"{name} - {_SHIFT}"
    if column.name in ("id", "subject", "mentions") and isinstance(column.type, BigInteger):
        return f"{name} # hashint4extended(clone, 0)"
    if column.name == "id" or column.name.endswith("uid"):
        return f"md5({name} || clone)::uuid::text"
    if column.name.endswith("name"):
        return f"regexp_replace({name}, '-([0-9])', '-' || clone || 'x\\1')"
    return name
