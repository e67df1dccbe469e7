"""Queues, Nodes, volumes and settings as they were, from `revisions`. Callers check the right to see them."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Row, select

from store.queries.reader import Reader, among
from store.schema import holds_at, overlaps, revisions

_OLDEST_FIRST = revisions.c.started_at, revisions.c.number, revisions.c.uid


def revisions_at(
    reader: Reader,
    cluster: str,
    kinds: Iterable[str],
    moment: datetime,
    *,
    namespace: str | None = None,
    name: str | None = None,
) -> list[Row[Any]]:
    """One row of `revisions` for each object that existed then, by kind, namespace and name."""
    conditions = [revisions.c.cluster == cluster, among(revisions.c.kind, kinds), holds_at(revisions, moment)]
    if namespace is not None:
        conditions.append(revisions.c.namespace == namespace)
    if name is not None:
        conditions.append(revisions.c.name == name)
    return newest_of_each_name(reader.rows(select(revisions).where(*conditions).order_by(*_OLDEST_FIRST)))


def newest_of_each_name(oldest_first: Iterable[Row[Any]]) -> list[Row[Any]]:
    """An object whose deletion was missed is gone once another has its name."""
    newest = {(row.kind, row.namespace, row.name): row for row in oldest_first}
    return [newest[key] for key in sorted(newest)]


def revisions_during(
    reader: Reader, cluster: str, kinds: Iterable[str], since: datetime | None, until: datetime | None
) -> Sequence[Row[Any]]:
    """The rows of `revisions` that touch the window, oldest first."""
    conditions = (
        revisions.c.cluster == cluster,
        among(revisions.c.kind, kinds),
        overlaps(revisions, since, until),
    )
    return reader.rows(select(revisions).where(*conditions).order_by(*_OLDEST_FIRST))
