"""One scheduling cycle."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from history.admission.results import NoRoom
from history.admission.scheduling.assignment import NO_FIT, Assignment
from history.admission.scheduling.nomination import nominate
from history.admission.scheduling.placement import place, searches
from history.admission.setup import settings as switches
from history.admission.setup.tree import QuotaNode, Units
from history.admission.state.balance import Balance
from history.admission.state.snapshot import Snapshot
from history.admission.state.topology import Leaf, Room
from history.admission.state.workloads import Reservation, WorkloadInfo, rooms_of
from history.kubernetes.specs import to_units

Decision = Literal[
    "reserve",
    "preempt",
    "no-fit",
    "no-candidates",  # It could preempt in principle, and may keep capacity for that.
    "gated",  # It has victims, but a preemption gate is closed.
    "skipped",  # An earlier entry took its quota, its room or one of its victims.
    "blocked",  # By blockAdmission, which halts the cycle.
]


class Entry(Struct, gc=False):
    workload: WorkloadInfo
    queue: QuotaNode
    assignment: Assignment
    decision: Decision = "blocked"
    # What later entries of the cycle cannot have.
    claim: Units = {}
    # Once it is carried out: the victims that were not evicted already, and the slice that it took over from.
    evicted: Sequence[str] = ()
    replaced: str = ""


def cycle(snapshot: Snapshot) -> list[Entry]:
    """What Kueue would decide next for the head of each ClusterQueue, in its order. See `carry_out`."""
    # 1. Take the head of each active ClusterQueue.
    # 2. Nominate: find flavors and victims for each, against the same snapshot.
    entries = [Entry(info, queue, nominate(snapshot, info, queue)) for queue, info in heads(snapshot)]
    return decide(snapshot, entries)


def decide(snapshot: Snapshot, entries: list[Entry]) -> list[Entry]:
    state = _Cycle(snapshot, alone=len(entries) == 1)
    decided: list[Entry] = []
    halted = False
    # 3. Order the entries: by borrowing, priority and time, or by a tournament of shares.
    for entry in _in_order(snapshot, state.balance, entries):
        assignment, state.is_last = entry.assignment, len(decided) + 1 == len(entries)
        if halted:
            entry.decision = "blocked"
        elif assignment.mode == NO_FIT:
            entry.decision = "no-fit"
        # 4. A head with no victims keeps capacity, unless it can always reclaim it.
        elif not assignment.can_go:
            entry.decision = "no-candidates"
            if entry.queue.policy.reclaim_within_cohort != "Any":
                state.claim(entry, _capacity_to_keep(state.balance, entry))
        elif assignment.victims and entry.workload.closed_gates:
            entry.decision = "gated"
        # 5. Skip an entry that earlier ones have left no room for.
        elif not state.still_fits(entry):
            entry.decision = "skipped"
        # 6. Preempt, or reserve. A preemptor reserves nothing, and must win a later cycle.
        elif assignment.victims:
            entry.decision = "preempt"
            state.claim(entry, assignment.usage)
        elif snapshot.not_ready and snapshot.settings.on(switches.BLOCK_ADMISSION):
            entry.decision, halted = "blocked", True
        else:
            entry.decision = "reserve"
            state.claim(entry, assignment.usage)
        decided.append(entry)
    return decided


def carry_out(snapshot: Snapshot, entries: Sequence[Entry]) -> bool:
    """Returns whether that changed anything. Victims hold their quota until the caller puts them back."""
    changed = False
    for entry in entries:
        if entry.decision == "reserve":
            reserve(snapshot, entry)
            changed = True
        elif entry.decision == "preempt":
            snapshot.stick(entry.workload.uid)
            entry.evicted = [each.uid for each in entry.assignment.victims if snapshot.evict(each.uid)]
            changed |= bool(entry.evicted)
        # 7. Requeue. BestEffortFIFO sets a refused head aside, with its twins, until quota is freed.
        elif entry.decision not in ("skipped", "blocked") and entry.queue.queueing_strategy != "StrictFIFO":
            waiting = snapshot.lines[entry.queue.name]
            waiting.move(entry.workload, waiting.refused)
            changed = True
    return changed


def reserve(snapshot: Snapshot, entry: Entry) -> None:
    usage = dict(entry.assignment.usage)
    if (replaced := snapshot.replaced_by(entry.workload)) and replaced.reservation:
        for slot, units in replaced.reservation.usage.items():
            usage[slot] = usage.get(slot, 0) + units
        snapshot.remove(replaced.uid)
        entry.replaced = replaced.uid
    reservation = Reservation(entry.queue.name, snapshot.at.timestamp(), usage, entry.assignment.placement)
    snapshot.put(replace(entry.workload, reservation=reservation))


def heads(snapshot: Snapshot) -> Iterator[tuple[QuotaNode, WorkloadInfo]]:
    for name in snapshot.lines:
        queue = snapshot.tree.queues.get(name)
        if queue and (head := snapshot.head(queue)) and not snapshot.configuration.why_inactive(queue):
            yield queue, head


class _Cycle:
    """The snapshot, with what the entries so far have claimed."""

    def __init__(self, snapshot: Snapshot, *, alone: bool) -> None:
        self.snapshot, self.balance = snapshot, snapshot.balance if alone else snapshot.balance.copy()
        self.victims: set[str] = set()
        # Then nothing is left that a claim could keep out.
        self.is_last = False
        self.has_claims = False
        self.placed: dict[Leaf, dict[str, Room]] = {}

    def claim(self, entry: Entry, usage: Units) -> None:
        entry.claim, uid = usage, entry.workload.uid
        if self.is_last:
            return
        self.has_claims = True
        self.balance.charge(entry.queue, usage)
        self.victims.update(each.uid for each in entry.assignment.victims)
        for leaf, room in rooms_of(entry.workload, entry.assignment.placement).items():
            self.placed.setdefault(leaf, dict(self.snapshot.taken.get(leaf, {})))[uid] = room

    def still_fits(self, entry: Entry) -> bool:
        snapshot, assignment = self.snapshot, entry.assignment
        if not self.has_claims and not snapshot.has_topologies:
            return True
        own = {each.uid for each in assignment.victims} if assignment.victims else set()
        if own & self.victims:
            return False
        gone = own | self.victims
        balance = self.balance.copy() if gone else self.balance
        for uid in gone:
            if held := snapshot.workloads[uid].reservation:
                balance.charge(snapshot.tree.queues[held.queue], held.usage, -1)
        if not balance.fits(entry.queue, assignment.usage):
            return False
        if (own or self.placed) and (wanted := searches(snapshot, entry.workload, assignment)):
            replaced = snapshot.replaced_by(entry.workload)
            without = gone | {replaced.uid} if replaced else gone
            placement = place(entry.workload, wanted, snapshot.taken | self.placed, without)
            if isinstance(placement, NoRoom):
                return False
            assignment.placement = placement
        return True


def _capacity_to_keep(balance: Balance, entry: Entry) -> Units:
    """Its request, up to the unused nominal quota, or up to the borrowing limit if it would borrow."""
    kept = {}
    for slot, units in entry.assignment.usage.items():
        quota = entry.queue.quota(slot)
        extra = quota.borrowing_limit if entry.assignment.borrowing else 0.0
        if extra is not None:
            units = min(
                units, to_units(slot[1], quota.nominal + extra) - balance.used_units(entry.queue, slot)
            )
        kept[slot] = max(0, units)
    return kept


def _in_order(snapshot: Snapshot, balance: Balance, entries: list[Entry]) -> Iterator[Entry]:
    """Lazy, as each tournament sees what the winners before it have claimed."""
    if len(entries) == 1:
        yield from entries
        return
    # Those that cannot fit claim nothing, so their place does not matter.
    yield from (each for each in entries if each.assignment.mode == NO_FIT)
    trees: dict[QuotaNode, list[Entry]] = {}
    for entry in entries:
        if entry.assignment.mode != NO_FIT:
            trees.setdefault(entry.queue.root, []).append(entry)
    for root, rivals in trees.items():
        if len(rivals) == 1:
            yield from rivals
        elif not snapshot.settings.on(switches.FAIR_SHARING):
            yield from sorted(
                rivals, key=lambda each: (each.assignment.borrowing, _seniority(snapshot, each))
            )
        else:
            left = {each.queue: each for each in rivals}
            while winner := _tournament(snapshot, balance, root, left):
                yield left.pop(winner.queue)


def _seniority(snapshot: Snapshot, entry: Entry) -> tuple[int, float]:
    by_priority = snapshot.settings.on(switches.PRIORITY_SORTING)
    return -entry.workload.priority if by_priority else 0, entry.workload.queued_at


def _tournament(
    snapshot: Snapshot, balance: Balance, node: QuotaNode, entries: dict[QuotaNode, Entry]
) -> Entry | None:
    """Of the winners below a cohort, the one whose side would have the lowest share with it."""
    if node.kind == "ClusterQueue":
        return entries.get(node)
    winners = [
        (side, won) for side in node.children if (won := _tournament(snapshot, balance, side, entries))
    ]

    def standing(winner: tuple[QuotaNode, Entry]) -> tuple[bool, tuple[float, float], tuple[int, float]]:
        side, entry = winner
        usage = entry.assignment.usage
        balance.charge(entry.queue, usage)
        borrows, rank = balance.borrows(side, [slot for slot in usage if usage[slot] > 0]), balance.rank(side)
        balance.charge(entry.queue, usage, -1)
        return (
            borrows and snapshot.settings.on(switches.NON_BORROWING_FIRST),
            rank,
            _seniority(snapshot, entry),
        )

    if len(winners) > 1:
        return min(winners, key=standing)[1]
    return winners[0][1] if winners else None
