"""Puts a preemption across queues to the model's rules of borrowing and of shares.

A check passes if a state that was really seen around the eviction meets the rule. It fails only if the
rule is broken even by the bounds that favour Kueue most. Anything between is undetermined.
"""

from collections.abc import Iterator
from functools import partial
from math import inf

from history.admission.scheduling.preemption import has_advantage, not_borrowing, share_allows, strategies_of
from history.admission.setup import settings as switches
from history.admission.setup.tree import QuotaNode
from history.admission.state.balance import Balance
from history.contract.decisions.evictions import Check
from history.kubernetes.quantities import total_requests
from history.kubernetes.specs import NEVER_PREEMPT, Slot, to_units
from history.kubernetes.workloads import is_elastic
from history.verdicts.circumstances import LEAD, Setup, Watched
from history.verdicts.preemptions.case import Bounds, PreemptionCase
from history.verdicts.preemptions.holdings import Holdings, Slots, balance_of
from history.verdicts.verdict import FAILED, PASSED, UNDETERMINED, amount_text

BORROWING = "victim-borrowing"
WITHIN_QUOTA = "preemptor-within-quota"
FAIR_SHARE = "fair-share"

_UNWRITTEN = "Kueue decides on a cache, which can hold admissions that are not written yet."


def _share_text(share: float) -> str:
    return "infinite" if share == inf else f"{share:.0f}"


class Contest:
    """`ours` is the preemptor's queue, and `theirs` the victim's.

    A queue's side is the child of their lowest common cohort that holds it.
    """

    def __init__(
        self,
        case: PreemptionCase,
        setup: Setup,
        watched: Watched,
        holdings: Holdings,
        ours: QuotaNode,
        theirs: QuotaNode,
    ) -> None:
        self.case, self.tree, self.settings = case, setup.tree, setup.settings
        self.watched, self.holdings, self._unseen = watched, holdings, setup.unseen
        self.ours, self.theirs = ours, theirs
        # What the victim held that the preemptor can have wanted.
        self.slots = [
            slot
            for slot in sorted(case.held)
            if slot in ours.quotas and (slot[1] in case.request or slot[1] == "pods" or not case.request)
        ]

        self._contested = holdings.borrowed_slots(self.tree, ours.root)
        self._then = holdings.before(self.tree, case.at, self._contested)
        self._borrowed_then = self._borrowed_in(self._then)
        self._extremes: dict[Slots, list[tuple[str, Balance, Balance]]] = {}

    @property
    def _quotas_known(self) -> bool:
        return "Cohort" in self.watched.throughout and not self._unseen

    def _request(self, slot: Slot) -> int:
        return to_units(slot[1], self.case.request.get(slot[1], 0.0))

    def _in_play(self) -> Slots:
        """The contested slots, and those in which the request could take its queue above its quota."""
        tight = [
            slot
            for slot in self.slots
            if slot not in self._contested
            and self.holdings.peak(self.ours.name, slot) + self._request(slot)
            > self.tree.total_units(self.ours, slot)
        ]
        return (*self._contested, *tight) if tight else self._contested

    def _views(self, slots: Slots) -> Iterator[tuple[str, Balance, Balance]]:
        """When, the balance for the victim's side, and that for the preemptor's. The likeliest come first."""
        at, tree, bounds = self.case.at, self.tree, self.case.bounds
        # `_then` is the balance of `holdings`, which moves on when the extremes are read.
        unmoved = slots is self._contested and not self._extremes
        then = self._then if unmoved else self.holdings.before(tree, at, slots)
        yield "then", then, then
        if slots not in self._extremes:
            most, least = self.holdings.extremes(tree, at - LEAD, at + LEAD, slots)
            highest = balance_of(tree, most)
            views = self._extremes[slots] = [
                (f"within {LEAD:.0f} s of then", highest, balance_of(tree, least))
            ]
            if bounds:
                staying = {key: units - bounds.leaving.get(key, 0) for key, units in least.items()}
                views.append(("once evicted workloads had left", highest, balance_of(tree, staying)))
        yield from self._extremes[slots]

    def _sure_bounds(self) -> Bounds | None:
        return self.case.bounds if self.watched.all_namespaces else None

    def _most(self, bounds: Bounds) -> Balance:
        """All that was held or waiting. What waits counts in every flavor that it could get."""
        balance = balance_of(self.tree, bounds.held)
        for (name, resource), units in bounds.waiting.items():
            if queue := self.tree.queues.get(name):
                balance.charge(queue, {slot: units for slot in queue.quotas if slot[1] == resource})
        return balance

    def _borrowed(self, balance: Balance) -> list[Slot]:
        return self._borrowed_then if balance is self._then else self._borrowed_in(balance)

    def _borrowed_in(self, balance: Balance) -> list[Slot]:
        return [slot for slot in self.slots if balance.borrows(self.theirs, (slot,))]

    def check_borrowing(self) -> Check:
        queue = self.theirs
        for when, balance, _ in self._views(self._contested):
            if not (shield := not_borrowing(balance, queue, self.ours, self.slots)):
                slot = self._borrowed(balance)[0]
                used, quota = balance.used_units(queue, slot), self.tree.total_units(queue, slot)
                evidence = (
                    f"ClusterQueue {queue.name} held {amount_text(slot, used)} {slot[1]} of flavor {slot[0]} "
                    f"{when}, above its nominal quota of {amount_text(slot, quota)}."
                )
                cohorts = queue.side_towards(self.ours)[1:]
                above = "".join(f" Cohort {each.name} was borrowing too." for each in cohorts)
                return Check(BORROWING, PASSED, evidence + above)
        if not self.case.held:
            return Check(BORROWING, UNDETERMINED, "What the victim held is not on record.")
        if bounds := self._sure_bounds():
            every_slot = {*queue.root.slots, *(slot for _, slot in bounds.held)}
            node = not_borrowing(self._most(bounds), queue, self.ours, every_slot)
            # Before 0.12, Kueue did not look at the cohorts above the victim.
            if node and (node is queue or (self.case.queues_stated and self._quotas_known)):
                evidence = (
                    f"{node.kind} {node.name} was within its quota of every resource, "
                    "even counting all that it held or had waiting around then."
                )
                return Check(BORROWING, FAILED, evidence)
        who = "ClusterQueue" if shield is queue else "A cohort above ClusterQueue"
        return Check(BORROWING, UNDETERMINED, f"{who} {queue.name} was not seen to borrow. {_UNWRITTEN}")

    def check_within_quota(self) -> Check:
        """To reclaim, the preemptor must fit the quota of its queue, or of a cohort up to its side."""
        if not self.case.request:
            return Check(WITHIN_QUOTA, UNDETERMINED, "The preemptor's request is not on record.")
        # Which flavor it tried is not known, but it wanted one that the victim's queue borrowed.
        for when, theirs, ours in self._views(self._contested if self._borrowed_then else (*self.slots,)):
            for slot in self._borrowed(theirs) or self.slots:
                request = self._request(slot)
                if node := has_advantage(ours, self.ours, self.theirs, {slot: request}):
                    used = dict(ours.usage_with(self.ours, slot, request))[node]
                    quota = self.tree.total_units(node, slot)
                    evidence = (
                        f"With the preemptor, {node.kind} {node.name} would hold {amount_text(slot, used)} "
                        f"{slot[1]} of flavor {slot[0]} {when}, within its {amount_text(slot, quota)}."
                    )
                    return Check(WITHIN_QUOTA, PASSED, evidence)
        name = self.ours.name
        if self._surely_above_quota():
            evidence = (
                f"With the preemptor, ClusterQueue {name} would be above its quota of everything "
                "that the victim's queue can have borrowed, so it had nothing to reclaim."
            )
            return Check(WITHIN_QUOTA, FAILED, evidence)
        evidence = (
            f"The preemptor was not seen to fit the quota of ClusterQueue {name}. "
            "Kueue may have counted on other victims, a smaller size or another flavor."
        )
        return Check(WITHIN_QUOTA, UNDETERMINED, evidence)

    def _surely_above_quota(self) -> bool:
        bounds, nested = self._sure_bounds(), len(self.ours.side_towards(self.theirs)) > 1
        if not bounds or not self._request_is_firm() or (nested and not self._quotas_known):
            return False
        most = self._most(bounds)
        borrowed = {slot[1] for slot in self.ours.quotas if most.borrows(self.theirs, (slot,))}
        return bool(borrowed) and all(self._least_borrowed(resource, bounds) > 0 for resource in borrowed)

    def _request_is_firm(self) -> bool:
        """It could not have been admitted with fewer Pods, nor in place of an earlier slice."""
        states = self.case.preemptor.states
        return bool(states) and not any(
            is_elastic(each)
            or each.status.reclaimable_pods
            or any(pod_set.min_count is not None for pod_set in each.spec.pod_sets)
            or total_requests(each) != self.case.request
            for each in states or ()
        )

    def _least_borrowed(self, resource: str, bounds: Bounds) -> int:
        """The least that the preemptor's side must borrow for it, however it spreads over the flavors."""
        queue, side = self.ours, self.ours.side_towards(self.theirs)
        # Kueue tries removing every candidate, so only what the preemptor may not touch is sure to stay.
        stays = queue.policy.within_cluster_queue == NEVER_PREEMPT and len(side) == 1
        balance = balance_of(self.tree, bounds.steady if stays else {})
        room = sum(
            to_units(
                resource,
                balance.unused(side[-1], slot) + sum(self.tree.kept(each, slot) for each in side[:-1]),
            )
            for slot in queue.quotas
            if slot[1] == resource
        )
        return to_units(resource, self.case.request.get(resource, 0.0)) - room

    def check_fair_share(self) -> Check:
        """With the preemptor, its side's share must be below that of the victim's side."""
        if self.settings.recorded.get(switches.FAIR_SHARING) is False:
            evidence = "Kueue's recorded settings have fair sharing off. It may have been running older ones."
            return Check(FAIR_SHARE, UNDETERMINED, evidence)
        if not self.case.request or not self.slots:
            evidence = "What the preemptor asked for, or what the victim held of it, is not on record."
            return Check(FAIR_SHARE, UNDETERMINED, evidence)
        our_side, their_side = (
            self.ours.side_towards(self.theirs)[-1],
            self.theirs.side_towards(self.ours)[-1],
        )
        seen, without_victim = "", {slot: -units for slot, units in self.case.held.items()}
        for when, theirs, ours in self._views(slots := self._in_play()):
            # One flavor for each resource, to which the whole request is put.
            ranked = self.slots + self._borrowed(theirs) if len(self.slots) > 1 else self.slots
            chosen = [slot for slot in {slot[1]: slot for slot in ranked}.values() if slot in slots]
            preemptor = ours.rank_with(our_side, self.ours, {slot: self._request(slot) for slot in chosen})
            initial = theirs.rank(their_side)
            evidence = (
                f"With the preemptor, {our_side.kind} {our_side.name} had a weighted share of "
                f"{_share_text(preemptor[0])} {when}, against {_share_text(initial[0])} for "
                f"{their_side.kind} {their_side.name} with the victim."
            )
            final = partial(theirs.rank_with, their_side, self.theirs, without_victim)
            if any(
                share_allows(each, preemptor, initial, final)
                for each in reversed(strategies_of(self.settings))
            ):
                return Check(FAIR_SHARE, PASSED, evidence)
            seen = seen or evidence
        if self._surely_unfair(our_side, their_side):
            return Check(FAIR_SHARE, FAILED, f"{seen} No state around then puts them the other way round.")
        return Check(FAIR_SHARE, UNDETERMINED, f"{seen} {_UNWRITTEN}")

    def _surely_unfair(self, our_side: QuotaNode, their_side: QuotaNode) -> bool:
        bounds = self._sure_bounds()
        if not bounds or not self._request_is_firm() or not self._quotas_known:
            return False
        # Before 0.11, Kueue compared the two ClusterQueues even in a tree of cohorts.
        if max(len(self.ours.lineage), len(self.theirs.lineage)) > 2 and not self.case.queues_stated:
            return False
        least = {resource: self._least_borrowed(resource, bounds) for _, resource in self.ours.quotas}
        # Before 0.13.5, Kueue rounded the ratio down, and then the share.
        rounding = 1 + (1 / our_side.weight if our_side.weight > 0 else 0)
        return self.tree.rank(our_side, least)[0] - rounding > self._most(bounds).share(their_side)
