"""Loads one cluster's quota and charges over a window into accounts."""

from collections.abc import Collection
from datetime import datetime
from functools import cache

import msgspec
import numpy as np
from sqlalchemy import Text, cast, func, select

from history.kubernetes.specs import Slot, to_units
from history.lifecycle.revisions import Revision
from history.reports.ledger.accounts import ChargeColumns
from history.reports.ledger.places import PlacedRevision, TreePlace, place_all
from history.reports.step_functions import micros
from store.postgres import schema
from store.postgres.schema import charges, revisions
from store.queries.reading.quota import TREE_KINDS
from store.queries.reading.reader import Reader, among
from store.queries.reporting.packing import packed, unpack

RIGHTS = ("Workload", "ClusterQueue")


def kinds_that_matter(reader: Reader) -> list[str]:
    """Cohorts need no objects, so a record without that kind is not the worse for it."""
    with_cohorts = all(record.spans("Cohort") for record in reader.records.values())
    return [*RIGHTS, *(["Cohort"] if with_cohorts else [])]


def tree_revisions(reader: Reader, cluster: str, since: datetime, until: datetime) -> list[Revision]:
    """Of queues and cohorts, oldest first. There can be thousands, so equal JSON is decoded only once."""
    *plain, spec, labels, annotations, conditions = revisions.c[Revision.__struct_fields__]
    texts = (cast(each, Text) for each in (spec, labels, annotations, conditions))
    statement = select(*plain, *texts).where(
        schema.overlaps(revisions, since, until),
        revisions.c.cluster == cluster,
        among(revisions.c.kind, TREE_KINDS),
    )
    decode, first = cache(msgspec.json.decode), len(plain)
    rows = reader.rows(statement.order_by("started_at", "number", "uid"))
    return [Revision(*row[:first], *map(decode, row[first:])) for row in rows]


def places_during(
    reader: Reader, cluster: str, since: datetime, until: datetime
) -> dict[TreePlace, list[PlacedRevision]]:
    return place_all(tree_revisions(reader, cluster, since, until), (), micros(since), micros(until))


def charges_during(
    reader: Reader, cluster: str, since: datetime, until: datetime, queues: Collection[str] | None = None
) -> dict[tuple[str, Slot], ChargeColumns]:
    start = func.greatest(charges.c.started_at, since, reader.kept_from(charges))
    end = func.least(reader.end_of(charges), until)
    keys = charges.c.cluster_queue, charges.c.flavor, charges.c.resource
    statement = select(*keys, packed(start, end, amount=charges.c.amount)).group_by(*keys)
    statement = statement.where(
        schema.overlaps(charges, since, until), start < end, charges.c.cluster == cluster
    )
    if queues is not None:
        statement = statement.where(among(charges.c.cluster_queue, queues))
    found: dict[tuple[str, Slot], ChargeColumns] = {}
    for queue, flavor, resource, string in reader.connection.execute(statement):
        (starts, ends), amounts = unpack([string], 2)
        found[queue, (flavor, resource)] = ChargeColumns(
            starts, ends, np.rint(amounts * to_units(resource, 1))
        )
    return found
