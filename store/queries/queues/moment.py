"""Loads what the queues of one cluster held, and who waited in them, at one moment."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Row, Table, func, select

from history.admission.setup.configuration import tree_of
from history.reports.queues import HeldAmount, QueuesAt, WorkloadCount
from store.postgres import schema
from store.postgres.schema import charges, phases, workloads
from store.queries.reading.as_of import Revised
from store.queries.reading.quota import TREE_KINDS
from store.queries.reading.reader import Reader
from store.queries.reading.references import same_object
from store.queries.reading.revisions import revisions_at


def queues_at(reader: Reader, cluster: str, at: datetime) -> QueuesAt:
    counts = _of_workloads(
        reader, cluster, at, phases, phases.c.state, func.count().filter(~phases.c.variant)
    )
    held = _of_workloads(
        reader, cluster, at, charges, charges.c.flavor, charges.c.resource, func.sum(charges.c.amount)
    )
    return QueuesAt(
        cluster,
        at,
        tree_of(revisions_at(reader, cluster, TREE_KINDS, at)),
        map(WorkloadCount._make, counts),
        list(map(HeldAmount._make, held)),
        sees_queues=reader.access.everywhere(cluster, "ClusterQueue"),
    )


def _of_workloads(
    reader: Reader, cluster: str, at: datetime, table: Table, *columns: Any
) -> Sequence[Row[Any]]:
    """`table`'s rows of that moment, grouped by LocalQueue and all but the last column."""
    then = Revised(workloads)
    keys = (
        workloads.c.namespace,
        then["local_queue"].label("local_queue"),
        table.c.cluster_queue,
        *columns[:-1],
    )
    source = table.join(workloads, same_object(table, workloads, "workload_uid"))
    statement = (
        select(*keys, columns[-1].label("total"))
        .select_from(then.join(source, at, at))
        .where(schema.holds_at(table, at), table.c.cluster == cluster)
    )
    return reader.rows(statement.group_by(*keys).order_by(*keys))
