"""The writer's bulk statements, straight on the driver: SQLAlchemy's cost per row would dominate."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from operator import itemgetter
from typing import Any, cast

import msgspec
import psycopg
from psycopg.rows import namedtuple_row
from psycopg.types.json import set_json_dumps
from sqlalchemy import ARRAY, Column, Connection, Table, Text
from sqlalchemy.dialects import postgresql

Row = Mapping[str, Any]

# Kubernetes accepts NUL in text, and Postgres does not. The journal keeps the original.
_NUL, _NUL_SHOWN = "\0", "\N{SYMBOL FOR NULL}"


def storable(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace(_NUL, _NUL_SHOWN)
    if isinstance(value, dict):
        return {storable(key): storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [storable(item) for item in value]
    return value


def _json(value: Any) -> bytes:
    encoded = msgspec.json.encode(value)
    return msgspec.json.encode(storable(value)) if b"\\u0000" in encoded else encoded


def _cursor(connection: Connection) -> psycopg.Cursor[Any]:
    driver = cast("psycopg.Connection[Any]", connection.connection.driver_connection)
    return driver.cursor(binary=True, row_factory=namedtuple_row)


def _literal(value: Any) -> Any:
    """A collection as an array literal, which is several times faster than the driver's adaptation."""
    if not isinstance(value, list | set | dict | tuple):
        return storable(value)
    # For numbers and for text with no control characters, an array's syntax is JSON's.
    encoded = msgspec.json.encode(list(value)).decode()
    return storable(list(value)) if "\\" in encoded else f"{{{encoded[1:-1]}}}"


def execute(connection: Connection, sql: str, **parameters: Any) -> list[Any]:
    """Named tuples of the rows, if any. Cast each collection in the SQL, as in %(uids)s::text[]."""
    with _cursor(connection) as cursor:
        cursor.execute(sql.encode(), {name: _literal(value) for name, value in parameters.items()})
        return cursor.fetchall() if cursor.description else []


@cache
def _layout(table: Table) -> tuple[bytes, list[str], list[int]]:
    dialect = postgresql.dialect()  # type: ignore[no-untyped-call]
    names = ", ".join(f'"{column.name}"' for column in table.columns)
    types = [
        "text[]"
        if isinstance(column.type, ARRAY)
        else column.type.compile(dialect).lower().split(" collate")[0]
        for column in table.columns
    ]
    texts = [index for index, column in enumerate(table.columns) if isinstance(column.type, Text | ARRAY)]
    return f"COPY {table.name} ({names}) FROM STDIN (FORMAT BINARY)".encode(), types, texts


def copy_tuples(connection: Connection, table: Table, rows: Iterable[Sequence[Any]]) -> None:
    statement, types, _ = _layout(table)
    with _cursor(connection) as cursor:
        set_json_dumps(_json, cursor)
        with cursor.copy(statement) as copy:
            copy.set_types(types)
            for row in rows:
                copy.write_row(row)


def copy_rows(connection: Connection, table: Table, rows: Sequence[Row]) -> None:
    copy_checked(connection, table, list(map(itemgetter(*table.columns.keys()), rows)))


def copy_checked(connection: Connection, table: Table, rows: Sequence[Sequence[Any]]) -> None:
    """For rows that hold users' text."""
    if b"\\u0000" in msgspec.json.encode(list(map(itemgetter(*_layout(table)[2]), rows))):
        rows = [storable(list(row)) for row in rows]
    if rows:
        copy_tuples(connection, table, rows)


def delete(
    connection: Connection, cluster: str, uids: Sequence[str], *keys: Column[Any], returning: bool = False
) -> list[Any]:
    """Deletes these objects' rows from the table of each key, in one statement."""
    if not uids:
        return []
    *others, last = (
        f"DELETE FROM {key.table.name} WHERE {key.name} = ANY(%(uids)s::text[]) AND cluster = %(cluster)s"
        for key in keys
    )
    steps = ", ".join(f"step{index} AS ({each})" for index, each in enumerate(others))
    sql = f"{'WITH ' + steps if steps else ''} {last} {'RETURNING *' if returning else ''}"
    return execute(connection, sql, uids=uids, cluster=cluster)
