"""What a watcher or an import asks of the record before it adds to it."""

from collections.abc import Sequence
from datetime import datetime

import msgspec
from sqlalchemy import func, select

from history.journal.epochs import RESTORE, Restore
from history.kubernetes.kinds import SETTINGS
from history.kubernetes.objects import Ref
from store.postgres import bulk
from store.postgres.database import Database
from store.postgres.schema import objects, revisions
from store.postgres.silence import impatiently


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
