"""Describes the queues, cohorts and flavors of one cluster at one moment."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from math import inf
from typing import Any

from sqlalchemy import Row, func, select

from history.admission.tree import QuotaNode
from history.contract.queues import (
    ClusterQueue,
    Cohort,
    FlavorUse,
    LocalQueue,
    LocalUse,
    PreemptionPolicy,
    QuotaUse,
    ResourceFlavor,
)
from history.kubernetes.specs import Slot, from_units, text, to_units
from store.postgres import schema
from store.postgres.schema import charges, phases, workloads
from store.queries.reading.jobs import Revised
from store.queries.reading.quota import QuotaState, quota_at
from store.queries.reading.reader import Reader
from store.queries.reading.references import same_object

_RESERVING = ("quota-reserved", "admitted", "running", "evicted")


class Views:
    """Each method takes an object's name, and its row of `revisions` if it has one."""

    def __init__(self, reader: Reader, cluster: str, at: datetime) -> None:
        self.reader, self.cluster, self.at = reader, cluster, at

    @cached_property
    def _quota(self) -> QuotaState:
        return quota_at(self.reader, self.cluster, self.at)

    def _of_workloads(self, table: Any, *columns: Any) -> Sequence[Row[Any]]:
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
            .select_from(then.join(source, self.at, self.at))
            .where(schema.holds_at(table, self.at), table.c.cluster == self.cluster)
        )
        return self.reader.rows(statement.group_by(*keys).order_by(*keys))

    @cached_property
    def _states(self) -> dict[object, Counter[str]]:
        """By ClusterQueue, and by (namespace, LocalQueue)."""
        counts: dict[object, Counter[str]] = defaultdict(Counter)
        for row in self._of_workloads(phases, phases.c.state, func.count().filter(~phases.c.variant)):
            counts[row.cluster_queue][row.state] += row.total
            counts[row.namespace, row.local_queue][row.state] += row.total
        return counts

    @cached_property
    def _local_usage(self) -> dict[tuple[str, str, str], list[LocalUse]]:
        usage = defaultdict(list)
        for row in self._of_workloads(
            charges, charges.c.flavor, charges.c.resource, func.sum(charges.c.amount)
        ):
            used = from_units(row.resource, to_units(row.resource, row.total))
            key = row.namespace, row.local_queue, row.cluster_queue
            usage[key].append(LocalUse(row.flavor, row.resource, used))
        return usage

    def _counts(self, keys: Sequence[object]) -> dict[str, Any]:
        return {
            "pending_workloads": sum(self._states[key]["pending"] for key in keys),
            "reserving_workloads": sum(self._states[key][state] for key in keys for state in _RESERVING),
        }

    def _configured(self, name: str, row: Row[Any] | None) -> dict[str, Any]:
        recorded: dict[str, Any] = {
            field: getattr(row, field) if row else {} for field in ("labels", "conditions", "spec")
        }
        identity = {"uid": row.uid if row else None, "inferred": bool(row and row.inferred)}
        return {"cluster": self.cluster, "name": name, "at": self.at, **identity, **recorded}

    def _holder(self, node: QuotaNode) -> dict[str, Any]:
        share = self._quota.balance.share(node)
        names = {queue.name for queue in node.queues}
        # Quota that was removed from the spec stays held until its Workloads end.
        held = [(each.flavor, each.resource) for each in self._quota.holdings if each.cluster_queue in names]
        return {
            "path": node.path,
            "weight": node.weight,
            "weighted_share": None if share == inf else share,
            "quotas": [self._use(node, slot) for slot in dict.fromkeys([*node.slots, *held])],
            **self._counts(list(names)),
        }

    def _use(self, node: QuotaNode, slot: Slot) -> QuotaUse:
        tree, balance, quota = self._quota.tree, self._quota.balance, node.quota(slot)
        # A queue can borrow only what its spec lists.
        listed = slot in node.slots
        return QuotaUse(
            flavor=slot[0],
            resource=slot[1],
            nominal_quota=quota.nominal,
            borrowing_limit=quota.borrowing_limit,
            lending_limit=quota.lending_limit,
            subtree_quota=tree.subtree_quota(node, slot),
            total_quota=sum(each.quota(slot).nominal for each in node.subtree),
            used=balance.held(node, slot),
            borrowed=balance.borrowed(node, slot) if node.parent else 0.0,
            available=max(0.0, balance.available(node, slot)) if listed else 0.0,
            maximum_capacity=tree.capacity(node, slot) if listed else 0.0,
        )

    def cluster_queue(self, name: str, row: Any) -> ClusterQueue:
        node = self._quota.tree.queues[name]
        return ClusterQueue(
            **self._configured(name, row),
            **self._holder(node),
            cohort=node.parent_name or None,
            queueing_strategy=node.queueing_strategy,
            stop_policy=node.stop_policy,
            preemption=PreemptionPolicy(*node.policy),
            admission_checks=node.admission_checks,
        )

    def cohort(self, name: str, row: Any) -> Cohort:
        node = self._quota.tree.cohorts[name]
        return Cohort(
            **self._configured(name, row),
            **self._holder(node),
            parent=node.parent_name or None,
            implicit=node.implicit,
            in_cycle=node.in_cycle,
            cohorts=[each.name for each in node.children if each.kind == "Cohort"],
            cluster_queues=[each.name for each in node.children if each.kind == "ClusterQueue"],
        )

    def local_queue(self, name: str, row: Any) -> LocalQueue:
        cluster_queue = text(row.spec, "clusterQueue")
        return LocalQueue(
            **self._configured(name, row),
            **self._counts([(row.namespace, name)]),
            namespace=row.namespace,
            cluster_queue=cluster_queue,
            stop_policy=text(row.spec, "stopPolicy", default="None"),
            usage=self._local_usage[row.namespace, name, cluster_queue],
        )

    def resource_flavor(self, name: str, row: Any) -> ResourceFlavor:
        quotas = None
        if self.reader.access.everywhere(self.cluster, "ClusterQueue"):
            quotas = [
                FlavorUse(queue.name, slot[1], quota.nominal, self._quota.balance.used(queue, slot))
                for queue in self._quota.tree.queues.values()
                for slot, quota in queue.quotas.items()
                if slot[0] == name
            ]
        return ResourceFlavor(**self._configured(name, row), quotas=quotas)
