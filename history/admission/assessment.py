"""Whether one pending Workload would get quota, and if not, what is in its way."""

from collections.abc import Callable, Hashable, Iterator
from typing import Literal, TypeVar

from msgspec.structs import replace

from history.admission.results import (
    Assessment,
    AwaitingPodsReady,
    BehindHead,
    KeptFor,
    MissingQueue,
    NamespaceMismatch,
    NoRoom,
    Obstacle,
    Outcome,
    PreemptionGated,
    SetAsideWith,
    TakenByThoseAhead,
)
from history.admission.scheduling.assignment import Assignment, Mode
from history.admission.scheduling.nomination import nominate
from history.admission.scheduling.placement import searches
from history.admission.scheduling.scheduler import Entry, decide, reserve
from history.admission.setup import settings as switches
from history.admission.setup.tree import QuotaNode
from history.admission.state.lines import group_of
from history.admission.state.snapshot import Snapshot
from history.admission.state.workloads import WorkloadInfo
from history.kubernetes.quantities import Amounts
from history.kubernetes.specs import from_units

T = TypeVar("T")

_CLAIMS: dict[str, Literal["blocked", "preempting", "admitted"]] = {
    "no-candidates": "blocked",
    "preempt": "preempting",
    "reserve": "admitted",
}


def either(snapshot: Snapshot, ask: Callable[[Snapshot], T]) -> Iterator[tuple[dict[str, bool], T]]:
    """The answer for each value of the unrecorded switches that it reads, the likeliest first."""
    untried: list[dict[str, bool]] = [{}]
    for fixed in untried:
        view = snapshot.assuming(fixed)
        answer = ask(view)
        guessed = dict(view.settings.guessed)
        yield fixed | guessed, answer
        for switch, value in guessed.items():
            untried.append(fixed | {switch: not value})
            fixed = fixed | {switch: value}


def assess(snapshot: Snapshot, uid: str) -> Assessment:
    """For a Workload that holds no quota. Anything else is `unknown`."""
    (guesses, likeliest), *others = either(snapshot, lambda view: assess_as_guessed(view, uid))
    assumed: dict[str, bool] = {}
    seen = {_essence(likeliest)}
    for values, each in others:
        if (essence := _essence(each)) not in seen:
            seen.add(essence)
            assumed |= {
                switch: value for switch, value in guesses.items() if values.get(switch, value) != value
            }
    agreed = all(each.can_ever_fit == likeliest.can_ever_fit for _, each in others)
    # Kueue's own figure for the request shows that nothing was left out of it.
    ever = likeliest.can_ever_fit if agreed or snapshot.workloads[uid].stated else None
    return replace(likeliest, can_ever_fit=ever, assumed=assumed)


def _essence(assessment: Assessment) -> Hashable:
    granted = assessment.grants if assessment.outcome in ("fits", "preempts") else ()
    victims = frozenset(each.uid for each in assessment.victims) if granted else None
    return assessment.outcome, tuple((each.pods, *sorted(each.flavors.items())) for each in granted), victims


def assess_as_guessed(snapshot: Snapshot, uid: str) -> Assessment:
    """With each switch that is not on record at its likeliest value."""
    info = snapshot.workloads.get(uid)
    if info is None or info.reservation:
        return Assessment("unknown", unrecorded=("Workload",))
    # 1. Is it in line?
    obstacles, queue = snapshot.why_not_in_line(info), snapshot.queue_of(info)
    if queue is None:
        unseen = tuple(
            each.kind
            for each in obstacles
            if isinstance(each, MissingQueue) and each.kind in snapshot.unrecorded
        )
        return Assessment("unknown" if unseen else "not-now", None, tuple(obstacles), unrecorded=unseen)
    obstacles += filter(None, [snapshot.configuration.why_inactive(queue)])
    # 2. Does it fit, by itself or by preempting?
    assignment = nominate(snapshot, info, queue)
    # 3. Is it its turn, in its queue and then among the heads of its cohort tree?
    if not obstacles:
        assignment, obstacles = _take_turn(snapshot, info, queue, assignment)
    ever, unrecorded = can_ever_fit(snapshot, uid), unrecorded_for(snapshot, info, queue)
    outcome: Outcome
    if obstacles or not assignment.can_go:
        outcome = "never" if ever is False else "not-now"
    else:
        outcome = "unknown" if unrecorded else "preempts" if assignment.victims else "fits"
    obstacles += (_with_domains(snapshot, info, assignment, each) for each in assignment.obstacles)
    grants = tuple(assignment.grants) if assignment.mode != Mode.NO_FIT else ()
    victims = tuple(assignment.victims)
    return Assessment(outcome, queue.name, tuple(obstacles), grants, victims, ever, unrecorded)


def can_ever_fit(snapshot: Snapshot, uid: str) -> bool | None:
    """With nothing else running, on any of its flavors. Cheap enough to ask for each row of a list."""
    info = snapshot.workloads.get(uid)
    if not info or not (queue := snapshot.queue_of(info)):
        return None
    if any(isinstance(each, NamespaceMismatch) for each in snapshot.why_not_in_line(info)):
        return False
    empty = Snapshot(snapshot.configuration, snapshot.at)
    empty.nodes, empty.unrecorded = snapshot.nodes, snapshot.unrecorded
    unrecorded = set(unrecorded_for(snapshot, info, queue)) - {"Workload", "Pod"}
    if nominate(empty, info, queue).can_go:
        return None if unrecorded else True
    return None if unrecorded & {"ClusterQueue", "Cohort", "RuntimeClass"} else False


def unrecorded_for(snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode) -> tuple[str, ...]:
    """The kinds that bear on whether it fits, and are not wholly on record."""
    configuration = snapshot.configuration
    flavors = [configuration.flavors.get(name) for name in {name for name, _ in queue.quotas}]
    placed = [each for each in flavors if each and each.topology]
    specs = [each.spec for each in info.pod_sets if not info.stated]
    relevant = {"Workload", "ClusterQueue"} | ({"Node", "Pod"} if placed else set())
    if any(not each.implicit for each in queue.lineage[1:]):
        relevant.add("Cohort")
    lacking = {
        "ResourceFlavor": None in flavors,
        "Topology": any(not each.levels for each in placed),
        "Namespace": configuration.accepts_namespace(queue, info.local_queue[0]) is None,
        "RuntimeClass": any(each.runtime_class_name not in ("", *configuration.overheads) for each in specs),
        "ResourceClaimTemplate": any(each.resource_claims for each in specs),
    }
    found = relevant & snapshot.unrecorded | {kind for kind, lacks in lacking.items() if lacks}
    return tuple(sorted(found))


def _with_domains(
    snapshot: Snapshot, info: WorkloadInfo, assignment: Assignment, obstacle: Obstacle
) -> Obstacle:
    if isinstance(obstacle, NoRoom):
        for grant, _, search in searches(snapshot, info, assignment):
            if grant.pod_set == obstacle.pod_set:
                return replace(obstacle, domains=search.domains(snapshot.taken))
    return obstacle


def _take_turn(
    snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode, alone: Assignment
) -> tuple[Assignment, list[Obstacle]]:
    """Lets those ahead of it go first. Returns its assignment after them, and what stops it."""
    strict, waiting = queue.queueing_strategy == "StrictFIFO", snapshot.waiting_in(queue)
    ahead = waiting[: waiting.index(info)]
    if not (alone.can_go or strict):
        return alone, list(_twin(snapshot, info, waiting))
    admitted: list[str] = []
    refused: set[Hashable] = set()
    for each in (each for each in ahead if group_of(each) not in refused):
        entry = Entry(each, queue, nominate(snapshot, each, queue))
        if entry.assignment.victims and not each.closed_gates:
            return alone, [BehindHead(each.uid, "preempting")]
        if entry.assignment.mode == Mode.FIT:
            if not admitted and (kept := _kept_out(snapshot, entry)):
                return alone, [BehindHead(each.uid, "strict-fifo"), *kept] if strict else kept
            snapshot = snapshot if admitted else snapshot.copy()
            reserve(snapshot, entry)
            admitted.append(each.uid)
        elif strict:
            return alone, [BehindHead(each.uid, "strict-fifo")]
        else:
            refused.add(group_of(each))
    assignment = nominate(snapshot, info, queue) if admitted else alone
    if not assignment.can_go:
        return assignment, [TakenByThoseAhead(tuple(admitted))] if alone.can_go else []
    return assignment, _kept_out(snapshot, Entry(info, queue, assignment))


def _twin(snapshot: Snapshot, info: WorkloadInfo, waiting: list[WorkloadInfo]) -> Iterator[SetAsideWith]:
    """The twin that Kueue has refused, if it has said nothing of this one."""

    def evaluated(each: WorkloadInfo) -> bool:
        return bool(each.state.status.resource_requests)

    twins = [each for each in waiting if (each.priority, each.shape) == (info.priority, info.shape)]
    twin = next(filter(evaluated, twins), None)
    if twin and not evaluated(info) and snapshot.settings.on(switches.EQUIVALENCE_HASHING):
        yield SetAsideWith(twin.uid)


def _kept_out(snapshot: Snapshot, entry: Entry) -> list[Obstacle]:
    """Puts it through a cycle with the heads that the other queues would offer."""
    rivals = [
        each
        for queue in entry.queue.root.queues
        if queue is not entry.queue
        for each in _head(snapshot, queue)
    ]
    decided = decide(snapshot, [*rivals, entry])
    if entry.decision == "gated":
        return [PreemptionGated(entry.workload.closed_gates)]
    if entry.decision == "blocked":
        return [AwaitingPodsReady(tuple(sorted(snapshot.not_ready)))]
    if entry.decision != "skipped":
        return []
    earlier = [each for each in decided[: decided.index(entry)] if any(each.claim.values())]
    wanted = [each for each in earlier if any(each.claim.get(slot) for slot in entry.assignment.usage)]
    found: list[Obstacle] = []
    for each in wanted or earlier:
        amounts: dict[str, Amounts] = {}
        for (flavor, resource), units in each.claim.items():
            if units:
                amounts.setdefault(flavor, {})[resource] = from_units(resource, units)
        found.append(KeptFor(each.workload.uid, each.queue.name, _CLAIMS[each.decision], amounts))
    return found


def _head(snapshot: Snapshot, queue: QuotaNode) -> Iterator[Entry]:
    """A StrictFIFO head is in every cycle. In other queues, those that are refused are soon set aside."""
    for info in () if snapshot.configuration.why_inactive(queue) else snapshot.fronts(queue):
        assignment = nominate(snapshot, info, queue)
        if assignment.can_go or queue.queueing_strategy == "StrictFIFO":
            yield Entry(info, queue, assignment)
            return


def order_is_known(snapshot: Snapshot, queue: QuotaNode) -> bool:
    """Not if Workloads may be missing, or if the order goes by a usage that is not on record."""
    waiting = {each.local_queue for each in snapshot.fronts(queue)}
    by_usage = queue.shares_by_usage and len(waiting) > 1
    return "Workload" not in snapshot.unrecorded and (not by_usage or waiting <= snapshot.samples.keys())
