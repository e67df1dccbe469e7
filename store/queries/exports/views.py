"""Reads the views in `reporting` whole, with their types."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from sqlalchemy import Connection

from store.postgres import bulk

# A name that is not plain could not be a file's, and is no view of ours.
_COLUMNS = """
    SELECT relname::text, array_agg(attname::text ORDER BY attnum) AS names,
           array_agg(quote_ident(attname) ORDER BY attnum) AS quoted,
           array_agg(format_type(atttypid, NULL) ORDER BY attnum) AS types
    FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0
    WHERE relnamespace = 'reporting'::regnamespace AND relkind = 'v' AND relname ~ '^[a-z0-9_]+$'
    GROUP BY 1 HAVING bool_or(attname = 'cluster') ORDER BY 1"""
# By Postgres's type: ours, and how to select it. Any other is text.
_TYPES = {
    "boolean": ("boolean", "{0}"),
    "smallint": ("integer", "{0}"),
    "integer": ("integer", "{0}"),
    "bigint": ("bigint", "{0}"),
    "real": ("double", "{0}"),
    "double precision": ("double", "{0}"),
    "numeric": ("double", "{0}::float8"),
    "timestamp with time zone": ("time", "CASE WHEN isfinite({0}) THEN {0} END"),
    "interval": ("duration", "{0}"),
    "text[]": ("texts", "{0}"),
    "jsonb": ("json", "{0}::text"),
    "tstzrange": ("period", "ROW(lower({0}), upper({0}))"),
}
_TEXT = "text", "{0}::text"


class View(NamedTuple):
    name: str
    # Each column's name and type.
    columns: list[tuple[str, str]]
    selection: str


def reporting_views(connection: Connection) -> list[View]:
    views = []
    for view, names, quoted, types in bulk.execute(connection, _COLUMNS):
        kinds, forms = zip(*(_TYPES.get(each, _TEXT) for each in types), strict=True)
        selection = ", ".join(form.format(name) for form, name in zip(forms, quoted, strict=True))
        views.append(View(view, list(zip(names, kinds, strict=True)), selection.replace("%", "%%")))
    return views


def rows_of(connection: Connection, view: View, clusters: Sequence[str], size: int) -> Iterator[list[Any]]:
    """So many at a time."""
    connection.exec_driver_sql("SET LOCAL cursor_tuple_fraction = 1")
    named = ", ".join(f"c{index}" for index in range(len(view.columns)))
    # One cluster's files must not give way to a cluster that they leave out.
    source = "quota_usage" if view.name == "usage" and len(clusters) == 1 else view.name
    sql = f"""SELECT * FROM (SELECT {view.selection} FROM reporting."{source}"
              WHERE cluster = ANY(%(clusters)s::text[])) found ({named})"""
    rows = bulk.stream(connection, sql, clusters=clusters)
    while batch := list(islice(rows, size)):
        yield batch
