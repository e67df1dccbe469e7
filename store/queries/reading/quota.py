"""The quota tree of a moment or a window, and who held what. Callers check the right to see it."""

from datetime import datetime
from typing import NamedTuple

from sqlalchemy import select

from history.admission.setup.configuration import tree_of
from history.admission.setup.tree import QuotaTree
from history.admission.state.balance import Balance
from history.lifecycle.revisions import Revision
from store.postgres import schema
from store.postgres.schema import charges
from store.queries.reading.reader import Reader
from store.queries.reading.revisions import revisions_at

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
    # Those that the tree was built from.
    revisions: list[Revision]


def holdings_at(reader: Reader, cluster: str, moment: datetime) -> list[Holding]:
    """Quota is held from its reservation up to, but not at, its release."""
    statement = select(*(charges.c[name] for name in Holding._fields)).where(
        schema.holds_at(charges, moment), charges.c.cluster == cluster
    )
    return sorted(Holding._make(row) for row in reader.rows(statement))


def quota_at(reader: Reader, cluster: str, moment: datetime) -> QuotaState:
    revisions = revisions_at(reader, cluster, TREE_KINDS, moment)
    tree, holdings = tree_of(revisions), holdings_at(reader, cluster, moment)
    balance = Balance(tree)
    for each in holdings:
        balance.add(each.cluster_queue, (each.flavor, each.resource), each.amount)
    return QuotaState(tree, balance, holdings, revisions)
