"""Cycles in a loop: a snapshot that moves on by itself, at a cost that a long line does not raise."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from math import inf

from msgspec.structs import replace

from history.admission.scheduling.assignment import Assignment
from history.admission.scheduling.nomination import fits_outright, nominate
from history.admission.scheduling.reach import Reach
from history.admission.scheduling.scheduler import Entry, carry_out, decide
from history.admission.setup import settings as switches
from history.admission.setup.configuration import Configuration
from history.admission.setup.tree import QuotaNode
from history.admission.state.lines import Line, Need, Shelf
from history.admission.state.snapshot import Generation, Snapshot
from history.admission.state.workloads import WorkloadInfo
from history.kubernetes.specs import Slot

# Refusals that change nothing are not written, so a long line does not take Kueue that much longer.
_MOST_REFUSALS = 20


class LiveSnapshot(Snapshot):
    """Freed quota wakes nobody until the caller says so, since Kueue takes a moment over that."""

    def __init__(self, configuration: Configuration, at: datetime) -> None:
        super().__init__(configuration, at)
        self._inactive = set(filter(configuration.why_inactive, self.tree.queues.values()))
        # The roots of the cohort trees in which something has happened since they last settled.
        self._stirred: dict[QuotaNode, None] = {}
        self.held_by_priority: dict[str, dict[int, dict[Slot, int]]] = defaultdict(dict)
        self._reaches: dict[QuotaNode, Reach] = {}
        # For lines that Kueue is still working through: since when, and when it gets to a hopeful head.
        self._woken_at: dict[QuotaNode, float] = {}
        self._due: dict[QuotaNode, float] = {}
        # The next moment at which to `settle`, even if nothing happens until then.
        self.due_at = inf
        # Each queue's last head, and what it was nominated for in which generation.
        self._nominated: dict[QuotaNode, tuple[WorkloadInfo, Assignment, Generation]] = {}

    def settle(self, now: float, cycle_seconds: float = 0) -> Iterator[Entry]:
        """Carries out cycles until one changes nothing. Yields each entry that reserved quota or evicted.

        Such cycles take no time, but each refusal that a woken line must get past takes `cycle_seconds`.
        """
        if self.due_at <= now:
            self._stirred.update((queue.root, None) for queue in self._due)
        for root in list(self._stirred):
            self._due = {queue: at for queue, at in self._due.items() if queue.root is not root}
            while entries := [
                Entry(head, queue, self._nominate(head, queue))
                for queue in root.queues
                if ((waiting := self.lines[queue.name]).awake or waiting.is_woken)
                and (head := self._hopeful_head(queue, waiting))
                and (not cycle_seconds or self._is_reached(head, queue, now, cycle_seconds))
            ]:
                # Kueue's conditions have whole seconds.
                self.at = datetime.fromtimestamp(now // 1, UTC)
                if not carry_out(self, decided := decide(self, entries)):
                    break
                for entry in decided:
                    if entry.decision == "reserve" or entry.evicted:
                        yield entry
            del self._stirred[root]
            for queue in self._woken_at.keys() - self._due.keys():
                if queue.root is root and not self.lines[queue.name].is_woken:
                    del self._woken_at[queue]
            self.due_at = min(self._due.values(), default=inf)

    def _is_reached(self, head: WorkloadInfo, queue: QuotaNode, now: float, cycle_seconds: float) -> bool:
        waiting = self.lines[queue.name]
        if queue not in self._woken_at or waiting.sticky == head.uid:
            return True
        due_at = self._woken_at[queue] + cycle_seconds * min(waiting.needy_ahead(head), _MOST_REFUSALS)
        if due_at > now:
            self._due[queue] = due_at
        return due_at <= now

    def _hopeful_head(self, queue: QuotaNode, waiting: Line) -> WorkloadInfo | None:
        """The first Workload that may get quota. It sets aside at once all whom Kueue would refuse."""
        if queue in self._inactive:
            return None
        if queue.queueing_strategy == "StrictFIFO":
            return self.head(queue)
        if (reach := self._reaches.get(queue)) is None:
            reach = self._reaches[queue] = Reach(self, queue, self.held_by_priority[queue.name])
        while True:
            head = self.head(queue)
            if head and waiting.sticky == head.uid:
                return head
            if waiting.is_woken:
                head = self._recall(queue, waiting, reach, head)
            if head is None or (amounts := reach.lacking(head)) is None:
                return head
            need = Need(head.priority, head.local_queue if queue.shares_by_usage else None, amounts)
            waiting.move(head, waiting.needy.setdefault(need, []))

    def _recall(
        self, queue: QuotaNode, waiting: Line, reach: Reach, head: WorkloadInfo | None
    ) -> WorkloadInfo | None:
        """The head, or else the first of those ahead of it whose need may be met by now."""
        hopeful: Shelf = []
        for need, shelf in list(waiting.needy.items()):
            if not shelf:
                del waiting.needy[need]
            # Shelves are in the order of the line, but for usage.
            elif queue.shares_by_usage:
                hopeful += shelf[:1] if reach.may_meet(need) else ()
            elif (not hopeful or shelf[0] < hopeful[0]) and reach.may_meet(need):
                hopeful = shelf[:1]
        if not hopeful:
            waiting.is_woken = False
            return head
        first = self.workloads[hopeful[0][2]]
        if head or len(hopeful) > 1:
            rivals = [self.workloads[front[2]] for front in hopeful]
            first = min([*rivals, head] if head else rivals, key=self.order_in(queue))
        if first is not head:
            waiting.move(first, waiting.awake)
        return first

    def _nominate(self, head: WorkloadInfo, queue: QuotaNode) -> Assignment:
        last, assignment, generation = self._nominated.get(queue, (None, None, None))
        if assignment and last is head and generation is self.generation:
            return assignment
        waited_for = self._still_awaited(head, queue, assignment) if assignment and last is head else None
        assignment = waited_for or nominate(self, head, queue)
        self._nominated[queue] = head, assignment, self.generation
        return assignment

    def _still_awaited(self, head: WorkloadInfo, queue: QuotaNode, last: Assignment) -> Assignment | None:
        """Classical preemption takes the evicted first. So while its victims suffice, it needs no others."""
        if not last.victims or self.has_topologies or self.settings.on(switches.FAIR_SHARING):
            return None
        if fits_outright(self, head, queue):
            return None
        balance, victims = self.balance.copy(), []
        for victim in last.victims:
            if (info := self.workloads.get(victim.uid)) and (held := info.reservation):
                if not held.evicted:
                    return None
                balance.charge(self.tree.queues[held.queue], held.usage, -1)
                victims.append(victim)
        return replace(last, victims=victims) if victims and balance.fits(queue, last.usage) else None

    def wake_at(self, root: QuotaNode, now: float) -> None:
        self.wake(root)
        for queue in root.queues:
            if self.lines[queue.name].is_woken and queue not in self._due:
                self._woken_at[queue] = now

    def wake(self, queue: QuotaNode) -> None:
        super().wake(queue)
        self._stirred[queue.root] = None

    def be_ready(self, uid: str) -> None:
        """Its Pods are ready, which may lift a block on admissions everywhere."""
        self.not_ready.discard(uid)
        self._stirred.update(dict.fromkeys(self.tree.roots))

    def drains(self, uid: str) -> bool:
        """Whether its ClusterQueue or its LocalQueue is stopped in the way that evicts."""
        info = self.workloads[uid]
        queues = self.queue_of(info), self.configuration.local_queues.get(info.local_queue)
        return any(each and each.stop_policy == "HoldAndDrain" for each in queues)

    def follow(self, other: Snapshot) -> None:
        """Takes on the Nodes and the samples of `other`."""
        self.nodes, self.unrecorded, self.generation = other.nodes, other.unrecorded, Generation()
        for local_queue, usage in other.samples.items():
            if self.samples.get(local_queue) is not usage:
                self.sample(local_queue, usage)
        for root in self.tree.roots if self.has_topologies else ():
            self.wake(root)

    def remove(self, uid: str) -> None:
        if name := self._in_line.get(uid):
            self._stirred[self.tree.queues[name].root] = None
        elif uid in self.not_ready:
            self.be_ready(uid)
        super().remove(uid)

    def _line_for(self, info: WorkloadInfo) -> QuotaNode | None:
        if queue := super()._line_for(info):
            self._stirred[queue.root] = None
        return queue

    def _charge(self, info: WorkloadInfo, sign: int) -> None:
        super()._charge(info, sign)
        assert info.reservation
        self._reaches.clear()
        by_priority = self.held_by_priority[info.reservation.queue]
        held = by_priority.setdefault(info.priority, {})
        for slot, units in info.reservation.usage.items():
            held[slot] = held.get(slot, 0) + sign * units
        if sign < 0 and not any(held.values()):
            del by_priority[info.priority]

    def _freed(self, queue: QuotaNode) -> None:
        self._stirred[queue.root] = None
