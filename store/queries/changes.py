"""Edits to queues, quotas and settings, with what they were before and after."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Row,
    Subquery,
    and_,
    false,
    literal,
    null,
    or_,
    select,
    tuple_,
    union_all,
)
from sqlalchemy.dialects.postgresql import JSONB

from history.contract.objects.changes import ChangesQuery, ConfigChange, FieldChange
from history.contract.wire import Page
from history.kubernetes.kinds import KINDS, SETTINGS
from history.kubernetes.objects import Ref
from history.lifecycle.changes import differences
from history.lifecycle.life import Life
from store.postgres.schema import revisions, within
from store.queries.reading.paging import newest_first
from store.queries.reading.reader import Reader, among

_NAMESPACED = {kind.name for kind in KINDS if kind.namespaced}
# A change of conditions alone is no edit.
_EDITED = ("spec", "labels", "annotations")


def list_config_changes(reader: Reader, query: ChangesQuery) -> Page[ConfigChange]:
    if query.kind and query.kinds[0] not in _NAMESPACED:
        reader.require(_right_to(query.kinds[0]))
    changes = _changes(list(_filters(reader, query)))
    statement = select(changes).where(within(changes.c.at, query.since, query.until))
    order = changes.c.at, changes.c.uid, changes.c.number, changes.c.cluster
    rows, cursor = newest_first(reader, statement, query, *order)
    deleted = _lives(reader, [row for row in rows if row.after_spec is None])
    items = [_describe(row, deleted.get((row.cluster, row.uid))) for row in rows]
    # A file shows a kind only if it has some, so the rarer kinds would always seem unwatched.
    kinds = query.kinds if query.kind else ("ClusterQueue", "LocalQueue")
    if query.name and items:
        kinds = tuple(sorted({each.kind for each in items}))
    return Page(items, cursor, reader.coverage(kinds, query.since, query.until))


def _right_to(kind: str) -> str:
    return "ClusterQueue" if kind == SETTINGS else kind


def _filters(reader: Reader, query: ChangesQuery) -> Iterator[ColumnElement[bool]]:
    allowed = []
    for kind in query.kinds:
        if kind in _NAMESPACED:
            where = reader.visible(revisions, kind, query.namespace)
        else:
            clusters = [each for each in reader.clusters if reader.access.everywhere(each, _right_to(kind))]
            where = among(revisions.c.cluster, clusters)
        allowed.append(and_(revisions.c.kind == kind, where))
    yield or_(false(), *allowed)
    if query.name:
        yield revisions.c.name == query.name
    if query.namespace:
        yield revisions.c.namespace == query.namespace


def _changes(filters: list[ColumnElement[bool]]) -> Subquery:
    """A row for the start of each revision that is an edit, and one for the end of an object's last."""
    other, own = revisions.alias("other"), revisions.c
    identity = own.cluster, own.uid, own.kind, own.namespace, own.name

    def neighbour(offset: int) -> ColumnElement[bool]:
        return and_(
            other.c.uid == own.uid, other.c.cluster == own.cluster, other.c.number == own.number + offset
        )

    edits = (
        select(
            *identity,
            own.number,
            own.started_at.label("at"),
            *(own.inferred, own.manager, own.actor),
            *(other.c[name].label(f"before_{name}") for name in _EDITED),
            *(own[name].label(f"after_{name}") for name in _EDITED),
        )
        .outerjoin_from(revisions, other, neighbour(-1))
        .where(
            *filters,
            tuple_(*(own[name] for name in _EDITED)).is_distinct_from(
                tuple_(*(other.c[name] for name in _EDITED))
            ),
        )
    )
    deletions = (
        select(
            *identity,
            own.number + 1,
            own.ended_at,
            *(false(), literal(""), null()),
            *(own[name] for name in _EDITED),
            *(null().cast(JSONB) for _ in _EDITED),
        )
        .outerjoin_from(revisions, other, neighbour(1))
        .where(*filters, own.ended_at.is_not(None), other.c.uid.is_(None))
    )
    return union_all(edits, deletions).subquery()


def _lives(reader: Reader, rows: Sequence[Row[Any]]) -> dict[tuple[str, str], Life[Any]]:
    refs: dict[str, dict[str, Ref]] = defaultdict(dict)
    for row in rows:
        refs[row.cluster][row.uid] = Ref(row.kind, row.namespace, row.name)
    return {
        (cluster, uid): life
        for cluster, own in refs.items()
        for uid, life in reader.loader(cluster).lives(own).items()
    }


def _describe(row: Row[Any], life: Life[Any] | None) -> ConfigChange:
    type_, inferred, actor = "edited", row.inferred, row.actor
    changes: list[FieldChange] = []
    if row.before_spec is None:
        type_ = "created"
    elif row.after_spec is None:
        type_ = "deleted"
        if life and life.deletion:
            inferred, actor = life.deletion.inferred, life.actor(row.at, verbs=("delete",))
    else:
        changes += differences(row.before_spec, row.after_spec)
        changes += differences(row.before_labels, row.after_labels, "metadata.labels")
        changes += differences(row.before_annotations, row.after_annotations, "metadata.annotations")
    return ConfigChange(
        cluster=row.cluster,
        at=row.at,
        type=type_,
        kind=row.kind,
        namespace=row.namespace or None,
        name=row.name,
        uid=row.uid,
        changes=changes,
        manager=row.manager or None,
        actor=actor,
        inferred=inferred,
        before=row.before_spec,
        after=row.after_spec,
    )
