"""Plays a stretch of the record into one Snapshot, so that many moments cost little more than one."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from datetime import datetime
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from history.admission.record.readings import Readings
from history.admission.setup.configuration import Configuration
from history.admission.state.snapshot import Generation, Snapshot
from history.admission.state.topology import node_of
from history.admission.state.workloads import is_finished
from history.kubernetes.messages.pending import parse_victim_count
from history.kubernetes.objects import Config, Workload, WorkloadStatus, by_type
from history.kubernetes.quantities import Amounts
from history.lifecycle.life import Life
from history.lifecycle.revisions import Revision, newest_of_each_name


class BoundPod(NamedTuple):
    """A Pod on a Node, which Kueue did not place there by topology."""

    uid: str
    node: str
    requests: Amounts
    started_at: datetime
    ended_at: datetime | None


class Update(NamedTuple):
    """A Workload's state from `at` on. None once it is deleted."""

    at: datetime
    uid: str
    state: Workload | None


class _Edge(NamedTuple):
    """The start or the end of a revision, or of a Pod's time on its Node."""

    starts: bool
    # Tells it from all the others.
    key: int
    what: Revision | BoundPod


def updates_of(life: Life[Workload]) -> list[Update]:
    updates: list[Update] = []
    previous = None
    for version in life.versions:
        state, at = version.state, version.observed_at
        if not isinstance(state, Workload):
            return []
        uid = state.metadata.uid
        if version.undeleted:
            updates.append(Update(max(version.undeleted.at, updates[-1].at), uid, None))
        if not version.watched and not version.restored:
            # It was found later, so its conditions' times are all that tells what it was in between.
            since = updates[-1].at if updates else life.created_at
            stamps = [each.last_transition_time for each in state.status.conditions]
            moments = {each for each in stamps if each and since < each < at} | (
                {since} if not updates else set()
            )
            updates += (Update(each, uid, _rewound(state, previous, each)) for each in sorted(moments))
        elif not updates:
            at = min(at, life.created_at)
        updates.append(Update(max(at, updates[-1].at) if updates else at, uid, state))
        previous = state
    if updates and life.deletion:
        updates.append(Update(max(life.deletion.at, updates[-1].at), updates[-1].uid, None))
    return updates


def _rewound(state: Workload, previous: Workload | None, moment: datetime) -> Workload:
    """With only the conditions that it had reached by then."""
    status = previous.status if previous else WorkloadStatus()
    reached = by_type(
        [each for each in state.status.conditions if (each.last_transition_time or moment) <= moment]
    )
    conditions = list((by_type(status.conditions) | reached).values())
    status = state.status if "QuotaReserved" in reached else status
    return replace(state, status=replace(status, conditions=conditions))


class Sweep:
    """`advance` only goes forward, and the Snapshot that it returns holds until the next call.

    `queues` are the lives of ClusterQueues and LocalQueues, for what Kueue reports of fair sharing.
    """

    def __init__(
        self,
        revisions: Sequence[Revision],
        workloads: Iterable[Life[Workload]],
        queues: Iterable[Life[Config]] = (),
        pods: Iterable[BoundPod] = (),
        unrecorded: Callable[[datetime], frozenset[str]] = lambda _: frozenset(),
        readings: Readings | None = None,
    ) -> None:
        self.updates = sorted(
            (update for life in workloads for update in updates_of(life)), key=itemgetter(0)
        )
        self._unrecorded, self._readings = unrecorded, readings or Readings()
        self._snapshot: Snapshot | None = None
        self._in_force: dict[int, Revision] = {}
        queues = list(queues)
        states = chain(
            (each.state for each in self.updates), (each.state for life in queues for each in life.versions)
        )
        self._api_version = next((each.api_version for each in states if each), "")
        self._shares_reported = False
        changes: list[tuple[datetime, Update | Config | _Edge]] = [
            (update.at, update) for update in self.updates
        ]
        changes += [
            (version.observed_at if index else life.created_at, version.state)
            for life in queues
            for index, version in enumerate(life.versions)
        ]
        periods: list[Revision | BoundPod] = [*revisions, *pods]
        for index, each in enumerate(periods):
            changes.append((each.started_at, _Edge(True, index, each)))
            if each.ended_at:
                changes.append((each.ended_at, _Edge(False, index, each)))
        self._changes = sorted(changes, key=itemgetter(0))
        self._times = [at for at, _ in self._changes]
        self._done = 0

    def restarted(self) -> "Sweep":
        twin = copy(self)
        twin._snapshot, twin._in_force, twin._shares_reported, twin._done = None, {}, False, 0
        return twin

    def moments(self) -> list[datetime]:
        """Each at which anything changes, in order."""
        return list(dict.fromkeys(self._times))

    def advance(self, moment: datetime) -> Snapshot:
        """With every change up to and at `moment`."""
        states: dict[str, Workload | None] = {}
        preempting: dict[str, None] = {}
        samples: list[Config] = []
        nodes: set[str] = set()
        pods: list[tuple[BoundPod, bool]] = []
        edited = False
        # 1. Gather what changed. Only the last state of each Workload counts.
        start, self._done = self._done, bisect_right(self._times, moment, self._done)
        for _, change in self._changes[start : self._done]:
            if isinstance(change, Update):
                states[change.uid] = change.state
                begins = change.state and is_preempting(change.state)
                if begins or change.state is None or change.state.status.admission:
                    preempting.pop(change.uid, None)
                if begins:
                    preempting[change.uid] = None
            elif isinstance(change, Config):
                samples.append(change)
                if change.kind == "ClusterQueue" and self._shares_reported != bool(change.fair_sharing):
                    self._shares_reported, edited = bool(change.fair_sharing), True
            elif isinstance(change.what, BoundPod):
                pods.append((change.what, change.starts))
            else:
                if change.starts:
                    self._in_force[change.key] = change.what
                else:
                    self._in_force.pop(change.key, None)
                if change.what.kind == "Node":
                    nodes.add(change.what.name)
                else:
                    edited = True
        # 2. Apply it: the configuration first, since Workloads are read under it.
        snapshot = self._snapshot = self._configured(moment, edited)
        for uid, state in states.items():
            if state and not is_finished(state):
                snapshot.put(self._readings.info(state, snapshot))
            else:
                snapshot.remove(uid)
        for uid in preempting:
            snapshot.stick(uid)
        for each in samples:
            if usage := each.fair_sharing and each.fair_sharing.admission_fair_sharing_status:
                snapshot.sample((each.metadata.namespace, each.metadata.name), usage)
        if nodes or pods:
            self._update_nodes(snapshot, nodes, pods)
        return snapshot

    def _update_nodes(self, snapshot: Snapshot, nodes: set[str], pods: list[tuple[BoundPod, bool]]) -> None:
        snapshot.generation = Generation()
        for pod, bound in pods:
            snapshot.nodes.put_pod(pod.node, pod.uid, pod.requests if bound else None)
        if nodes:
            current = {each.name: each for each in self._revisions() if each.kind == "Node"}
            for name in sorted(nodes):
                snapshot.nodes.put(name, node_of(current[name]) if name in current else None)

    def _revisions(self) -> list[Revision]:
        return newest_of_each_name(self._in_force.values())

    def _configuration(self) -> Configuration:
        return self._readings.configuration(
            self._revisions(), self._api_version, shares_reported=self._shares_reported
        )

    def _configured(self, moment: datetime, edited: bool) -> Snapshot:
        snapshot = self._snapshot
        if snapshot is None:
            snapshot = Snapshot(self._configuration(), moment)
        elif edited:
            before, after = snapshot.configuration, self._configuration()
            bears_on_requests = (before.limits, before.overheads) != (after.limits, after.overheads)
            if bears_on_requests or before.settings.source != after.settings.source:
                snapshot = snapshot.under(after)
            else:
                snapshot = snapshot.under(after._replace(settings=before.settings), reread=False)
        snapshot.at, snapshot.unrecorded = moment, self._unrecorded(moment)
        return snapshot


def is_preempting(workload: Workload) -> bool:
    for each in workload.status.conditions:
        if each.type == "QuotaReserved" and not each.holds and parse_victim_count(each.message):
            return True
    return False
