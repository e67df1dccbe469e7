"""Changes that would get a pending Workload its quota. Each is tried on the snapshot before it is offered."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from history.admission.assessment import assess_as_guessed
from history.admission.results import Assessment, Held, StoppedQueue
from history.admission.setup.tree import QuotaNode
from history.admission.state.snapshot import Snapshot
from history.admission.state.workloads import WorkloadInfo, info_of
from history.kubernetes.objects import PodSetRequest, Workload
from history.kubernetes.quantities import is_bytes
from history.kubernetes.specs import NEVER_PREEMPT, Slot, Spec, entries, from_units, text, to_units

QuotaField = Literal["nominalQuota", "borrowingLimit", "lendingLimit"]

_HIGHEST_PRIORITY = 2**31 - 1


class RaiseQuota(Struct, frozen=True):
    kind: str
    name: str
    field: QuotaField
    flavor: str
    resource: str
    before: float
    after: float


class SetPolicy(Struct, frozen=True):
    """Under the ClusterQueue's `preemption`."""

    queue: str
    field: Literal["withinClusterQueue", "reclaimWithinCohort", "borrowWithinCohort"]
    before: str
    after: str


class LiftStop(Struct, frozen=True):
    """A LocalQueue is the Workload's own."""

    kind: str
    name: str
    before: str


class Reactivate(Struct, frozen=True):
    """Set its `spec.active`."""


class RaisePriority(Struct, frozen=True):
    before: int
    after: int


class AskForFewerPods(Struct, frozen=True):
    pod_set: str
    before: int
    after: int


class AskForLess(Struct, frozen=True):
    """For each Pod, as it counts against quota."""

    pod_set: str
    resource: str
    before: float
    after: float


Change = RaiseQuota | SetPolicy | LiftStop | Reactivate | RaisePriority | AskForFewerPods | AskForLess


class Advice(NamedTuple):
    """Changes to make together, and what the model says once they are made: it fits, or it preempts."""

    changes: tuple[Change, ...]
    then: Assessment


def advise(snapshot: Snapshot, uid: str) -> list[Advice]:
    """Alternatives. Empty if it needs none, if the record cannot tell, or if none of these would help."""
    now = assess_as_guessed(snapshot, uid)
    if now.outcome not in ("not-now", "never") or now.queue is None or now.unrecorded:
        return []
    first: list[Change] = [
        LiftStop(each.kind, each.name, each.policy)
        for each in now.obstacles
        if isinstance(each, StoppedQueue)
    ]
    if Held("deactivated") in now.obstacles:
        first.append(Reactivate())
    trial = _Trial(changed(snapshot, uid, first), uid, now.queue)
    if trial.helps([]):
        options: list[Sequence[Change]] = [[]]
    else:
        options = [*trial.limits(), *trial.priorities(), *trial.policies(), *trial.nominal(), *trial.sizes()]
    confirmed = filter(trial.helps, dict.fromkeys(map(tuple, options)))
    return [Advice((*first, *each), trial.after(each)) for each in confirmed]


def changed(snapshot: Snapshot, uid: str, changes: Sequence[Change]) -> Snapshot:
    """A view for questions only."""
    specs: dict[QuotaNode, Spec] = {}
    for change in changes:
        configuration, info = snapshot.configuration, snapshot.workloads[uid]
        if isinstance(change, LiftStop) and change.kind == "LocalQueue":
            lifted = configuration.local_queues[info.local_queue]._replace(stop_policy="None")
            local_queues = {**configuration.local_queues, info.local_queue: lifted}
            snapshot = snapshot.under(configuration._replace(local_queues=local_queues), reread=False)
        elif isinstance(change, SetPolicy):
            node = snapshot.tree.queues[change.queue]
            specs[node] = _edited_spec(specs.get(node, node.spec), change)
        elif isinstance(change, RaiseQuota | LiftStop):
            node = snapshot.tree.node(change.kind, change.name)
            specs[node] = _edited_spec(specs.get(node, node.spec), change)
        else:
            snapshot = snapshot.copy()
            snapshot.put(_edited_workload(snapshot, info, change))
    if not specs:
        return snapshot
    return snapshot.with_quotas(snapshot.configuration._replace(tree=snapshot.tree.with_specs(specs)))


def _edited_spec(before: Spec, change: RaiseQuota | SetPolicy | LiftStop) -> Spec:
    spec: dict[str, Any] = deepcopy(dict(before))
    if isinstance(change, LiftStop):
        spec["stopPolicy"] = "None"
    elif isinstance(change, SetPolicy):
        preemption = spec["preemption"] = dict(spec.get("preemption") or {})
        preemption[change.field] = (
            {"policy": change.after} if change.field == "borrowWithinCohort" else change.after
        )
    else:
        for flavor in (
            each for group in entries(spec, "resourceGroups") for each in entries(group, "flavors")
        ):
            for quota in entries(flavor, "resources") if text(flavor, "name") == change.flavor else ():
                if isinstance(quota, dict) and text(quota, "name") == change.resource:
                    quota[change.field] = f"{change.after:.3f}"
    return spec


def _edited_workload(
    snapshot: Snapshot, info: WorkloadInfo, change: Reactivate | RaisePriority | AskForFewerPods | AskForLess
) -> WorkloadInfo:
    """Edits the Workload itself, so that the change outlasts a second reading of it."""
    state: Workload = deepcopy(info.state)
    requests = {each.name: each._replace(quota=dict(each.quota)) for each in info.pod_sets}
    if isinstance(change, Reactivate):
        state.spec.active, state.status.admission = True, None
    elif isinstance(change, RaisePriority):
        state.spec.priority = change.after
    elif isinstance(change, AskForFewerPods):
        requests[change.pod_set] = requests[change.pod_set]._replace(pods=change.after)
        for pod_set in (each for each in state.spec.pod_sets if each.name == change.pod_set):
            pod_set.count -= change.before - change.after
    else:
        requests[change.pod_set].quota[change.resource] = to_units(change.resource, change.after)
    state.metadata.generation = 0
    state.status.resource_requests = [
        PodSetRequest(
            name, {key: f"{from_units(key, units * each.pods):.3f}" for key, units in each.quota.items()}
        )
        for name, each in requests.items()
    ]
    return replace(info_of(state, snapshot.configuration, snapshot.at), stated=info.stated)


def _least(low: int, high: int, helps: Callable[[int], bool]) -> int:
    """`high` helps, and `low` does not. It gallops from `low`, near which the answer tends to be."""
    step = 1
    while high - low > 1:
        middle = min(low + step, (low + high) // 2)
        low, high, step = (low, middle, step) if helps(middle) else (middle, high, step * 4)
    return high


def _grain(resource: str) -> int:
    """In Kueue's units: nobody edits a quota by the byte."""
    return 2**20 if is_bytes(resource) else 1


class _Trial:
    def __init__(self, snapshot: Snapshot, uid: str, queue: str) -> None:
        self.snapshot, self.info, self.queue = snapshot, snapshot.workloads[uid], snapshot.tree.queues[queue]
        self.resources = {"pods", *(resource for each in self.info.pod_sets for resource in each.quota)}
        self._tried: dict[frozenset[Change], Assessment] = {}

    def after(self, changes: Sequence[Change]) -> Assessment:
        if (key := frozenset(changes)) not in self._tried:
            uid = self.info.uid
            self._tried[key] = assess_as_guessed(changed(self.snapshot, uid, changes), uid)
        return self._tried[key]

    def helps(self, changes: Sequence[Change], outcomes: Sequence[str] = ("fits", "preempts")) -> bool:
        return self.after(changes).outcome in outcomes

    def _slot_sets(self) -> list[list[Slot]]:
        """Each flavor alone, and then all together, for a Workload that needs more than one."""
        slots = [slot for slot in self.queue.quotas if slot[1] in self.resources]
        flavors = list(dict.fromkeys(flavor for flavor, _ in slots))
        alone = [[slot for slot in slots if slot[0] == flavor] for flavor in flavors]
        return [*alone, slots] if len(flavors) > 1 else alone

    def nominal(self) -> Iterator[list[Change]]:
        return self._raised([(self.queue, "nominalQuota")])

    def limits(self) -> Iterator[list[Change]]:
        """These cost no new quota. Limits on its own way up, then each lender's, and failing those both."""
        borrowing: list[tuple[QuotaNode, QuotaField]] = [
            (each, "borrowingLimit") for each in self.queue.lineage
        ]
        lenders = [
            each
            for each in self.queue.root.subtree
            if each not in self.queue.lineage
            and any(self.snapshot.tree.kept_units(each, slot) for slot in self.queue.quotas)
        ]
        lending: list[tuple[QuotaNode, QuotaField]] = [(each, "lendingLimit") for each in lenders]
        found = [
            option for levers in (borrowing, *([each] for each in lending)) for option in self._raised(levers)
        ]
        yield from found or (self._raised(borrowing + lending) if lending else ())

    def _raised(self, levers: list[tuple[QuotaNode, QuotaField]]) -> Iterator[list[Change]]:
        """Raises all the levers by plenty, and if that helps, lowers each again as far as it can go."""
        for slots in self._slot_sets():
            raises = [
                each for node, field in levers for slot in slots if (each := self._plenty(node, field, slot))
            ]
            if raises and self.helps(raises, ["fits"]):
                for each in raises[::-1]:
                    others = [other for other in raises if other is not each]
                    raises = (
                        others if self.helps(others, ["fits"]) else [self._lowered(each, others), *others]
                    )
                yield list(raises)
                return

    def _plenty(self, node: QuotaNode, field: QuotaField, slot: Slot) -> RaiseQuota | None:
        snapshot, quota, resource = self.snapshot, node.quota(slot), slot[1]
        before = quota[("nominalQuota", "borrowingLimit", "lendingLimit").index(field)]
        if before is None or slot not in node.quotas:
            return None
        if field == "lendingLimit":
            after = snapshot.tree.subtree_quota(node, slot)
        else:
            asked = (
                each.pods * each.quota.get(resource, 1)
                for w in snapshot.workloads.values()
                for each in w.pod_sets
            )
            after = before + from_units(resource, sum(asked))
        return RaiseQuota(node.kind, node.name, field, *slot, before, after) if after > before else None

    def _lowered(self, change: RaiseQuota, others: list[RaiseQuota]) -> RaiseQuota:
        resource, grain = change.resource, _grain(change.resource)
        before, after = to_units(resource, change.before), to_units(resource, change.after)

        def by(grains: int) -> RaiseQuota:
            return replace(change, after=from_units(resource, min(after, before + grains * grain)))

        return by(_least(0, -((before - after) // grain), lambda n: self.helps([by(n), *others], ["fits"])))

    def priorities(self, *also: Change) -> Iterator[list[Change]]:
        """Only passing another Workload's priority changes anything."""
        own, boost = self.info.state.spec.priority, self.info.priority - self.info.state.spec.priority
        above = {each.priority - boost + step for each in self.snapshot.workloads.values() for step in (0, 1)}
        steps = [RaisePriority(own, each) for each in sorted(above) if own < each <= _HIGHEST_PRIORITY]
        if steps and self.helps([*also, steps[-1]]):
            yield [*also, steps[_least(-1, len(steps) - 1, lambda n: self.helps([*also, steps[n]]))]]

    def policies(self) -> Iterator[list[Change]]:
        name, policy = self.queue.name, self.queue.policy
        within = SetPolicy(name, "withinClusterQueue", policy.within_cluster_queue, "LowerPriority")
        if within.before == NEVER_PREEMPT and self.helps([within]):
            yield [within]
        if not self.queue.parent:
            return
        reclaim = SetPolicy(name, "reclaimWithinCohort", policy.reclaim_within_cohort, "LowerPriority")
        borrow = SetPolicy(name, "borrowWithinCohort", policy.borrow_within_cohort, "LowerPriority")
        mild: list[Change] = [reclaim] if reclaim.before == NEVER_PREEMPT else []
        options: list[list[Change]] = (
            [mild, [replace(reclaim, after="Any")]] if reclaim.before != "Any" else []
        )
        if borrow.before == NEVER_PREEMPT:
            options.append([*mild, borrow])
        if option := next((each for each in options if each and self.helps(each)), None):
            yield option

    def sizes(self) -> Iterator[list[Change]]:
        """The least that it must give up: Pods if it has several, or else some of one resource."""
        for pod_set in self.info.pod_sets:
            name, pods = pod_set.name, pod_set.pods
            if found := self._cut(pods - 1, lambda n: AskForFewerPods(name, pods, pods - n)):  # noqa: B023
                yield found
                continue
            for resource, units in pod_set.quota.items():
                yield from self._less(name, resource, units)

    def _less(self, pod_set: str, resource: str, units: int) -> Iterator[list[Change]]:
        grain, before = _grain(resource), from_units(resource, units)

        def by(grains: int) -> Change:
            return AskForLess(pod_set, resource, before, from_units(resource, units - grains * grain))

        yield from filter(None, [self._cut((units - 1) // grain, by)])

    def _cut(self, most: int, by: Callable[[int], Change]) -> list[Change]:
        if most < 1 or not self.helps([by(most)], ["fits"]):
            return []
        return [by(_least(0, most, lambda n: self.helps([by(n)], ["fits"])))]
