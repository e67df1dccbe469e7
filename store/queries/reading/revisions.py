"""Queues, Nodes, volumes and settings as they were, from `revisions`."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, and_, select

from history.kubernetes.kinds import KINDS, SETTINGS
from history.lifecycle.revisions import Revision, newest_of_each_name
from store.postgres import bulk
from store.postgres.columns import Condition
from store.postgres.schema import revisions
from store.queries.reading.reader import Reader, among

NAMESPACED_KINDS = {kind.name for kind in KINDS if kind.namespaced}

_OLDEST_FIRST = select(*revisions.c[Revision.__struct_fields__]).order_by("started_at", "number", "uid")
# `overlaps`, for statements that are too frequent to be built each time.
OVERLAPS = """tstzrange(started_at, ended_at, '[)')
    && tstzrange(%(since)s::timestamptz - interval '1 microsecond', %(until)s, '[]')"""
_DURING = f"""
    SELECT {", ".join(Revision.__struct_fields__)} FROM revisions
    WHERE {OVERLAPS} AND cluster = %(cluster)s AND kind = ANY(%(kinds)s::text[])
    AND (%(namespace)s::text IS NULL OR namespace = %(namespace)s)
    AND (%(name)s::text IS NULL OR name = %(name)s)
    ORDER BY started_at, number, uid"""


def revisions_at(
    reader: Reader,
    cluster: str,
    kinds: Iterable[str],
    moment: datetime,
    *,
    namespace: str | None = None,
    name: str | None = None,
) -> list[Revision]:
    """One for each object that existed then, by kind, namespace and name. The caller checks the rights."""
    near = revisions_during(reader, cluster, kinds, moment, moment, namespace=namespace, name=name)
    return newest_of_each_name([each for each in near if each.holds_at(moment)])


def revisions_during(
    reader: Reader,
    cluster: str,
    kinds: Iterable[str],
    since: datetime | None,
    until: datetime | None,
    *,
    namespace: str | None = None,
    name: str | None = None,
) -> list[Revision]:
    """Those that touch the window, oldest first. The caller checks the rights."""
    wanted = {"since": since, "until": until, "namespace": namespace, "name": name}
    rows = bulk.execute(reader.connection, _DURING, cluster=cluster, kinds=list(kinds), **wanted)
    return [Revision(*row) for row in rows]


def revisions_where(reader: Reader, *conditions: ColumnElement[bool]) -> list[Revision]:
    """Oldest first."""
    rows: Iterable[Any] = reader.rows(_OLDEST_FIRST.where(*conditions))
    return [Revision(*row) for row in rows]


def right_to_see(kind: str) -> str:
    """The kind whose list right opens the revisions of this one."""
    return "ClusterQueue" if kind == SETTINGS else kind


def visible_revisions(reader: Reader, kind: str, namespace: str | None = None) -> Condition:
    """Those of this kind that the caller may see."""
    if kind in NAMESPACED_KINDS:
        return and_(revisions.c.kind == kind, reader.visible(revisions, kind, namespace))
    return and_(
        revisions.c.kind == kind, among(revisions.c.cluster, reader.clusters_with(right_to_see(kind)))
    )
