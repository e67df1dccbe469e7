"""Edits to queues, quotas and settings, with what they were before and after."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from operator import attrgetter
from typing import Any

from sqlalchemy import (
    ColumnElement,
    FromClause,
    Row,
    Select,
    and_,
    exists,
    null,
    or_,
    select,
    tuple_,
)

from history.contract.objects.changes import ChangesQuery, ConfigChange, FieldChange
from history.contract.wire import Page
from history.kubernetes.objects import Ref
from history.lifecycle.changes import differences
from history.lifecycle.life import Life
from store.postgres.schema import revisions, within
from store.queries.reading.paging import encode_cursor, newest_first
from store.queries.reading.reader import Reader
from store.queries.reading.references import same_object
from store.queries.reading.revisions import NAMESPACED_KINDS, right_to_see, visible_revisions

# A change of conditions alone is no edit.
_EDITED = ("spec", "labels", "annotations")
_ORDER = ("at", "uid", "number", "cluster")
_position = attrgetter(*_ORDER)
_IDENTITY = revisions.c["cluster", "uid", "kind", "namespace", "name"]


def list_config_changes(reader: Reader, query: ChangesQuery) -> Page[ConfigChange]:
    if query.kind and query.kinds[0] not in NAMESPACED_KINDS:
        reader.require(right_to_see(query.kinds[0]))
    filters = list(_filters(reader, query))
    edits, more = _page(reader, query, _edits(filters), query.since)
    # Deletions are found by reading every revision that ended, so only in the time that the page can span.
    since = edits[-1].at if more else query.since
    deletions, more_deletions = _page(reader, query, _deletions(filters), since)
    found = sorted([*edits, *deletions], key=_position, reverse=True)
    rows = found[: query.limit]
    cursor = encode_cursor(_position(rows[-1])) if more or more_deletions or found[query.limit :] else None
    deleted = _lives(reader, [row for row in rows if row.after_spec is None])
    items = [_describe(row, deleted.get((row.cluster, row.uid))) for row in rows]
    # A file shows a kind only if it has some, so the rarer kinds would always seem unwatched.
    kinds = query.kinds if query.kind else ("ClusterQueue", "LocalQueue")
    if query.name and items:
        kinds = tuple(sorted({each.kind for each in items}))
    return Page(items, cursor, reader.coverage(kinds, query.since, query.until))


def _page(
    reader: Reader, query: ChangesQuery, changes: Select[Any], since: datetime | None
) -> tuple[Sequence[Row[Any]], str | None]:
    own = changes.subquery().c
    statement = select(*own).where(within(own.at, since, query.until))
    return newest_first(reader, statement, query, *own[_ORDER])


def _filters(reader: Reader, query: ChangesQuery) -> Iterator[ColumnElement[bool]]:
    yield or_(*(visible_revisions(reader, kind, query.namespace) for kind in query.kinds))
    if query.name:
        yield revisions.c.name == query.name
    if query.namespace:
        yield revisions.c.namespace == query.namespace


def _follows(later: FromClause, earlier: FromClause) -> ColumnElement[bool]:
    # Said both ways, so that the index can find either from the other.
    numbers = later.c.number == earlier.c.number + 1, earlier.c.number == later.c.number - 1
    return and_(same_object(later, earlier), *numbers)


def _edits(filters: list[ColumnElement[bool]]) -> Select[Any]:
    """The start of each revision that is an edit, or an object's first."""
    own, earlier = revisions.c, revisions.alias()
    before = (earlier.c[name].label(f"before_{name}") for name in _EDITED)
    after = (own[name].label(f"after_{name}") for name in _EDITED)
    return (
        select(
            *_IDENTITY,
            own.started_at.label("at"),
            *own["number", "inferred", "manager", "actor"],
            *before,
            *after,
        )
        .outerjoin_from(revisions, earlier, _follows(revisions, earlier))
        .where(*filters, tuple_(*own[_EDITED]).is_distinct_from(tuple_(*earlier.c[_EDITED])))
    )


def _deletions(filters: list[ColumnElement[bool]]) -> Select[Any]:
    """The end of each object's last revision."""
    own, later = revisions.c, revisions.alias()
    specs = own.spec.label("before_spec"), null().label("after_spec")
    is_last = ~exists().where(_follows(later, revisions))
    return select(*_IDENTITY, own.ended_at.label("at"), (own.number + 1).label("number"), *specs).where(
        *filters, own.ended_at.is_not(None), is_last
    )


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
    """`life` is that of an object which the row says was deleted."""
    changes: list[FieldChange] = []
    if row.after_spec is None:
        type_, inferred, manager, actor = "deleted", False, None, None
        if life and life.deletion:
            inferred, actor = life.deletion.inferred, life.actor(row.at, verbs=("delete",))
    else:
        type_ = "created" if row.before_spec is None else "edited"
        inferred, manager, actor = row.inferred, row.manager or None, row.actor
    if type_ == "edited":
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
        manager=manager,
        actor=actor,
        inferred=inferred,
        before=row.before_spec,
        after=row.after_spec,
    )
