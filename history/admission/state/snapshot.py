"""The queues, reservations, pending Workloads and Nodes of a moment, and the line of each queue."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from copy import copy
from datetime import datetime
from typing import Any, Self

from msgspec.structs import replace

from history.admission.results import (
    Obstacle,
    PlaceInLine,
)
from history.admission.setup import settings as switches
from history.admission.setup.configuration import Configuration, LocalQueueKey
from history.admission.setup.tree import QuotaNode
from history.admission.state.balance import Balance
from history.admission.state.lines import Line, group_of, line_order
from history.admission.state.topology import Leaf, Nodes, Room
from history.admission.state.usages import weighted_usages
from history.admission.state.workloads import (
    WorkloadInfo,
    info_of,
    is_finished,
    priority_of,
    queue_time_of,
    rooms_of,
)
from history.kubernetes.objects import Usage, Workload

Order = tuple[float, bool, tuple[int, float, str]]

# `why_not_in_line` and `Configuration.why_inactive`, as stored causes of a wait.
CAUSES_OUT_OF_LINE = ("backoff", "admission-check", "gated", "missing-queue", "stopped-queue")


class Generation:
    """Replaced whenever the configuration, the Nodes or a reservation changes. Until then, `memo` holds."""

    def __init__(self) -> None:
        self.memo: dict[Hashable, Any] = {}


class Snapshot:
    """Questions leave it as it is. `put` and `remove` cost the same however many Workloads it has."""

    def __init__(self, configuration: Configuration, at: datetime) -> None:
        self.configuration, self.at = configuration, at
        self.tree, self.settings = configuration.tree, configuration.settings
        self.has_topologies = any(each.levels for each in configuration.flavors.values())
        self.balance = Balance(self.tree)
        self.workloads: dict[str, WorkloadInfo] = {}
        # By ClusterQueue, then by UID.
        self.holders: dict[str, dict[str, WorkloadInfo]] = defaultdict(dict)
        self.lines: dict[str, Line] = defaultdict(Line)
        self.nodes = Nodes()
        self.taken: dict[Leaf, dict[str, Room]] = {}
        self.not_ready: set[str] = set()
        # Kueue's last sample for admission fair sharing.
        self.samples: dict[LocalQueueKey, Usage] = {}
        # Kinds of which the record may lack objects or changes at this moment.
        self.unrecorded: frozenset[str] = frozenset()
        self.generation = Generation()
        # The memo of `demands_of`, which holds as long as the flavors and settings do.
        self.demands: dict[Hashable, Any] = {}
        # By UID, the ClusterQueue in whose line it is.
        self._in_line: dict[str, str] = {}
        self._usages: dict[str, dict[LocalQueueKey, float]] = {}
        self._obstacles: dict[LocalQueueKey, list[Obstacle]] = {}

    def observe(self, workload: Workload) -> None:
        if is_finished(workload):
            self.remove(workload.metadata.uid)
        else:
            self.put(info_of(workload, self.configuration, self.at))

    def put(self, info: WorkloadInfo) -> None:
        old = self.workloads.get(info.uid)
        # Most writes change only what Kueue says of it.
        if old and replace(old, state=info.state) == info:
            if info.reservation:
                self.workloads[info.uid] = self.holders[info.reservation.queue][info.uid] = info
                return
            if group_of(old) == group_of(info):
                self.workloads[info.uid] = info
                return
        sticky = (name := self._in_line.get(info.uid)) and self.lines[name].sticky == info.uid
        if old:
            self.remove(info.uid)
        self.workloads[info.uid] = info
        if info.reservation:
            self._charge(info, 1)
        elif queue := self._line_for(info):
            self._in_line[info.uid] = queue.name
            waiting = self.lines[queue.name]
            waiting.add(info)
            if sticky:
                waiting.sticky = info.uid

    def _line_for(self, info: WorkloadInfo) -> QuotaNode | None:
        return None if self.why_not_in_line(info) else self.queue_of(info)

    def remove(self, uid: str) -> None:
        info = self.workloads.pop(uid, None)
        if info and info.reservation:
            self._charge(info, -1)
        elif info and uid in self._in_line:
            self.lines[self._in_line.pop(uid)].discard(info)

    def _charge(self, info: WorkloadInfo, sign: int) -> None:
        reservation, uid = info.reservation, info.uid
        assert reservation
        self.generation = Generation()
        if sign > 0:
            self.holders[reservation.queue][uid] = info
            if reservation.pods_ready is False:
                self.not_ready.add(uid)
        else:
            del self.holders[reservation.queue][uid]
            self.not_ready.discard(uid)
        for leaf, room in rooms_of(info, reservation.placement).items() if reservation.placement else ():
            others = {key: each for key, each in self.taken.get(leaf, {}).items() if key != uid}
            self.taken[leaf] = others | {uid: room} if sign > 0 else others
        if queue := self.tree.queues.get(reservation.queue):
            self.balance.charge(queue, reservation.usage, sign)
            self._usages.pop(queue.name, None)
            if sign < 0:
                self._freed(queue)

    def _freed(self, queue: QuotaNode) -> None:
        self.wake(queue)

    def wake(self, queue: QuotaNode) -> None:
        """Freed quota gives every Workload of the cohort tree another try."""
        for each in queue.root.queues:
            if waiting := self.lines.get(each.name):
                waiting.wake()

    def evict(self, uid: str) -> bool:
        """It keeps its quota until it is put back. False if it has none, or is evicted already."""
        info = self.workloads.get(uid)
        if not info or not info.reservation or info.reservation.evicted:
            return False
        marked = replace(info, reservation=replace(info.reservation, evicted=True))
        self.workloads[uid] = self.holders[info.reservation.queue][uid] = marked
        self.generation = Generation()
        return True

    def stick(self, uid: str) -> None:
        """It has begun to preempt."""
        if name := self._in_line.get(uid):
            self.lines[name].sticky = uid

    def sample(self, local_queue: LocalQueueKey, usage: Usage) -> None:
        self.samples[local_queue], self._usages, self.generation = usage, {}, Generation()

    def copy(self) -> "Snapshot":
        twin = copy(self)
        twin.balance, twin.nodes, twin.not_ready = self.balance.copy(), self.nodes.copy(), set(self.not_ready)
        twin.workloads, twin.taken, twin.samples = dict(self.workloads), dict(self.taken), dict(self.samples)
        twin.holders = defaultdict(dict, {name: dict(each) for name, each in self.holders.items()})
        twin.lines = defaultdict(Line, {name: each.copy() for name, each in self.lines.items()})
        twin._in_line, twin._usages = dict(self._in_line), {}
        return twin

    def still(self) -> "Snapshot":
        """A copy for questions only. It shares with the last such copy what has not changed since."""
        twin = object.__new__(Snapshot)
        vars(twin).update(vars(self))
        twin.workloads, twin._in_line = self.workloads.copy(), self._in_line.copy()
        twin.lines = defaultdict(Line, {name: each.still() for name, each in self.lines.items()})
        memo = self.generation.memo
        if "still" not in memo:
            holders = defaultdict(dict, {name: each.copy() for name, each in self.holders.items()})
            taken, samples = self.taken.copy(), self.samples.copy()
            memo["still"] = holders, self.balance.copy(), self.nodes.copy(), taken, samples, {}
        twin.holders, twin.balance, twin.nodes, twin.taken, twin.samples, twin._usages = memo["still"]
        twin.not_ready = self.not_ready.copy()
        return twin

    def under(self, configuration: Configuration, *, reread: bool = True) -> Self:
        """The same Workloads and Nodes. `reread` works out their requests and priorities again."""
        twin = type(self)(configuration, self.at)
        twin.nodes, twin.samples, twin.unrecorded = self.nodes.copy(), dict(self.samples), self.unrecorded
        if configuration.settings is self.settings and configuration.flavors == self.configuration.flavors:
            twin.demands = self.demands
        for info in self.workloads.values():
            twin.put(info_of(info.state, configuration, self.at) if reread else info)
        for waiting in self.lines.values():
            twin.stick(waiting.sticky or "")
        return twin

    def with_quotas(self, configuration: Configuration) -> "Snapshot":
        """A view for questions only, where no more has changed than quotas, policies or settings."""
        twin = copy(self)
        twin.configuration = configuration
        twin.tree, twin.settings = configuration.tree, configuration.settings
        twin.balance, twin._usages = self.balance.copy(twin.tree), {}
        twin.generation, twin._obstacles = Generation(), {}
        twin.demands = self.demands if twin.settings is self.settings else {}
        return twin

    def assuming(self, values: Mapping[str, bool]) -> "Snapshot":
        """A view for questions only, with these switches as good as on record."""
        configuration = self.configuration._replace(settings=self.settings.assuming(values))
        twin, on = self.with_quotas(configuration), configuration.settings.on
        moved = [
            replace(info, priority=order[0], queued_at=order[1])
            for info in self.workloads.values()
            if info.switches
            and (order := (priority_of(info.state, on), queue_time_of(info.state, on)))
            != (info.priority, info.queued_at)
        ]
        twin = twin.copy() if moved else twin
        for info in moved:
            twin.put(info)
        return twin

    def queue_of(self, info: WorkloadInfo) -> QuotaNode | None:
        if info.reservation:
            return self.tree.queues.get(info.reservation.queue)
        local_queue = self.configuration.local_queues.get(info.local_queue)
        return self.tree.queues.get(local_queue.cluster_queue) if local_queue else None

    def why_not_in_line(self, info: WorkloadInfo) -> list[Obstacle]:
        if (found := self._obstacles.get(info.local_queue)) is None:
            found = self._obstacles[info.local_queue] = self.configuration.why_closed(info.local_queue)
        return [info.held, *found] if info.held else [*found]

    def replaced_by(self, info: WorkloadInfo) -> WorkloadInfo | None:
        """The slice whose quota it would take over."""
        queue = self.queue_of(info) if info.replaces else None
        name = info.local_queue[0], info.replaces
        holders = self.holders[queue.name].values() if queue else ()
        return next(
            (each for each in holders if (each.local_queue[0], each.state.metadata.name) == name), None
        )

    def usages(self, queue: QuotaNode) -> Mapping[LocalQueueKey, float]:
        """Under admission fair sharing, what each LocalQueue has used, by weight. Otherwise empty."""
        if not queue.shares_by_usage or not self.settings.on(switches.ADMISSION_FAIR_SHARING):
            return {}
        if queue.name not in self._usages:
            holders = self.holders[queue.name].values()
            self._usages[queue.name] = weighted_usages(self.configuration, queue, holders, self.samples)
        return self._usages[queue.name]

    def order_in(self, queue: QuotaNode) -> Callable[[WorkloadInfo], Order]:
        """Less usage first, then the sticky head, then by priority, time and UID."""
        usages, sticky = self.usages(queue), self.sticky_head(queue)

        def order(info: WorkloadInfo) -> Order:
            usage = usages.get(info.local_queue, 0.0) if usages else 0.0
            return usage, info.uid != sticky, line_order(info.priority, info.queued_at, info.uid)

        return order

    def in_order(self, queue: QuotaNode, infos: list[WorkloadInfo]) -> list[WorkloadInfo]:
        return sorted(infos, key=self.order_in(queue))

    def sticky_head(self, queue: QuotaNode) -> str | None:
        sticky = self.lines[queue.name].sticky
        holds = sticky and queue.queueing_strategy != "StrictFIFO" and self.settings.on(switches.STICKY_HEAD)
        return sticky if holds else None

    def fronts(self, queue: QuotaNode) -> list[WorkloadInfo]:
        """The first of each group of twins that is not set aside, in order."""
        waiting, sticky = self.lines[queue.name], self.sticky_head(queue)
        uids = {key: uid for _, _, uid, key in waiting.awake}
        if sticky and (key := group_of(self.workloads[sticky])) in uids:
            uids[key] = sticky
        return self.in_order(queue, [self.workloads[uid] for uid in uids.values()])

    def head(self, queue: QuotaNode) -> WorkloadInfo | None:
        """The first of `fronts`."""
        waiting = self.lines[queue.name]
        if not waiting.awake:
            return None
        if queue.shares_by_usage:
            return self.fronts(queue)[0]
        if waiting.sticky and self.sticky_head(queue) and waiting.is_awake(self.workloads[waiting.sticky]):
            return self.workloads[waiting.sticky]
        return self.workloads[waiting.awake[0][2]]

    def waiting_in(self, queue: QuotaNode) -> list[WorkloadInfo]:
        groups = self.lines[queue.name].groups.values()
        return self.in_order(queue, [self.workloads[uid] for members in groups for _, uid in members])


def line(snapshot: Snapshot, queue: str) -> list[str]:
    """The UIDs of a ClusterQueue's pending Workloads, in the order in which Kueue would try them."""
    node = snapshot.tree.queues.get(queue)
    return [each.uid for each in snapshot.waiting_in(node)] if node else []


def place_of(snapshot: Snapshot, uid: str) -> PlaceInLine | None:
    """None if it is in no line. For many Workloads, call `line` once instead."""
    queue = snapshot.queue_of(snapshot.workloads[uid]) if uid in snapshot.workloads else None
    uids = line(snapshot, queue.name) if queue else []
    if uid not in uids:
        return None
    index = uids.index(uid)
    return PlaceInLine(index + 1, len(uids), uids[:index])
