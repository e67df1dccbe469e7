"""Evictions by the labels that their victim's job had at the time."""

from collections.abc import Iterator

from sqlalchemy import ColumnElement, FromClause, and_, exists, func, select

from history.kubernetes.selectors import Requirement, parse_selector
from store.postgres.columns import Expression
from store.postgres.schema import evictions, objects, pods
from store.queries.reading.as_of import Revised
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import same_object
from store.queries.workloads.filters import MANY, bearers_of, meets, required_by


def victim_matches(reader: Reader, selector: str) -> ColumnElement[bool]:
    """A Pod goes by its Workload, and with none by its owner."""
    job = func.coalesce(pods.c.workload_uid, evictions.c.victim_uid)
    return and_(
        *_among_bearers(reader, selector), had_labels(reader, parse_selector(selector), evictions, job)
    )


def _among_bearers(reader: Reader, selector: str) -> Iterator[ColumnElement[bool]]:
    """Where few objects ever had a label that it asks for, only their evictions need be looked at."""
    for requirement in required_by(selector):
        bearers = reader.connection.scalars(bearers_of(requirement, timed=True).limit(MANY)).all()
        if len(bearers) < MANY:
            uids = set(bearers)
            uids.update(
                reader.connection.scalars(select(objects.c.uid).where(among(objects.c.owner_uid, uids)))
            )
            uids.update(reader.connection.scalars(select(pods.c.uid).where(among(pods.c.workload_uid, uids))))
            yield among(evictions.c.victim_uid, uids)


def had_labels(
    reader: Reader, requirements: list[Requirement], eviction: FromClause, uid: Expression
) -> ColumnElement[bool]:
    """Whether the object with this UID, or its owner, had them at the time of the eviction."""
    itself, owner = objects.alias(), objects.alias()
    own, owners = Revised(itself), Revised(owner)
    both = itself.outerjoin(owner, same_object(itself, owner, "owner_uid"))
    source = owners.join(own.join(both, eviction.c.at, eviction.c.at), eviction.c.at, eviction.c.at)
    return (
        exists()
        .select_from(source)
        .where(
            itself.c.uid == uid,
            itself.c.cluster == eviction.c.cluster,
            reader.visible(itself, "Workload"),
            *(meets(each, own["labels"], owners["labels"]) for each in requirements),
        )
        .correlate(eviction, pods)
    )
