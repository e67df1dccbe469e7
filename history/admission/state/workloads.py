"""A Workload as the scheduler sees it: what it asks for, its place in the order, and what it holds."""

from collections.abc import Callable, Mapping
from datetime import datetime

from msgspec import Struct

from history.admission.results import WHILE_BORROWING, Held, OutOfRange
from history.admission.setup import settings as switches
from history.admission.setup.configuration import Configuration, LocalQueueKey
from history.admission.setup.settings import KueueSettings
from history.admission.state.sizes import PodSetSize, Sizes, is_stated, size_key, sizes_of
from history.admission.state.topology import Leaf, Placement, Room, add_room
from history.kubernetes.objects import KUEUE, Conditions, Workload, by_type
from history.kubernetes.specs import Slot
from history.kubernetes.workloads import mirrors_a_variant

BOOST = KUEUE + "priority-boost"
REPLACES = KUEUE + "workload-slice-replacement-for"
REQUEUING_REASONS = ("AdmissionCheck", "PodsReadyTimeout")

_SKIPPED = ("Workload no longer fits after", "Workload has overlapping preemption targets")
# Reasons of `Requeued: False`. Kueue requeues such a Workload by itself as soon as the cause is gone.
_LIFTED_WITH_CAUSE = ("ClusterQueueStopped", "LocalQueueStopped", "Deactivated", "InactiveWorkload")


class Reservation(Struct, gc=False):
    queue: str
    at: float
    usage: dict[Slot, int]
    placement: Placement = {}
    evicted: bool = False
    # None where Kueue does not wait for Pods.
    pods_ready: bool | None = None


class WorkloadInfo(Struct, gc=False):
    """Treat it as frozen: to change one, `put` a copy."""

    uid: str
    local_queue: LocalQueueKey
    # With its boost.
    priority: int
    # The timestamp by which it is ordered.
    queued_at: float
    pod_sets: tuple[PodSetSize, ...]
    # Equal for Workloads that the scheduler cannot tell apart, but for their priority.
    shape: bytes
    state: Workload
    reservation: Reservation | None = None
    held: Held | None = None
    out_of_range: OutOfRange | None = None
    # The name of the slice that it replaces.
    replaces: str = ""
    # The request is Kueue's own figure.
    stated: bool = False
    # The switches that its priority or its timestamp went by.
    switches: tuple[str, ...] = ()
    # For a variant under concurrent admission. Otherwise empty.
    allowed_flavors: tuple[str, ...] = ()

    @property
    def closed_gates(self) -> tuple[str, ...]:
        open_ = {
            each.get("name") for each in self.state.status.preemption_gates if each.get("position") == "Open"
        }
        return tuple(each.name for each in self.state.spec.preemption_gates if each.name not in open_)

    @property
    def lost_race(self) -> bool:
        """Kueue's last word is that an earlier entry of a cycle took its quota or its victims."""
        conditions = self.state.status.conditions
        return any(each.type == "QuotaReserved" and each.message.startswith(_SKIPPED) for each in conditions)


def is_finished(workload: Workload) -> bool:
    for each in workload.status.conditions:  # noqa: SIM110
        if each.type == "Finished" and each.holds:
            return True
    return False


def info_of(
    workload: Workload, configuration: Configuration, now: datetime, known: dict[bytes, Sizes] | None = None
) -> WorkloadInfo:
    """`known` keeps the sizes of earlier ones, for as long as nothing changes that bears on requests."""
    metadata, conditions = workload.metadata, by_type(workload.status.conditions)
    settings, stated = configuration.settings, is_stated(workload, conditions)
    if known is None:
        sizes = sizes_of(workload, stated, configuration)
    elif (key := size_key(workload, stated)) in known:
        sizes = known[key]
    else:
        sizes = known[key] = sizes_of(workload, stated, configuration)
    reservation = _reservation(workload, conditions, sizes)
    allowed = metadata.annotations.get(KUEUE + "workload-allowed-resource-flavors")
    replaced = metadata.annotations.get(REPLACES, "")
    read: list[str] = []

    def on(switch: str) -> bool:
        read.append(switch)
        return settings.on(switch)

    return WorkloadInfo(
        metadata.uid,
        (metadata.namespace, workload.spec.queue_name),
        priority_of(workload, on),
        queue_time_of(workload, on),
        sizes.pod_sets,
        sizes.shape,
        workload,
        reservation,
        None if reservation else _held(workload, conditions, now, settings),
        None if reservation else sizes.out_of_range,
        replaced.rpartition("/")[2],
        stated,
        tuple(read),
        tuple(allowed.split(",")) if allowed else (),
    )


def priority_of(workload: Workload, on: Callable[[str], bool]) -> int:
    try:
        boost = int(workload.metadata.annotations.get(BOOST, "0"))
    except ValueError:
        boost = 0
    return workload.spec.priority + (boost if boost and on(switches.PRIORITY_BOOST) else 0)


def sends_to_the_back(eviction: str, on: Callable[[str], bool]) -> bool:
    """Whether an eviction of this reason costs a Workload its place in line."""
    return eviction in REQUEUING_REASONS and (
        eviction == "AdmissionCheck" or not on(switches.REQUEUE_BY_CREATION)
    )


def queue_time_of(workload: Workload, on: Callable[[str], bool]) -> float:
    """Its creation, unless an eviction has sent it to the back. An ordinary preemption does not."""
    for each in workload.status.conditions:
        if not (each.holds and each.last_transition_time):
            continue
        if each.type == "Evicted" and sends_to_the_back(each.reason, on):
            return each.last_transition_time.timestamp()
        if (each.type, each.reason) == ("Preempted", WHILE_BORROWING) and not on(switches.PRIORITY_SORTING):
            return each.last_transition_time.timestamp() + 0.001
    created = workload.metadata.creation_timestamp
    return created.timestamp() if created else 0.0


def _reservation(workload: Workload, conditions: Conditions, sizes: Sizes) -> Reservation | None:
    admission, reserved = workload.status.admission, conditions.get("QuotaReserved")
    if not (admission and reserved and reserved.holds and workload.spec.active) or mirrors_a_variant(
        workload
    ):
        return None
    evicted, ready = conditions.get("Evicted"), conditions.get("PodsReady")
    return Reservation(
        admission.cluster_queue,
        reserved.last_transition_time.timestamp() if reserved.last_transition_time else 0.0,
        sizes.usage,
        sizes.placement,
        bool(evicted and evicted.holds),
        ready.holds if ready else None,
    )


def _held(workload: Workload, conditions: Conditions, now: datetime, settings: KueueSettings) -> Held | None:
    status = workload.status
    if not workload.spec.active:
        return Held("deactivated")
    if mirrors_a_variant(workload):
        return Held("variants")
    if gates := workload.metadata.annotations.get(KUEUE + "admission-gated-by"):
        return Held("gated", gates)
    if (refusal := conditions.get("QuotaReserved")) and refusal.reason == "OnHold":
        return Held("on-hold")
    replacing = conditions.get("WaitingForReplacementPods")
    if replacing and replacing.holds and settings.on(switches.AWAITS_REPLACEMENTS):
        return Held("replacement-pods")
    requeued = conditions.get("Requeued")
    until = status.requeue_state.requeue_at if status.requeue_state else None
    set_aside = requeued and not requeued.holds and not requeued.reason.startswith(_LIFTED_WITH_CAUSE)
    if set_aside or (until and until > now):
        return Held("backoff", requeued.reason if requeued and set_aside else "", until)
    failed = [each.name for each in status.admission_checks if each.state in ("Retry", "Rejected")]
    return Held("checks", ", ".join(failed)) if failed else None


def rooms_of(info: WorkloadInfo, placement: Mapping[str, Mapping[Leaf, int]]) -> dict[Leaf, Room]:
    """What it takes of each leaf, if its Pods are placed like this."""
    rooms: dict[Leaf, Room] = {}
    for pod_set in info.pod_sets if placement else ():
        for leaf, pods in placement.get(pod_set.name, {}).items():
            add_room(rooms.setdefault(leaf, {}), pod_set.room, pods)
    return rooms
