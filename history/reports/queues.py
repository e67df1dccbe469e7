"""Describes the queues, cohorts and flavors of one cluster at one moment."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from math import inf
from typing import Any, NamedTuple

from history.admission.setup.tree import QuotaNode, QuotaTree
from history.admission.state.balance import Balance
from history.contract.objects.queues import (
    ClusterQueue,
    Cohort,
    FlavorUse,
    LocalQueue,
    LocalUse,
    PreemptionPolicy,
    QuotaUse,
    ResourceFlavor,
)
from history.kubernetes.specs import Slot, from_units, parent_of, text, to_units
from history.lifecycle.revisions import Revision
from history.times import NEVER, TICK

_RESERVING = ("quota-reserved", "admitted", "running", "evicted")


class WorkloadCount(NamedTuple):
    namespace: str
    local_queue: str
    cluster_queue: str
    state: str
    total: int


class HeldAmount(NamedTuple):
    namespace: str
    local_queue: str
    cluster_queue: str
    flavor: str
    resource: str
    total: float


class LastMoment(NamedTuple):
    """An object's last moment in a window, and its revision then. A cohort that is only named has none."""

    at: datetime
    revision: Revision | None


def last_moments(
    kind: str, oldest_first: Sequence[Revision], start: datetime, end: datetime
) -> dict[tuple[str, str], LastMoment]:
    """By namespace and name, for each of this kind that existed from `start` to `end`, both included."""
    found: dict[tuple[str, str], LastMoment] = {}
    for last, revision in _until_replaced(oldest_first, end):
        named = [(revision.name, LastMoment(last, revision))] if revision.kind == kind else []
        if kind == "Cohort" and (parent := parent_of(revision.spec)):
            named.append((parent, LastMoment(last, None)))
        for name, moment in named if last >= start else ():
            key = revision.namespace, name
            found[key] = max(moment, found.get(key, moment), key=lambda each: (each.at, bool(each.revision)))
    return found


def _until_replaced(oldest_first: Sequence[Revision], end: datetime) -> Iterator[tuple[datetime, Revision]]:
    """Where a deletion was missed, an object lasts until another has its name."""
    replaced_at: dict[tuple[str, str, str], datetime] = {}
    for revision in reversed(oldest_first):
        key = revision.kind, revision.namespace, revision.name
        last = min(end, min(revision.ended_at or NEVER, replaced_at.get(key, NEVER)) - TICK)
        replaced_at[key] = revision.started_at
        if last >= revision.started_at:
            yield last, revision


class QueuesAt:
    """Each public method takes an object's name, and its revision if it has one."""

    def __init__(
        self,
        cluster: str,
        at: datetime,
        tree: QuotaTree,
        counts: Iterable[WorkloadCount],
        held: Sequence[HeldAmount],
        *,
        sees_queues: bool,
    ) -> None:
        self.cluster, self.at, self._held, self._sees_queues = cluster, at, held, sees_queues
        # By ClusterQueue, and by (namespace, LocalQueue).
        self._states: dict[object, Counter[str]] = defaultdict(Counter)
        for count in counts:
            self._states[count.cluster_queue][count.state] += count.total
            self._states[count.namespace, count.local_queue][count.state] += count.total
        self._balance = Balance(tree)
        self._local_usage: dict[tuple[str, str, str], list[LocalUse]] = defaultdict(list)
        for each in held:
            used = from_units(each.resource, to_units(each.resource, each.total))
            self._balance.add(each.cluster_queue, (each.flavor, each.resource), used)
            self._local_usage[each[:3]].append(LocalUse(each.flavor, each.resource, used))

    def _counts(self, keys: Sequence[object]) -> dict[str, Any]:
        return {
            "pending_workloads": sum(self._states[key]["pending"] for key in keys),
            "reserving_workloads": sum(self._states[key][state] for key in keys for state in _RESERVING),
        }

    def _configured(self, name: str, revision: Revision | None) -> dict[str, Any]:
        recorded: dict[str, Any] = {
            field: getattr(revision, field) if revision else {} for field in ("labels", "conditions", "spec")
        }
        identity = {
            "uid": revision.uid if revision else None,
            "inferred": bool(revision and revision.inferred),
        }
        return {"cluster": self.cluster, "name": name, "at": self.at, **identity, **recorded}

    def _holder(self, node: QuotaNode) -> dict[str, Any]:
        share = self._balance.share(node)
        names = {queue.name for queue in node.queues}
        # Quota that was removed from the spec stays held until its Workloads end.
        held = sorted({(each.flavor, each.resource) for each in self._held if each.cluster_queue in names})
        return {
            "path": node.path,
            "weight": node.weight,
            "weighted_share": None if share == inf else share,
            "quotas": [self._use(node, slot) for slot in dict.fromkeys([*node.slots, *held])],
            **self._counts(list(names)),
        }

    def _use(self, node: QuotaNode, slot: Slot) -> QuotaUse:
        tree, balance, quota = self._balance.tree, self._balance, node.quota(slot)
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

    def cluster_queue(self, name: str, revision: Any) -> ClusterQueue:
        node = self._balance.tree.queues[name]
        return ClusterQueue(
            **self._configured(name, revision),
            **self._holder(node),
            cohort=node.parent_name or None,
            queueing_strategy=node.queueing_strategy,
            stop_policy=node.stop_policy,
            preemption=PreemptionPolicy(*node.policy),
            admission_checks=node.admission_checks,
        )

    def cohort(self, name: str, revision: Any) -> Cohort:
        node = self._balance.tree.cohorts[name]
        return Cohort(
            **self._configured(name, revision),
            **self._holder(node),
            parent=node.parent_name or None,
            implicit=node.implicit,
            in_cycle=node.in_cycle,
            cohorts=[each.name for each in node.children if each.kind == "Cohort"],
            cluster_queues=[each.name for each in node.children if each.kind == "ClusterQueue"],
        )

    def local_queue(self, name: str, revision: Any) -> LocalQueue:
        cluster_queue = text(revision.spec, "clusterQueue")
        return LocalQueue(
            **self._configured(name, revision),
            **self._counts([(revision.namespace, name)]),
            namespace=revision.namespace,
            cluster_queue=cluster_queue,
            stop_policy=text(revision.spec, "stopPolicy", default="None"),
            usage=self._local_usage[revision.namespace, name, cluster_queue],
        )

    def resource_flavor(self, name: str, revision: Any) -> ResourceFlavor:
        quotas = None
        if self._sees_queues:
            quotas = [
                FlavorUse(queue.name, slot[1], quota.nominal, self._balance.used(queue, slot))
                for queue in self._balance.tree.queues.values()
                for slot, quota in queue.quotas.items()
                if slot[0] == name
            ]
        return ResourceFlavor(**self._configured(name, revision), quotas=quotas)
