"""Bulk statements and frequent ones, straight on the driver: SQLAlchemy's own cost would dominate."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from operator import itemgetter
from typing import Any, NamedTuple, cast
from uuid import uuid4

import msgspec
import psycopg
from psycopg.rows import namedtuple_row
from psycopg.types.json import set_json_dumps
from sqlalchemy import ARRAY, Column, Connection, Table, Text
from sqlalchemy.dialects import postgresql

from history.journal.observations import LONGEST_KEY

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
        return cursor.fetchall() if cursor.rownumber is not None else []


def stream(connection: Connection, sql: str, **parameters: Any) -> Iterator[Any]:
    """As `execute`, a few rows at a time."""
    driver = cast("psycopg.Connection[Any]", connection.connection.driver_connection)
    with driver.cursor(f"stream_{uuid4().hex}", binary=True, row_factory=namedtuple_row) as cursor:
        yield from cursor.execute(sql.encode(), {name: _literal(value) for name, value in parameters.items()})


class _Layout(NamedTuple):
    statement: bytes
    types: list[str]
    # The positions of the columns that hold text, and of those among them that are indexed.
    texts: list[int]
    keys: list[int]


@cache
def _layout(table: Table) -> _Layout:
    dialect = postgresql.dialect()  # type: ignore[no-untyped-call]
    # Some are within an expression, such as lower(reason).
    indexed = set(
        re.findall(r"\w+", " ".join(str(each) for index in table.indexes for each in index.expressions))
    )
    names = ", ".join(f'"{column.name}"' for column in table.columns)
    layout = _Layout(f"COPY {table.name} ({names}) FROM STDIN (FORMAT BINARY)".encode(), [], [], [])
    for position, column in enumerate(table.columns):
        type_ = column.type.compile(dialect).lower().partition(" collate")[0]
        layout.types.append("text[]" if isinstance(column.type, ARRAY) else type_)
        if isinstance(column.type, Text | ARRAY):
            layout.texts.append(position)
            if column.name in indexed:
                layout.keys.append(position)
    return layout


def copy_tuples(connection: Connection, table: Table, rows: Iterable[Sequence[Any]]) -> None:
    statement, types, *_ = _layout(table)
    with _cursor(connection) as cursor:
        set_json_dumps(_json, cursor)
        with cursor.copy(statement) as copy:
            copy.set_types(types)
            for row in rows:
                copy.write_row(row)


def copy_rows(connection: Connection, table: Table, rows: Sequence[Row]) -> None:
    copy_checked(connection, table, list(map(itemgetter(*table.columns.keys()), rows)))


def copy_checked(connection: Connection, table: Table, rows: Sequence[Sequence[Any]]) -> None:
    """For rows that hold users' text, which Postgres may refuse for a NUL or as too long to index."""
    if not rows:
        return
    layout = _layout(table)
    if b"\\u0000" in msgspec.json.encode(list(map(itemgetter(*layout.texts), rows))):
        rows = [storable(list(row)) for row in rows]
    for position in layout.keys:
        keys = filter(None, map(itemgetter(position), rows))
        if max(map(len, keys), default=0) > LONGEST_KEY:
            rows = [_shortened(row, position) for row in rows]
    copy_tuples(connection, table, rows)


def _shortened(row: Sequence[Any], position: int) -> list[Any]:
    key = row[position]
    return [*row[:position], key and key[:LONGEST_KEY], *row[position + 1 :]]


def delete(
    connection: Connection, cluster: str, uids: Sequence[str], *keys: Column[Any], returning: bool = False
) -> list[Any]:
    """Deletes these objects' rows from the table of each key, in one statement."""
    if not uids:
        return []
    *others, sql = (
        f"DELETE FROM {key.table.name} WHERE {key.name} = ANY(%(uids)s::text[]) AND cluster = %(cluster)s"
        for key in keys
    )
    if others:
        steps = ", ".join(f"step{index} AS ({each})" for index, each in enumerate(others))
        sql = f"WITH {steps} {sql}"
    return execute(connection, f"{sql} RETURNING *" if returning else sql, uids=uids, cluster=cluster)
