"""The quota tree of a moment or a window, and who held what. Callers check the right to see it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Row, select

from history.quota.tree import Balance, QuotaTree
from history.times import NEVER
from store import schema
from store.queries.configs import newest_of_each_name, revisions_at
from store.queries.reader import Reader
from store.schema import charges

TREE_KINDS = ("ClusterQueue", "Cohort")


class Holding(NamedTuple):
    workload_uid: str
    cluster_queue: str
    flavor: str
    resource: str
    amount: float


class QuotaState(NamedTuple):
    tree: QuotaTree
    balance: Balance
    holdings: list[Holding]
    # The rows of `revisions` that the tree was built from.
    revisions: list[Row[Any]]


def tree_of(revisions: Iterable[Row[Any]]) -> QuotaTree:
    specs: dict[str, dict[str, Any]] = defaultdict(dict)
    for row in revisions:
        specs[row.kind][row.name] = row.spec
    return QuotaTree(specs["ClusterQueue"], specs["Cohort"])


def holdings_at(reader: Reader, cluster: str, moment: datetime) -> list[Holding]:
    """Quota is held from its reservation up to, but not at, its release."""
    statement = select(*(charges.c[name] for name in Holding._fields)).where(
        schema.holds_at(charges, moment), charges.c.cluster == cluster
    )
    return sorted(Holding._make(row) for row in reader.rows(statement))


def quota_at(reader: Reader, cluster: str, moment: datetime) -> QuotaState:
    revisions = revisions_at(reader, cluster, TREE_KINDS, moment)
    tree, holdings = tree_of(revisions), holdings_at(reader, cluster, moment)
    balance = tree.with_usage({})
    for each in holdings:
        balance.add(each.cluster_queue, (each.flavor, each.resource), each.amount)
    return QuotaState(tree, balance, holdings, revisions)


def stretches(
    oldest_first: Iterable[Row[Any]], since: datetime, until: datetime
) -> Iterator[tuple[datetime, datetime, list[Row[Any]]]]:
    """The window, cut at each start and end of a revision, with the revisions in force in each part."""
    waiting = list(oldest_first)[::-1]
    edges = {edge for row in waiting for edge in (row.started_at, row.ended_at) if edge}
    starts = [since, *sorted(edge for edge in edges if since < edge < until)]
    current: list[Row[Any]] = []
    for start, end in zip(starts, [*starts[1:], until], strict=True):
        while waiting and waiting[-1].started_at <= start:
            current.append(waiting.pop())
        current = [row for row in current if (row.ended_at or NEVER) > start]
        yield start, end, newest_of_each_name(current)
