"""The model's shortages of quota, with who held it."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from history.admission import results
from history.admission.setup.tree import QuotaNode
from history.contract.decisions.why import Holder, QuotaFigures
from history.kubernetes.quantities import format_quantity
from history.kubernetes.specs import NEVER_PREEMPT, from_units
from history.why.parts.amounts import amount, resource_name
from history.why.parts.diagnoses import Diagnosis
from history.why.parts.phrases import IT, Phrase
from history.why.queue import kueues_word
from history.why.queue.hearing import Hearing
from history.words import counted, listed, series

_MOST_HOLDERS = 10

_Lack = results.Shortfall | results.OverCapacity


def shortages(hearing: Hearing) -> list[Diagnosis]:
    """A flavor is as far off as its worst resource. The nearest comes first, with that resource."""
    lacks: list[_Lack] = [*_as_things_stand(hearing), *hearing.obstacles(results.OverCapacity)]
    distances: dict[str, float] = defaultdict(float)
    for each in lacks:
        distances[each.flavor] = max(distances[each.flavor], _distance(each))
    order = list(distances)
    lacks.sort(key=lambda each: (distances[each.flavor], order.index(each.flavor), -_distance(each)))
    return [_Shortage(hearing, each).diagnose() for each in lacks]


def _as_things_stand(hearing: Hearing) -> Iterator[results.Shortfall]:
    """The model lets those ahead of it go first, but the holders that are named are those of this moment."""
    snapshot = hearing.snapshot
    for each in hearing.obstacles(results.Shortfall):
        queue, slot = snapshot.tree.queues[hearing.queue_name], (each.flavor, each.resource)
        if short := snapshot.balance.shortfall(queue, slot, each.request):
            yield replace(each, short=short)


def _distance(lack: _Lack) -> float:
    """Up to 1 for the share of the request that is short, and above 1 for one that can never fit."""
    if isinstance(lack, results.Shortfall):
        return min(1.0, lack.short / lack.request) if lack.request > 0 else 1.0
    return 2 - lack.capacity / lack.request


def besides(hearing: Hearing, lacks: list[Diagnosis]) -> list[Phrase]:
    """The rest of what it lacks, in brief."""
    be, (best, *rest) = hearing.when.be, [each.cause for each in lacks]
    short = [each for each in rest if each.kind in ("quota", "exceeds-quota")]
    resources = [resource_name(each.resource or "") for each in short if each.flavor == best.flavor]
    flavors = list(dict.fromkeys(each.flavor or "" for each in short if each.flavor != best.flavor))
    return [
        [IT, f" {be} short of {listed(resources)} too"] if resources else "",
        f"there {be} not enough in flavor {listed(flavors)} either"
        if flavors and hearing.sees_queues
        else "",
    ]


class _Shortage:
    def __init__(self, hearing: Hearing, lack: _Lack) -> None:
        self.hearing, self.when, self.lack, self.snapshot = hearing, hearing.when, lack, hearing.snapshot
        self.balance, self.queue = self.snapshot.balance, self.snapshot.tree.queues[hearing.queue_name]
        self.slot, self.resource = (lack.flavor, lack.resource), lack.resource
        self.info = self.snapshot.workloads[hearing.uid]
        self.replaced = self.snapshot.replaced_by(self.info)
        self.free = max(0.0, self.balance.available(self.queue, self.slot))

    def _number(self, value: float) -> str:
        return format_quantity(self.resource, value)

    def diagnose(self) -> Diagnosis:
        found = self._in_full() if self.hearing.sees_queues else self._for_a_tenant()
        found.curable = isinstance(self.lack, results.Shortfall)
        found.advice = [
            "Such a shortage ends when others finish." if found.curable else "Waiting does not cure this."
        ]
        return found

    def _in_full(self) -> Diagnosis:
        lack, when = self.lack, self.when
        where = f"ClusterQueue {self.queue.name}"
        if sum(resource == self.resource for _, resource in self.queue.quotas) > 1:
            where = f"flavor {lack.flavor} of {where}"
        asks = when.tense("asks for", "asked for") + " at least" * self._may_shrink
        asks += " another" * bool(self.replaced)
        if isinstance(lack, results.OverCapacity):
            can, never = when.tense("can", "could"), self.hearing.assessment.can_ever_fit is False
            diagnosis = when.diagnose(
                "exceeds-quota",
                [
                    IT,
                    f" {can} never fit: it" * never,
                    f" {asks} {amount(self.resource, lack.request)}, and {where} {can} give at most "
                    f"{self._number(lack.capacity)}, even with nothing else running",
                ],
                short=round(lack.request - lack.capacity, 6),
            )
        else:
            holders, count = self._holders()
            diagnosis = when.diagnose(
                "quota",
                [
                    IT,
                    f" {when.be} {amount(self.resource, lack.short)} short: it {asks} "
                    f"{self._number(lack.request)}, "
                    f"and {where} {when.have} {self._number(self.free) if self.free else 'none'} free",
                ],
                details=[self._who_held(holders, count), self._what_bound(lack), self._running_meanwhile()],
                evidence=self._holders_evidence(holders, count),
                short=lack.short,
                holders=holders,
                holder_count=count,
            )
        cause = diagnosis.cause
        cause.resource, cause.flavor, cause.requested = self.resource, lack.flavor, lack.request
        cause.available, cause.quota = self.free, self._figures
        cause.evidence[:0] = [self._request_evidence(), *self._quota_evidence()]
        return diagnosis

    def _for_a_tenant(self) -> Diagnosis:
        """The only figures are those that Kueue wrote on the Workload, and what the caller's own hold."""
        hearing, when, lack = self.hearing, self.when, self.lack
        kind = "quota" if isinstance(lack, results.Shortfall) else "exceeds-quota"
        told = [
            each for each in hearing.told if (each.cause, each.flavor, each.resource) == (kind, *self.slot)
        ]
        if told:
            diagnosis = kueues_word.as_told(hearing, told[0])
        else:
            what = (
                f"{when.be} short of"
                if kind == "quota"
                else f"{when.tense('can', 'could')} never give it enough"
            )
            clause = f"ClusterQueue {self.queue.name} {what} {resource_name(self.resource)}"
            diagnosis = when.diagnose(kind, clause, resource=self.resource)
        if kind == "quota":
            holders, count = self._holders()
            diagnosis.cause.holders, diagnosis.cause.holder_count = holders, count
            others = f"the quota {when.be} held by {counted(count, 'workload')} that you may not see"
            diagnosis.details += [self._who_held(holders, count) or others] * bool(count)
        return diagnosis

    @property
    def _may_shrink(self) -> bool:
        return any(each.min_pods < each.pods for each in self.info.pod_sets)

    @cached_property
    def _figures(self) -> QuotaFigures:
        queue, balance, slot = self.queue, self.balance, self.slot
        return QuotaFigures(
            cluster_queue=queue.name,
            cohort=queue.parent.name if queue.parent else None,
            nominal=queue.quota(slot).nominal,
            used=balance.used(queue, slot),
            borrowed=balance.borrowed(queue, slot),
            lent=round(max(0.0, balance.unused(queue, slot) - self.free), 6),
            capacity=balance.tree.capacity(queue, slot),
            limit=self._limit(),
        )

    def _limit(self) -> str:
        if self.queue.parent is None:
            return "nominal"
        if self.balance.binding_limit(self.queue, self.slot).kind == "borrowing-limit":
            return "borrowing-limit"
        withheld = sum(self._withheld.values())
        return "lending-limit" if withheld and withheld >= self.lack.request - self.free else "cohort"

    @cached_property
    def _withheld(self) -> dict[QuotaNode, float]:
        """Idle quota that lending limits kept from this queue."""
        others = [node for node in self.queue.root.subtree if node not in self.queue.lineage]
        idle = {
            node: self.balance.tree.kept(node, self.slot) - self.balance.used(node, self.slot)
            for node in others
        }
        return {node: value for node, value in idle.items() if value > 0}

    @property
    def _within_its_own(self) -> bool:
        return self.lack.request <= self.balance.unused(self.queue, self.slot) + 1e-6

    def _holders(self) -> tuple[list[Holder], int]:
        """Within its own quota, only its queue and the borrowers are in its way. Beyond it, anyone is."""
        scope = self.balance.binding_limit(self.queue, self.slot).node.queues
        if self._within_its_own:
            scope = [each for each in scope if each is self.queue or self.balance.borrowed(each, self.slot)]
        held = {
            info.uid: from_units(self.resource, units)
            for queue in scope
            for info in self.snapshot.holders[queue.name].values()
            if info.reservation
            and (units := info.reservation.usage.get(self.slot))
            and info is not self.replaced
        }
        records, workloads = self.hearing.records, self.snapshot.workloads
        # Others' amounts would add up to the quota.
        told = [uid for uid in held if self.hearing.sees_queues or records.sees(workloads[uid].state)]
        largest = sorted(told, key=lambda uid: (-held[uid], uid))[:_MOST_HOLDERS]
        known = records.references(largest)
        return [Holder(known[uid], held[uid]) for uid in largest if uid in known], len(held)

    def _who_held(self, holders: list[Holder], count: int) -> Phrase:
        if not holders:
            return ""
        if count == 1:
            holds = self.when.tense("holds", "held")
            return [holders[0].workload, f" {holds} {amount(self.resource, holders[0].amount)}"]
        shares: list[Phrase] = [[each.workload, f" ({self._number(each.amount)})"] for each in holders]
        return [f"the quota {self.when.be} held by ", series(shares, count)]

    def _holders_evidence(self, holders: list[Holder], count: int) -> list[str]:
        lines = [
            f"Held: {amount(self.resource, each.amount)} by {each.workload.label}"
            + (f", in ClusterQueue {each.workload.cluster_queue}." if each.workload.cluster_queue else ".")
            for each in holders
        ]
        return lines + [f"Held by {counted(count - len(lines), 'more workload')}."] * (count > len(lines))

    def _running_meanwhile(self) -> Phrase:
        held = self.replaced.reservation if self.replaced else None
        if not held:
            return ""
        kept = amount(self.resource, from_units(self.resource, held.usage.get(self.slot, 0)))
        return f"the job {self.when.be} running meanwhile on the {kept} of its earlier slice"

    def _what_bound(self, lack: results.Shortfall) -> Phrase:
        when, figures = self.when, self._figures
        if lack.limit == "borrowing-limit":
            limit = self.balance.binding_limit(self.queue, self.slot).node.quota(self.slot).borrowing_limit
            return (
                f"{lack.limit_kind} {lack.limit_name} {when.have} a borrowing limit of "
                f"{amount(self.resource, limit or 0.0)}"
            )
        if figures.lent and self._within_its_own:
            never = self.queue.policy.reclaim_within_cohort == NEVER_PREEMPT
            return (
                f"other queues {when.tense('have', 'had')} borrowed {self._number(figures.lent)} "
                "of its queue's "
                f"own {amount(self.resource, figures.nominal)}{', and its queue never reclaims' * never}"
            )
        if figures.limit == "lending-limit":
            idle, names = sum(self._withheld.values()), listed([each.name for each in self._withheld])
            return (
                f"the lending limit of {names} {when.tense('keeps', 'kept')} "
                f"{amount(self.resource, idle)} idle"
            )
        return ""

    def _request_evidence(self) -> str:
        pod_sets, resource = self.info.pod_sets, self.resource
        parts = [
            counted(each.min_pods, "Pod")
            + (
                f" of {amount(resource, from_units(resource, each.quota[resource]))}"
                if resource != "pods"
                else ""
            )
            + (f" ({each.name})" if len(pod_sets) > 1 else "")
            for each in pod_sets
            if each.min_pods and (each.quota.get(resource) or resource == "pods")
        ]
        return (
            f"It {self.when.tense('asks', 'asked')} LocalQueue {self.info.local_queue[1]} for "
            f"{'at least ' * self._may_shrink}{listed(parts, most=8)}, at priority {self.info.priority}."
        )

    def _quota_evidence(self) -> list[str]:
        figures, root = self._figures, self.queue.root
        own = (
            f"ClusterQueue {figures.cluster_queue}, flavor {self.lack.flavor}: nominal quota "
            f"{amount(self.resource, figures.nominal)}, {self._number(figures.used)} in use"
        )
        if figures.borrowed:
            own += (
                f", {self._number(figures.borrowed)} {'of them borrowed' if figures.cohort else 'over quota'}"
            )
        if figures.lent:
            own += f", {self._number(figures.lent)} lent to others"
        shared = amount(self.resource, self.balance.tree.subtree_quota(root, self.slot))
        cohort = (
            f"Cohort {root.name}: {shared} to share, "
            f"{self._number(self.balance.used(root, self.slot))} in use."
        )
        return [own + ".", cohort] if figures.cohort else [own + "."]
