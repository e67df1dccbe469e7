"""Checks a preemption across queues against what each side held.

A check passes if a state that was really seen around the eviction meets the rule. It fails only if the
rule is broken even by the bounds that favour Kueue most. Anything between is undetermined.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from math import inf

from history.admission.preemption import strategies_of
from history.admission.tree import QuotaNode
from history.kubernetes.quantities import format_quantity, total_requests
from history.kubernetes.specs import NEVER_PREEMPT, Slot, from_units, to_units
from history.lifecycle.workload.facts import is_elastic
from history.verdicts.case import FAILED, LEAD, PASSED, UNDETERMINED, Bounds, Case, Finding, Setup, Watched
from history.verdicts.levels import Levels

BORROWING = "victim-borrowing"
WITHIN_QUOTA = "preemptor-within-quota"
FAIR_SHARE = "fair-share"

# What a ClusterQueue holds of a slot.
View = Callable[[str, Slot], int]

_UNSEEN = "Kueue decides on a cache, which can hold admissions that are not written yet."


@lru_cache(maxsize=1024)
def _amount(slot: Slot, units: int) -> str:
    return format_quantity(slot[1], from_units(slot[1], units))


def _share_text(share: float) -> str:
    return "infinite" if share == inf else f"{share:.0f}"


class Contest:
    """The two sides of a preemption: the children of the lowest cohort that holds both queues."""

    def __init__(
        self, case: Case, setup: Setup, watched: Watched, levels: Levels, ours: QuotaNode, theirs: QuotaNode
    ) -> None:
        self.case, self.tree, self.settings = case, setup.tree, setup.settings
        self.watched, self.levels, self._unseen = watched, levels, setup.unseen
        # From each ClusterQueue up to its side.
        self.preemptors = [node for node in ours.lineage if node not in theirs.lineage]
        self.victims = [node for node in theirs.lineage if node not in ours.lineage]
        # What the victim held that the preemptor can have wanted.
        self.slots = [
            slot
            for slot in sorted(case.held)
            if slot in ours.quotas and (slot[1] in case.request or slot[1] == "pods" or not case.request)
        ]
        headroom = levels.headroom(self.tree, theirs)
        self._scarce = [slot for slot in self.slots if headroom.get(slot, -1) < 0]
        self._then = levels.view_before(case.at)
        self._borrowed: dict[View, list[Slot]] = {}

    @property
    def _quotas_known(self) -> bool:
        return "Cohort" in self.watched.throughout and not self._unseen

    def _request(self, slot: Slot) -> int:
        return to_units(slot[1], self.case.request.get(slot[1], 0.0))

    def _used(self, node: QuotaNode, slot: Slot, view: View) -> int:
        if node.kind == "ClusterQueue":
            return view(node.name, slot)
        used = 0
        for child in node.children:
            used += max(0, self._used(child, slot, view) - self.tree.kept_units(child, slot))
        return used

    def _borrows(self, node: QuotaNode, slot: Slot, view: View) -> bool:
        return self._used(node, slot, view) > self.tree.total_units(node, slot)

    def _views(self) -> Iterator[tuple[str, View, View]]:
        """When, what the victim's side held, and what the preemptor's did. The likeliest come first."""
        yield "then", self._then, self._then
        at, levels, bounds = self.case.at, self.levels, self.case.bounds
        around = at - LEAD, at + LEAD
        highest, lowest = levels.view(*around, max), levels.view(*around, min)
        yield f"within {LEAD:.0f} s of then", highest, lowest
        if bounds:

            def staying(queue: str, slot: Slot) -> int:
                return lowest(queue, slot) - bounds.leaving.get((queue, slot), 0)

            yield "once evicted workloads had left", highest, staying

    def _most(self, bounds: Bounds) -> View:
        return lambda queue, slot: bounds.held.get((queue, slot), 0) + bounds.waiting.get((queue, slot[1]), 0)

    def _sure_bounds(self) -> Bounds | None:
        return self.case.bounds if self.watched.all_namespaces else None

    def _with_request(self, view: View, slots: list[Slot]) -> View:
        ours = self.preemptors[0].name
        return lambda queue, slot: (
            view(queue, slot) + (self._request(slot) if queue == ours and slot in slots else 0)
        )

    def _borrowed_slots(self, view: View) -> list[Slot]:
        if view not in self._borrowed:
            self._borrowed[view] = [
                slot for slot in self._scarce if self._borrows(self.victims[0], slot, view)
            ]
        return self._borrowed[view]

    def check_borrowing(self) -> Finding:
        """The victim's queue, and each cohort up to its side, must be over its quota."""
        queue, *cohorts = self.victims
        for when, view, _ in self._views():
            slots = self._borrowed_slots(view)
            likeliest_first = slots + self.slots
            if slots and all(any(self._borrows(c, slot, view) for slot in likeliest_first) for c in cohorts):
                slot = slots[0]
                used, quota = view(queue.name, slot), self.tree.total_units(queue, slot)
                evidence = (
                    f"ClusterQueue {queue.name} held {_amount(slot, used)} {slot[1]} of flavor {slot[0]} "
                    f"{when}, above its nominal quota of {_amount(slot, quota)}."
                )
                above = "".join(f" Cohort {each.name} was borrowing too." for each in cohorts)
                return Finding(BORROWING, PASSED, evidence + above)
        if not self.case.held:
            return Finding(BORROWING, UNDETERMINED, "What the victim held is not on record.")
        if bounds := self._sure_bounds():
            most = self._most(bounds)
            # Before 0.12, Kueue did not look at the cohorts above the victim.
            for node in self.victims if self.case.queues_stated and self._quotas_known else [queue]:
                every_slot = [*node.slots, *(slot for _, slot in bounds.held)]
                if not any(self._borrows(node, slot, most) for slot in every_slot):
                    evidence = (
                        f"{node.kind} {node.name} was within its quota of every resource, "
                        "even counting all that it held or had waiting around then."
                    )
                    return Finding(BORROWING, FAILED, evidence)
        who = f"A cohort above ClusterQueue {queue.name}" if slots else f"ClusterQueue {queue.name}"
        return Finding(BORROWING, UNDETERMINED, f"{who} was not seen to borrow. {_UNSEEN}")

    def check_within_quota(self) -> Finding:
        """To reclaim, the preemptor must fit the quota of its queue, or of a cohort up to its side."""
        if not self.case.request:
            return Finding(WITHIN_QUOTA, UNDETERMINED, "The preemptor's request is not on record.")
        for when, theirs, ours in self._views():
            # Which flavor it tried is not known, but it wanted one that the victim's queue borrowed.
            for slot in self._borrowed_slots(theirs) or self.slots:
                view = self._with_request(ours, [slot])
                for node in self.preemptors:
                    used, quota = self._used(node, slot, view), self.tree.total_units(node, slot)
                    if used <= quota:
                        evidence = (
                            f"With the preemptor, {node.kind} {node.name} would hold {_amount(slot, used)} "
                            f"{slot[1]} of flavor {slot[0]} {when}, within its {_amount(slot, quota)}."
                        )
                        return Finding(WITHIN_QUOTA, PASSED, evidence)
        name = self.preemptors[0].name
        if self._surely_above_quota():
            evidence = (
                f"With the preemptor, ClusterQueue {name} would be above its quota of everything "
                "that the victim's queue can have borrowed, so it had nothing to reclaim."
            )
            return Finding(WITHIN_QUOTA, FAILED, evidence)
        evidence = (
            f"The preemptor was not seen to fit the quota of ClusterQueue {name}. "
            "Kueue may have counted on other victims, a smaller size or another flavor."
        )
        return Finding(WITHIN_QUOTA, UNDETERMINED, evidence)

    def _surely_above_quota(self) -> bool:
        bounds = self._sure_bounds()
        if not bounds or not self._request_is_firm() or (self.preemptors[1:] and not self._quotas_known):
            return False
        most = self._most(bounds)
        borrowed = {s[1] for s in self.preemptors[0].quotas if self._borrows(self.victims[0], s, most)}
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
        queue, side = self.preemptors[0], self.preemptors[-1]
        # Kueue tries removing every candidate, so only what the preemptor may not touch is sure to stay.
        stays = queue.policy.within_cluster_queue == NEVER_PREEMPT
        room = 0
        for slot in (each for each in queue.quotas if each[1] == resource):
            quota = sum(to_units(resource, node.quota(slot).nominal) for node in side.subtree)
            steady = bounds.steady.get((queue.name, slot), 0) if stays and side is queue else 0
            room += max(0, quota - steady)
        return to_units(resource, self.case.request.get(resource, 0.0)) - room

    def _share(self, side: QuotaNode, view: View, slots: list[Slot]) -> float:
        return self.tree.share(side, {slot: self._used(side, slot, view) for slot in slots})

    def _slots_in_play(self, side: QuotaNode, requested: list[Slot]) -> list[Slot]:
        """Those that can add to its share."""
        headroom = self.levels.headroom(self.tree, side)
        return [
            slot
            for slot, room in headroom.items()
            if room < (self._request(slot) if slot in requested else 0)
        ]

    def check_fair_share(self) -> Finding:
        """With the preemptor, its side's share must be below that of the victim's side."""
        if self.settings.recorded.get("fairSharing") is False:
            evidence = "Kueue's recorded settings have fair sharing off. It may have been running older ones."
            return Finding(FAIR_SHARE, UNDETERMINED, evidence)
        if not self.case.request or not self.slots:
            evidence = "What the preemptor asked for, or what the victim held of it, is not on record."
            return Finding(FAIR_SHARE, UNDETERMINED, evidence)
        our_side, their_side = self.preemptors[-1], self.victims[-1]
        our_slots, their_slots = (
            self._slots_in_play(our_side, self.slots),
            self._slots_in_play(their_side, []),
        )
        seen = ""
        for when, theirs, ours in self._views():
            our_share = self._share(our_side, self._with_request(ours, self._one_flavor(theirs)), our_slots)
            their_share = self._share(their_side, theirs, their_slots)
            evidence = (
                f"With the preemptor, {our_side.kind} {our_side.name} had a weighted share of "
                f"{_share_text(our_share)} {when}, against {_share_text(their_share)} for "
                f"{their_side.kind} {their_side.name} with the victim."
            )
            if self._strategy_allows(our_share, their_share, theirs, their_slots):
                return Finding(FAIR_SHARE, PASSED, evidence)
            seen = seen or evidence
        if self._surely_unfair():
            return Finding(FAIR_SHARE, FAILED, f"{seen} No state around then puts them the other way round.")
        return Finding(FAIR_SHARE, UNDETERMINED, f"{seen} {_UNSEEN}")

    def _one_flavor(self, theirs: View) -> list[Slot]:
        """One slot for each resource, to which the whole request is put."""
        ranked = self.slots + self._borrowed_slots(theirs) if len(self.slots) > 1 else self.slots
        return list({slot[1]: slot for slot in ranked}.values())

    def _strategy_allows(self, ours: float, initial: float, theirs: View, slots: list[Slot]) -> bool:
        strategies = [each.rpartition(" ")[2] for each in strategies_of(self.settings)]
        if ours < initial and (not strategies or "LessThanInitialShare" in strategies):
            return True
        if strategies and "LessThanOrEqualToFinalShare" not in strategies:
            return False
        victims, held = self.victims[0].name, self.case.held

        def without_victim(queue: str, slot: Slot) -> int:
            return theirs(queue, slot) - (held.get(slot, 0) if queue == victims else 0)

        return ours <= self._share(self.victims[-1], without_victim, slots)

    def _surely_unfair(self) -> bool:
        bounds = self._sure_bounds()
        if not bounds or not self._request_is_firm() or not self._quotas_known:
            return False
        our_side, their_side = self.preemptors[-1], self.victims[-1]
        # Before 0.11, Kueue compared the two ClusterQueues even in a tree of cohorts.
        nested = any(len(side[0].lineage) > 2 for side in (self.preemptors, self.victims))
        if nested and not self.case.queues_stated:
            return False
        one_slot_each = {slot[1]: slot for slot in self.preemptors[0].quotas}
        least = {
            slot: self.tree.total_units(our_side, slot) + self._least_borrowed(resource, bounds)
            for resource, slot in one_slot_each.items()
        }
        slots = [*their_side.slots, *(slot for _, slot in bounds.held)]
        ours, theirs = self.tree.share(our_side, least), self._share(their_side, self._most(bounds), slots)
        # Before 0.13.5, Kueue rounded the ratio down, and then the share.
        rounding = 1 + (1 / our_side.weight if our_side.weight > 0 else 0)
        return ours - rounding > theirs
