"""Loads one cluster's quota and charges over a window into accounts."""

from collections.abc import Collection
from datetime import datetime

import numpy as np
from sqlalchemy import func, select

from history.kubernetes.specs import Slot, to_units
from history.reports.ledger.accounts import ChargeColumns
from history.reports.ledger.places import Place, PlacedRevision, place_all
from history.reports.step_functions import micros
from store.postgres import schema
from store.postgres.schema import charges
from store.queries.reading.quota import TREE_KINDS
from store.queries.reading.reader import Reader, among
from store.queries.reading.revisions import revisions_during
from store.queries.reporting.packing import packed, unpack

RIGHTS = ("Workload", "ClusterQueue")


def kinds_that_matter(reader: Reader) -> list[str]:
    """Cohorts need no objects, so a record without that kind is not the worse for it."""
    with_cohorts = all(record.spans("Cohort") for record in reader.records.values())
    return [*RIGHTS, *(["Cohort"] if with_cohorts else [])]


def places_during(
    reader: Reader, cluster: str, since: datetime, until: datetime, queues: Collection[str] = ()
) -> dict[Place, list[PlacedRevision]]:
    """`queues` get a place even if they are not on record."""
    revisions = revisions_during(reader, cluster, TREE_KINDS, since, until)
    return place_all(revisions, queues, micros(since), micros(until))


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
