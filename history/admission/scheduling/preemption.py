"""Whom a Workload would preempt: Kueue's classical algorithm, and the one for fair sharing."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from history.admission.results import FAIR_SHARING, IN_QUEUE, RECLAMATION, WHILE_BORROWING, Target
from history.admission.setup import settings as switches
from history.admission.setup.settings import KueueSettings
from history.admission.setup.tree import QuotaNode, Units
from history.admission.state.balance import Balance, Rank
from history.admission.state.snapshot import Snapshot
from history.admission.state.workloads import WorkloadInfo
from history.kubernetes.specs import NEVER_PREEMPT, Policy, Slot

TIMESTAMP_BUFFER = 300.0


def policy_allows(policy: str, victim: int, preemptor: int, newer_by: float, settings: KueueSettings) -> bool:
    """By their priorities. The victim entered its queue `newer_by` seconds after the preemptor."""
    if policy == "LowerOrNewerEqualPriority" and victim == preemptor:
        return newer_by > TIMESTAMP_BUFFER or (newer_by > 0 and not settings.on(switches.TIMESTAMP_BUFFER))
    return policy == "Any" or (
        policy in ("LowerPriority", "LowerOrNewerEqualPriority") and victim < preemptor
    )


def may_borrow_against(policy: Policy, victim: int, preemptor: int) -> bool:
    """borrowWithinCohort: whether the preemptor may take from this victim and still borrow itself."""
    threshold = policy.max_priority_threshold
    below = victim < preemptor and (threshold is None or victim <= threshold)
    return below and policy.borrow_within_cohort != NEVER_PREEMPT


def not_borrowing(
    balance: Balance, victim: QuotaNode, preemptor: QuotaNode, slots: Collection[Slot]
) -> QuotaNode | None:
    """The victim's queue and each cohort on its side must borrow. Returns the first that does not."""
    return next((node for node in victim.side_towards(preemptor) if not balance.borrows(node, slots)), None)


def has_advantage(
    balance: Balance, preemptor: QuotaNode, victim: QuotaNode, usage: Units
) -> QuotaNode | None:
    """The queue or cohort on the preemptor's side whose own quota has room for the whole request."""
    side = preemptor.side_towards(victim)
    for slot, units in usage.items():
        levels = balance.usage_with(preemptor, slot, units)
        side = [
            node for node, used in levels if node in side and used <= balance.tree.total_units(node, slot)
        ]
    return side[0] if side else None


def share_allows(strategy: str, preemptor: Rank, initial: Rank, final: Callable[[], Rank]) -> bool:
    """`initial` and `final` are the shares of the victim's side, with and without the victim."""
    return preemptor <= final() if strategy == switches.FINAL_SHARE else preemptor < initial


def strategies_of(settings: KueueSettings) -> list[str]:
    both = [switches.FINAL_SHARE, switches.INITIAL_SHARE]
    chosen = [each for each in both if settings.on(each)] or both
    return chosen[::-1] if settings.initial_share_first else chosen


class _Candidate(NamedTuple):
    # Already evicted first, then other queues, heavier LocalQueues, lower priorities, later reservations.
    order: tuple[bool, bool, float, int, float, str]
    uid: str
    queue: QuotaNode
    priority: int
    usage: Units


def find_victims(
    snapshot: Snapshot,
    info: WorkloadInfo,
    queue: QuotaNode,
    usage: Units,
    contested: Collection[Slot],
    has_room: Callable[[Collection[str]], bool] | None = None,
) -> list[Target]:
    """Empty if no set suffices. `has_room` tests the topology with these Workloads gone."""
    # Many pending Workloads differ only in size, and so have the same candidates.
    by_age = queue.policy.within_cluster_queue == "LowerOrNewerEqualPriority"
    memo, key = (
        snapshot.generation.memo,
        (queue, info.priority, by_age and info.queued_at, info.replaces and info.uid, *contested),
    )
    if (candidates := memo.get(key)) is None:
        candidates = memo[key] = sorted(_candidates(snapshot, info, queue, contested))
    if not candidates:
        return []
    search = _VictimSearch(snapshot, info, queue, usage, contested, has_room)
    if any(each.queue is not queue for each in candidates) and snapshot.settings.on(switches.FAIR_SHARING):
        found = search.fair(candidates)
    else:
        found = search.classical(candidates)
    return [Target(each.uid, each.queue.name, reason) for each, reason in search.removed] if found else []


def _candidates(
    snapshot: Snapshot, info: WorkloadInfo, ours: QuotaNode, contested: Collection[Slot]
) -> Iterator[_Candidate]:
    replaced = snapshot.replaced_by(info)
    for queue in [ours] if ours.policy.reclaim_within_cohort == NEVER_PREEMPT else ours.root.queues:
        own = queue is ours
        policy = ours.policy.within_cluster_queue if own else ours.policy.reclaim_within_cohort
        if policy == NEVER_PREEMPT:
            continue
        if not own and (
            not snapshot.balance.borrows(queue, contested) or snapshot.configuration.why_inactive(queue)
        ):
            continue
        usages = snapshot.usages(queue) if own else {}
        for each in snapshot.holders[queue.name].values():
            held, newer_by = each.reservation, each.queued_at - info.queued_at
            if (
                held
                and policy_allows(policy, each.priority, info.priority, newer_by, snapshot.settings)
                and not held.usage.keys().isdisjoint(contested)
                and each is not replaced
            ):
                usage = usages.get(each.local_queue, 0.0)
                order = not held.evicted, own, -usage, each.priority, -held.at, each.uid
                yield _Candidate(order, each.uid, queue, each.priority, held.usage)


class _VictimSearch:
    """Removes candidates from a copy of the balance until the preemptor fits."""

    def __init__(
        self,
        snapshot: Snapshot,
        info: WorkloadInfo,
        queue: QuotaNode,
        usage: Units,
        contested: Collection[Slot],
        has_room: Callable[[Collection[str]], bool] | None,
    ) -> None:
        self.start, self.balance, self.settings = snapshot.balance, snapshot.balance, snapshot.settings
        self.priority, self.queue, self.usage = info.priority, queue, usage
        self.contested, self.has_room = contested, has_room
        self.removed: list[tuple[_Candidate, str]] = []
        # Under fair sharing. A victim changes only those of its own queue and of the cohorts above that.
        self._ranks: dict[QuotaNode, Rank] = {}
        self._borrowing: dict[QuotaNode, bool] = {}

    def _fits(self, *, borrowing: bool = True) -> bool:
        balance, queue = self.balance, self.queue
        if not borrowing and any(
            balance.lowest_fit(queue, *each) is not queue for each in self.usage.items()
        ):
            return False
        return balance.fits(queue, self.usage) and (
            self.has_room is None or self.has_room({each.uid for each, _ in self.removed})
        )

    def _remove(self, candidate: _Candidate, reason: str) -> None:
        if self.balance is self.start:
            self.balance = self.start.copy()
        self.balance.charge(candidate.queue, candidate.usage, -1)
        self.removed.append((candidate, reason))

    def _fill_back(self, *, borrowing: bool = True) -> None:
        """Spares, last first, each victim that it turns out not to need."""
        for index in range(len(self.removed) - 2, -1, -1):
            candidate, _ = victim = self.removed.pop(index)
            self.balance.charge(candidate.queue, candidate.usage)
            if not self._fits(borrowing=borrowing):
                self.balance.charge(candidate.queue, candidate.usage, -1)
                self.removed.insert(index, victim)

    def classical(self, candidates: list[_Candidate]) -> bool:
        ours, policy, balance = self.queue, self.queue.policy, self.start
        others = {each.queue for each in candidates} - {ours}
        by_hierarchy = bool(others) and self.settings.on(switches.HIERARCHICAL_PREEMPTION)
        owed = {each for each in others if by_hierarchy and has_advantage(balance, ours, each, self.usage)}
        # Those beyond a subtree whose quota fits the preemptor go first, but after all that are evicted.
        if owed:
            candidates = sorted(candidates, key=lambda each: (each.order[0], each.queue not in owed))
        forbidden = policy.borrow_within_cohort == NEVER_PREEMPT
        under_nominal = all(balance.unused(ours, slot) > 0 for slot in self.contested)
        attempts: tuple[bool, ...]
        if not others or (forbidden and not under_nominal):
            attempts = (True,)
        else:
            attempts = (False, True) if forbidden and not owed else (True, False)
        for borrowing in attempts:
            spent: set[QuotaNode] = set()
            for each in candidates if borrowing or self._can_stay_within_nominal(candidates) else ():
                if each.queue is ours:
                    reason = IN_QUEUE
                elif each.queue in spent or (borrowing and forbidden and each.queue not in owed):
                    continue
                elif not_borrowing(self.balance, each.queue, ours, self.contested):
                    spent.add(each.queue)
                    continue
                elif each.queue not in owed and may_borrow_against(policy, each.priority, self.priority):
                    reason = WHILE_BORROWING
                elif each.queue in owed or not borrowing:
                    reason = RECLAMATION
                else:
                    continue
                self._remove(each, reason)
                if self._fits(borrowing=borrowing):
                    self._fill_back(borrowing=borrowing)
                    return True
            self.balance, self.removed = balance, []
        return False

    def _can_stay_within_nominal(self, candidates: list[_Candidate]) -> bool:
        own = [each.usage for each in candidates if each.queue is self.queue]
        return all(
            self.start.lowest_fit(self.queue, slot, units - sum(each.get(slot, 0) for each in own))
            is self.queue
            for slot, units in self.usage.items()
        )

    def fair(self, candidates: list[_Candidate]) -> bool:
        """Shares are compared with the preemptor added, so it is charged except while its fit is tested."""
        self.balance = self.start.copy()
        ours, balance = self.queue, self.balance
        first, *second = strategies_of(self.settings)
        balance.charge(ours, self.usage)
        entitled = not balance.borrows(ours, self.contested) and self.settings.on(
            switches.PREEMPT_WITHIN_NOMINAL
        )
        refused: list[_Candidate] = []
        for queue, waiting in self._by_highest_share(candidates):
            if queue is ours or entitled:
                if self._suffices(waiting.popleft(), IN_QUEUE if queue is ours else RECLAMATION):
                    return True
                continue
            is_fair = self._fairness(first, queue)
            while waiting and not is_fair(waiting[0]):
                refused.append(waiting.popleft())
            if waiting and self._suffices(waiting.popleft(), FAIR_SHARING):
                return True
        for queue, waiting in self._by_highest_share(refused if second else []):
            if self._fairness(switches.INITIAL_SHARE, queue)(waiting[0]) and self._suffices(
                waiting[0], FAIR_SHARING
            ):
                return True
            waiting.clear()
        return False

    def _suffices(self, candidate: _Candidate, reason: str) -> bool:
        self._remove(candidate, reason)
        for node in candidate.queue.lineage:
            self._ranks.pop(node, None)
            self._borrowing.pop(node, None)
        self.balance.charge(self.queue, self.usage, -1)
        if self._fits():
            self._fill_back()
            return True
        self.balance.charge(self.queue, self.usage)
        return False

    def _rank(self, node: QuotaNode) -> Rank:
        if node not in self._ranks:
            self._ranks[node] = self.balance.rank(node)
        return self._ranks[node]

    def _borrows_on_its_side(self, queue: QuotaNode) -> bool:
        for node in queue.side_towards(self.queue):
            if node not in self._borrowing:
                self._borrowing[node] = self.balance.borrows(node, node.slots)
            if not self._borrowing[node]:
                return False
        return True

    def _fairness(self, strategy: str, queue: QuotaNode) -> Callable[[_Candidate], bool]:
        """Tests the queue's candidates, for as long as the balance stays as it is."""
        balance, theirs = self.balance, queue.side_towards(self.queue)[-1]
        ours, initial = self._rank(self.queue.side_towards(queue)[-1]), self._rank(theirs)

        def is_fair(candidate: _Candidate) -> bool:
            # Without the victim, its side's share can only be lower.
            return ours <= initial and share_allows(
                strategy, ours, initial, lambda: balance.rank_with(theirs, queue, candidate.usage, -1)
            )

        return is_fair

    def _by_highest_share(
        self, candidates: list[_Candidate]
    ) -> Iterator[tuple[QuotaNode, deque[_Candidate]]]:
        """Again and again, walks down from the root to the borrower with the highest share."""
        left: dict[QuotaNode, deque[_Candidate]] = defaultdict(deque)
        for each in candidates:
            left[each.queue].append(each)
        while queues := [
            queue for queue, waiting in left.items() if waiting and self._borrows_on_its_side(queue)
        ]:
            # At equal shares a cohort goes first, and of two queues the one with the better candidate.
            queues.sort(key=lambda queue: left[queue][0].order)
            depth = 1
            while len(queues) > 1:
                depth += 1
                sides = [queue.lineage[-depth] for queue in queues]
                highest = max(sides, key=lambda side: (self._rank(side), side.kind == "Cohort"))
                queues = [queue for queue, side in zip(queues, sides, strict=True) if side is highest]
            yield queues[0], left[queues[0]]
