"""A Workload's request against the quota of one moment: how much was short, and who held it."""

from collections import defaultdict

from history.admission.tree import QuotaNode
from history.contract.why import Cause, Holder, QuotaFigures
from history.kubernetes.messages.pending import Obstacle
from history.kubernetes.objects import Workload
from history.kubernetes.quantities import Amounts, format_quantity, pod_set_requests
from history.kubernetes.specs import NEVER_PREEMPT, Slot
from history.why.findings import Finding, Inquiry, When
from history.why.words import amount, counted, listed, resource_name, sentences

_MOST_HOLDERS = 10
_SHORTAGES = ("quota", "exceeds-quota")


def shortage_told(when: When, told: Obstacle, queue: str) -> Cause:
    """From Kueue's message alone."""
    resource = told.resource
    where = f"flavor {told.flavor} of " + (f"ClusterQueue {queue}" if queue else "its ClusterQueue")
    short = told.short
    if told.cause == "quota":
        lack = f"{amount(resource, short)} short" if short else f"short of {resource_name(resource)}"
        summary, advice = (
            f"Kueue said that it was {lack} in {where}.",
            "Wait for others to finish, or ask for less.",
        )
    else:
        summary = f"Kueue said that it asks for more {resource_name(resource)} than {where} can ever give"
        if told.request is not None and told.capacity is not None:
            short = told.request - told.capacity
            asked, most = format_quantity(resource, told.request), format_quantity(resource, told.capacity)
            summary += f": {asked} against {most}"
        summary, advice = summary + ".", "Ask for less, or have an administrator raise the quota."
    figures = {"resource": resource, "flavor": told.flavor, "short": short, "requested": told.request}
    return when.cause(told.cause, summary, [], advice, **figures)


def shortages(
    inquiry: Inquiry, when: When, workload: Workload | None, queue_name: str, obstacles: list[Obstacle]
) -> Finding | None:
    """None if neither Kueue nor the record shows that quota was lacking."""
    told = {(each.flavor, each.resource): each for each in obstacles if each.cause in _SHORTAGES}
    queue = inquiry.records.quota(when.at)[0].tree.queues.get(queue_name) if workload else None
    if workload and queue:
        causes = _Reckoning(inquiry, when, workload, queue, told).causes(obstacles)
    else:
        causes = [shortage_told(when, each, queue_name) for each in told.values()]
        if causes:
            inquiry.note_unknown(
                "Its ClusterQueue is not on record for that time, so who held the quota is not known."
            )
    if not causes:
        return None
    # A flavor is as bad as its worst resource, and the best flavor tells how the wait can end.
    hopeless = {each.flavor for each in causes if each.kind == "exceeds-quota"}
    # Resources of different groups have different flavors, and it needs one from each group.
    possible = {resource for flavor, resource in queue.quotas if flavor not in hopeless} if queue else set()
    doomed = {each.flavor for each in causes if queue and each.resource not in possible}
    lacking: dict[str | None, float] = defaultdict(float)
    for each in causes:
        share = each.short / each.requested if each.short and each.requested else 1.0
        lacking[each.flavor] = max(lacking[each.flavor], share)

    def rank(cause: Cause) -> tuple[bool, bool, float, bool]:
        return (
            cause.flavor not in doomed,
            cause.flavor in hopeless,
            lacking[cause.flavor],
            cause.kind == "quota",
        )

    causes.sort(key=rank)
    best = causes[0]
    besides = [resource_name(each.resource or "") for each in causes[1:] if each.flavor == best.flavor]
    flavors = list(dict.fromkeys(each.flavor or "" for each in causes if each.flavor != best.flavor))
    headline = sentences(
        best.summary,
        f"It {when.be} short of {listed(besides)} too." if besides else "",
        f"There {when.be} not enough in {listed(flavors)} either." if flavors else "",
        "The job will fit when others finish."
        if when.current and best.kind == "quota" and best.quota
        else "",
    )
    return Finding(headline, causes)


def least_requests(workload: Workload) -> dict[str, Amounts]:
    """By pod set. Where partial admission is allowed, the fewest Pods that it would start with."""
    requests = pod_set_requests(workload)
    done = {each.name: each.count for each in workload.status.reclaimable_pods}
    stated = {each.name for each in workload.status.resource_requests}
    least = {}
    for pod_set in workload.spec.pod_sets:
        left = max(0, pod_set.count - done.get(pod_set.name, 0))
        count = min(left, pod_set.min_count or left)
        # Kueue's own figure already leaves out the Pods that have finished.
        scale = count / ((left if pod_set.name in stated else pod_set.count) or 1)
        amounts = {name: round(value * scale, 6) for name, value in requests[pod_set.name].items()}
        least[pod_set.name] = {"pods": float(count)} | amounts
    return least


class _Reckoning:
    def __init__(
        self, inquiry: Inquiry, when: When, workload: Workload, queue: QuotaNode, told: dict[Slot, Obstacle]
    ) -> None:
        self.inquiry, self.when, self.workload, self.queue, self.told = inquiry, when, workload, queue, told
        self.balance, self.holdings = inquiry.records.quota(when.at)
        self.requests = least_requests(workload)
        self.flavors: dict[str, list[str]] = defaultdict(list)
        for flavor, resource in queue.quotas:
            self.flavors[resource].append(flavor)
        # Otherwise holders may be missing from the record, and some on it may have finished.
        self.watched = inquiry.records.watched("Workload", when.at)

    def causes(self, obstacles: list[Obstacle]) -> list[Cause]:
        if not self.watched and self.told:
            self.inquiry.note_unknown(
                "Workloads were not being watched then, so who held the quota is not certain."
            )
            return [self._as_told(slot) for slot in self.told]
        short = [slot for slot in self.queue.quotas if self._short(slot)] if self.watched else []
        # Whether a flavor suits it is known only if Kueue tried it. That is moot if all of them are full.
        tried, full = {flavor for flavor, _ in self.told}, {flavor for flavor, _ in short}
        short = [slot for slot in short if slot[0] in tried or full.issuperset(self.flavors[slot[1]])]
        short = [slot for slot in short if slot[0] not in {each.flavor for each in obstacles} - tried]
        unconfirmed = [slot for slot in self.told if all(slot[0] != flavor for flavor, _ in short)]
        return [self._shortage(slot) for slot in short] + [self._as_told(slot) for slot in unconfirmed]

    def _request(self, slot: Slot) -> float:
        """Pod sets can go to different flavors. Then only what must fit in this one counts."""
        amounts = {name: each.get(slot[1], 0.0) for name, each in self.requests.items()}
        if len(self.flavors[slot[1]]) == 1:
            return round(sum(amounts.values()), 6)
        stuck = {each.pod_set for (flavor, _), each in self.told.items() if flavor == slot[0]}
        return max((value for name, value in amounts.items() if not stuck or name in stuck), default=0.0)

    def _short(self, slot: Slot) -> float:
        return self.balance.shortfall(self.queue, slot, self._request(slot))

    def _as_told(self, slot: Slot) -> Cause:
        cause = shortage_told(self.when, self.told[slot], self.queue.name)
        if slot not in self.queue.quotas:
            return cause
        cause.holders, cause.holder_count = self._holders(slot)
        cause.evidence = self._holders_evidence(slot, cause.holders, cause.holder_count)
        if self.watched:
            free = amount(slot[1], max(0.0, self.balance.available(self.queue, slot)))
            doubt = f"The record shows {free} free: that message is out of date, or a holder is unrecorded."
            if sum(slot[1] in each for each in self.requests.values()) > 1 and len(self.flavors[slot[1]]) > 1:
                doubt = f"The record shows {free} free there, which its other pod sets may also need."
            cause.summary = sentences(cause.summary, doubt)
        return cause

    def _shortage(self, slot: Slot) -> Cause:
        when, queue, (flavor, resource) = self.when, self.queue, slot
        request, short, figures = self._request(slot), self._short(slot), self._figures(slot)
        free = max(0.0, self.balance.available(queue, slot))
        where = f"ClusterQueue {queue.name}"
        if len(self.flavors[resource]) > 1:
            where = f"flavor {flavor} of {where}"
        asks = when.tense("asks", "asked")
        holders, holder_count = self._holders(slot)
        evidence = [self._request_evidence(slot), *self._quota_evidence(slot, figures)]
        if request > figures.capacity + 1e-6:
            kind, short, holders, holder_count = "exceeds-quota", round(request - figures.capacity, 6), [], 0
            can, most = when.tense("can", "could"), format_quantity(resource, figures.capacity)
            summary = (
                f"It {can} never fit: it {asks} for {amount(resource, request)}, and {where} {can} give at "
                f"most {most}, even with nothing else running."
            )
            limit = "borrowing limit" if self._limit(slot, idle=True) == "borrowing-limit" else "quota"
            advice = (
                f"{when.tense('Waiting will not help. ', '')}Ask for at most "
                f"{amount(resource, figures.capacity)}, use another queue, or have an administrator raise "
                f"the {limit}."
            )
        else:
            kind = "quota"
            unused = format_quantity(resource, free) if free else "none"
            summary = sentences(
                f"It {when.be} {amount(resource, short)} short: it {asks} for "
                f"{format_quantity(resource, request)}, and {where} {when.have} {unused} free.",
                self._who_held(slot, holders, holder_count),
                self._what_bound(slot, figures, request),
            )
            advice = self._advice(slot, figures, request, free)
            evidence += self._holders_evidence(slot, holders, holder_count)
            told = self.told.get(slot)
            if told and told.short is not None and abs(told.short - short) > 1e-3:
                evidence.append(
                    f"Kueue's last message says {amount(resource, told.short)} short. It is not rewritten "
                    "each time that usage changes, and counts only the pod sets up to the one that failed."
                )
        return when.cause(
            kind,
            summary,
            evidence,
            advice,
            resource=resource,
            flavor=flavor,
            requested=request,
            available=free,
            short=short,
            quota=figures,
            holders=holders,
            holder_count=holder_count,
        )

    def _figures(self, slot: Slot) -> QuotaFigures:
        queue, balance = self.queue, self.balance
        free = max(0.0, balance.available(queue, slot))
        return QuotaFigures(
            cluster_queue=queue.name,
            cohort=queue.parent.name if queue.parent else None,
            nominal=queue.quota(slot).nominal,
            used=balance.used(queue, slot),
            borrowed=balance.borrowed(queue, slot),
            lent=round(max(0.0, balance.unused(queue, slot) - free), 6),
            capacity=balance.tree.capacity(queue, slot),
            limit=self._limit(slot),
        )

    def _limit(self, slot: Slot, *, idle: bool = False) -> str:
        if self.queue.parent is None:
            return "nominal"
        balance = self.balance.tree.with_usage({}) if idle else self.balance
        if balance.binding_limit(self.queue, slot).kind == "borrowing-limit":
            return "borrowing-limit"
        withheld = sum(self._withheld(slot).values())
        return "lending-limit" if withheld and withheld >= self._short(slot) else "cohort"

    def _withheld(self, slot: Slot) -> dict[QuotaNode, float]:
        """Idle quota that lending limits kept from this queue."""
        idle = {
            node: self.balance.tree.kept(node, slot) - self.balance.used(node, slot)
            for node in self.queue.root.subtree
            if node not in self.queue.lineage
        }
        return {node: value for node, value in idle.items() if value > 0}

    def _holders(self, slot: Slot) -> tuple[list[Holder], int]:
        """Those in its own queue, and in queues that borrow. Others use nothing that it has a claim to."""
        scope = self.balance.binding_limit(self.queue, slot).node.queues
        rivals = {each.name for each in scope if each is self.queue or self.balance.borrowed(each, slot)}
        if self._request(slot) > self.balance.unused(self.queue, slot):
            # It must borrow, so anyone who finishes makes room.
            rivals = {each.name for each in scope}
        held: dict[str, float] = defaultdict(float)
        for each in self.holdings:
            if (each.flavor, each.resource) == slot and each.cluster_queue in rivals:
                held[each.workload_uid] += each.amount
        held.pop(self.workload.metadata.uid, None)
        largest = sorted(held, key=lambda uid: (-held[uid], uid))[:_MOST_HOLDERS]
        known = self.inquiry.records.references(largest)
        return [Holder(known[uid], held[uid]) for uid in largest if uid in known], len(held)

    def _who_held(self, slot: Slot, holders: list[Holder], count: int) -> str:
        if not holders:
            return ""
        first = holders[0]
        if count == 1:
            holds = self.when.tense("holds", "held")
            text = f"{first.workload.label} {holds} {format_quantity(slot[1], first.amount)}."
            return text if first.workload.name else text[0].upper() + text[1:]
        shares = [f"{each.workload.label} ({format_quantity(slot[1], each.amount)})" for each in holders]
        return f"The quota {self.when.be} held by {listed(shares, count)}."

    def _holders_evidence(self, slot: Slot, holders: list[Holder], count: int) -> list[str]:
        lines = [
            f"Held: {amount(slot[1], each.amount)} by {each.workload.label}"
            + (f", in ClusterQueue {each.workload.cluster_queue}." if each.workload.cluster_queue else ".")
            for each in holders
        ]
        return lines + [f"Held by {counted(count - len(lines), 'more workload')}."] * (count > len(lines))

    def _what_bound(self, slot: Slot, figures: QuotaFigures, request: float) -> str:
        when, resource = self.when, slot[1]
        if figures.limit == "borrowing-limit":
            node = self.balance.binding_limit(self.queue, slot).node
            limit = amount(resource, node.quota(slot).borrowing_limit or 0.0)
            return f"{node.kind} {node.name} {when.have} a borrowing limit of {limit}."
        if figures.lent and self._entitled(figures, request):
            never = self.queue.policy.reclaim_within_cohort == NEVER_PREEMPT
            return (
                f"Other queues {when.tense('have', 'had')} borrowed "
                f"{format_quantity(resource, figures.lent)} "
                f"of its queue's own {amount(resource, figures.nominal)}"
                + (", and its queue never reclaims." if never else ".")
            )
        if figures.limit == "lending-limit":
            withheld = self._withheld(slot)
            idle, names = amount(resource, sum(withheld.values())), listed([each.name for each in withheld])
            return f"The lending limit of {names} {when.tense('keeps', 'kept')} {idle} idle."
        return ""

    @staticmethod
    def _entitled(figures: QuotaFigures, request: float) -> bool:
        return figures.used + request <= figures.nominal + 1e-6

    def _request_evidence(self, slot: Slot) -> str:
        resource = slot[1]
        parts = [
            f"{counted(round(each['pods']), 'Pod')} of {amount(resource, each[resource] / each['pods'])}"
            + (f" ({name})" if len(self.requests) > 1 else "")
            for name, each in self.requests.items()
            if each.get(resource) and each["pods"]
        ]
        least = any(each.min_count for each in self.workload.spec.pod_sets)
        return (
            f"It {self.when.tense('asks', 'asked')} LocalQueue {self.workload.spec.queue_name} for "
            f"{'at least ' * least}"
            f"{listed(parts, most=8)}, at priority {self.workload.spec.priority}."
        )

    def _quota_evidence(self, slot: Slot, figures: QuotaFigures) -> list[str]:
        (flavor, resource), root = slot, self.queue.root

        def number(value: float) -> str:
            return format_quantity(resource, value)

        own = (
            f"ClusterQueue {figures.cluster_queue}, flavor {flavor}: nominal quota "
            f"{amount(resource, figures.nominal)}, {number(figures.used)} in use"
        )
        if figures.borrowed:
            own += f", {number(figures.borrowed)} {'of them borrowed' if figures.cohort else 'over quota'}"
        if figures.lent:
            own += f", {number(figures.lent)} lent to others"
        if not figures.cohort:
            return [own + "."]
        shared = amount(resource, self.balance.tree.subtree_quota(root, slot))
        return [
            own + ".",
            f"Cohort {root.name}: {shared} to share, {number(self.balance.used(root, slot))} in use.",
        ]

    def _advice(self, slot: Slot, figures: QuotaFigures, request: float, free: float) -> str:
        policy = self.queue.policy
        wait = self.when.tense("Wait for others to finish.", "Such a wait ends when others finish.")
        if free:
            wait += f" There {self.when.be} quota for a request of up to {amount(slot[1], free)}."
        if figures.lent and self._entitled(figures, request):
            if policy.reclaim_within_cohort == NEVER_PREEMPT:
                return (
                    f"{wait} To get lent quota back at once, an administrator can set "
                    f"preemption.reclaimWithinCohort on ClusterQueue {self.queue.name}, or a lendingLimit."
                )
            if policy.reclaim_within_cohort == "LowerPriority":
                return f"{wait} Its queue reclaims only from lower priorities, so a higher priority may help."
        if figures.limit in ("borrowing-limit", "lending-limit"):
            return f"{wait} An administrator can raise the {figures.limit.replace('-', ' ')}."
        if figures.used and policy.within_cluster_queue != NEVER_PREEMPT:
            return f"{wait} With a higher priority than others in its queue, it could preempt them."
        return wait
