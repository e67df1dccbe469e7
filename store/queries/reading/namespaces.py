"""What access control must know of a cluster: its identity and its namespaces."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import Connection, select

from store.postgres import bulk
from store.postgres.database import Database
from store.postgres.tables import clusters

_LIVE = """
    SELECT name FROM revisions WHERE kind = 'Namespace' AND cluster = %(cluster)s AND ended_at IS NULL"""
# One probe of the index for each namespace, however many Workloads there are. The cluster is tested last,
# or else a table that has no statistics yet is scanned for each.
_WITH_WORKLOADS = """
    WITH RECURSIVE found (name) AS (
        SELECT min(namespace) FROM workloads
        UNION ALL
        SELECT (SELECT min(namespace) FROM workloads WHERE namespace > name)
        FROM found WHERE name IS NOT NULL)
    SELECT name FROM found
    WHERE EXISTS (SELECT FROM workloads WHERE namespace = name AND cluster = %(cluster)s)"""
_WITH_ANYTHING = """
    SELECT namespace AS name FROM objects WHERE cluster = %(cluster)s
    UNION SELECT namespace FROM events WHERE cluster = %(cluster)s"""
_AMONG = """
    SELECT word FROM unnest(%(words)s::text[]) word
    WHERE EXISTS (SELECT FROM revisions
                  WHERE kind = 'Namespace' AND namespace = '' AND name = word AND cluster = %(cluster)s)
        OR EXISTS (SELECT FROM workloads WHERE namespace = word AND cluster = %(cluster)s)"""
_NAMED = """
    SELECT DISTINCT namespace FROM objects
    WHERE name = ANY(%(names)s::text[]) AND namespace = ANY(%(words)s::text[]) AND cluster = %(cluster)s"""
_FRESH_STARTS = """
    SELECT name, coalesce(date_trunc('second', max(started_at) FILTER (WHERE alive)), max(ended_at)) AS start
    FROM (SELECT name, min(started_at) AS started_at, max(ended_at) AS ended_at,
                 bool_or(ended_at IS NULL) AS alive
          FROM revisions WHERE kind = 'Namespace' AND cluster = %(cluster)s GROUP BY name, uid) lives
    GROUP BY name HAVING count(*) > 1 OR NOT bool_or(alive)"""


def recorded_identity(database: Database, cluster: str) -> str | None:
    with database.reading() as connection:
        identity: str | None = connection.scalar(select(clusters.c.identity).filter_by(name=cluster))
        return identity


def recorded_namespaces(database: Database, cluster: str) -> frozenset[str]:
    """Those in which someone could have rights. Files may hold no Namespaces, only what is in them."""
    with database.reading() as connection:
        rows = bulk.execute(connection, _LIVE, cluster=cluster)
        rows += bulk.execute(connection, _WITH_WORKLOADS if rows else _WITH_ANYTHING, cluster=cluster)
    return frozenset(row.name for row in rows if row.name)


def namespaces_with_workloads(connection: Connection, cluster: str) -> list[str]:
    return [row.name for row in bulk.execute(connection, _WITH_WORKLOADS, cluster=cluster)]


def namespaces_among(connection: Connection, cluster: str, pairs: Collection[tuple[str, str]]) -> set[str]:
    """Of texts that could be namespace/name, the first halves that really are namespaces."""
    words, names = {word for word, _ in pairs}, {name for _, name in pairs}
    rows = bulk.execute(connection, f"{_AMONG} UNION {_NAMED}", cluster=cluster, words=words, names=names)
    return {row.word for row in rows}


def fresh_starts(connection: Connection, cluster: str) -> dict[str, datetime]:
    """For each name of a namespace that was deleted, when it passed to whoever has it now."""
    return {row.name: row.start for row in bulk.execute(connection, _FRESH_STARTS, cluster=cluster)}
