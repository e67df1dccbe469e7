"""Why Kueue says that a Workload has no quota."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from history.kubernetes.messages.eviction import original
from history.kubernetes.quantities import parse_quantity

WaitCause = Literal[
    "quota",  # It fits once others finish.
    "exceeds-quota",  # It can never fit under the present quotas.
    "preemption",  # Its victims are still stopping.
    "no-flavor",
    "topology",
    "missing-queue",
    "stopped-queue",
    "admission-check",
    "backoff",
    "pods-ready",  # Another Workload's Pods must become ready first.
    "gated",
    "misconfigured",
    "unevaluated",  # Kueue has said nothing yet, as behind a blocked StrictFIFO head.
    "other",
]


class StatedObstacle(NamedTuple):
    """One reason that a pod set does not fit a flavor. Amounts are in cores, bytes or units."""

    cause: WaitCause
    pod_set: str
    text: str
    flavor: str = ""
    resource: str = ""
    short: float | None = None
    request: float | None = None
    capacity: float | None = None


_NAME = r"[^\s,;]{1,320}"
_AMOUNT = r"-?[0-9][0-9.]{0,40}(?:e[0-9]{1,2}|[A-Za-z]{1,2})?"
_IN_FLAVOR = rf"for (?P<resource>{_NAME}) in flavor (?P<flavor>{_NAME})"
_LAYER = r"; -?[0-9]{1,9}+/[0-9]{1,9}+ slice\(s\) fit on level (?:[\w/-]|\.(?=\w))++"
_EXCLUDED = r"(?:\. Total nodes: [0-9]{1,9}; excluded: [^;]{1,700})?"
_POD_SET = re.compile(rf"couldn't assign flavors to pod set ({_NAME}): ")
_TAIL = re.compile(r"\. (?:Pending the (?:preemption|migration) of|Preempting) ([0-9]{1,9}) workload\(s\)")
_QUEUE = re.compile(rf"(LocalQueue|ClusterQueue) ({_NAME}) ")

# Reasons contain the separators themselves, so each is searched for rather than split off.
_OBSTACLE_FORMS: tuple[tuple[WaitCause, str], ...] = (
    ("quota", rf"insufficient unused quota (?:in cohort )?{_IN_FLAVOR}, (?P<short>{_AMOUNT}) more needed"),
    # Old releases say this both when the limit can never suffice and when it is only used up.
    ("quota", rf"borrowing limit {_IN_FLAVOR} exceeded"),
    ("exceeds-quota", rf"insufficient quota {_IN_FLAVOR} in ClusterQueue"),
    (
        "exceeds-quota",
        rf"insufficient quota {_IN_FLAVOR}, request > maximum capacity "
        rf"\((?P<request>{_AMOUNT}) > (?P<capacity>{_AMOUNT})\)",
    ),
    (
        "exceeds-quota",
        rf"insufficient quota {_IN_FLAVOR}, previously considered podsets requests "
        rf"\((?P<earlier>{_AMOUNT})\) \+ current podset request \((?P<request>{_AMOUNT})\) "
        rf"> maximum capacity \((?P<capacity>{_AMOUNT})\)",
    ),
    ("no-flavor", rf"resource (?P<resource>{_NAME}) unavailable in ClusterQueue"),
    ("no-flavor", rf"flavor (?P<flavor>{_NAME}) (?:not found|doesn't match node affinity)"),
    ("no-flavor", rf"untolerated taint .{{1,700}}? in flavor (?P<flavor>{_NAME})"),
    ("no-flavor", rf"skipping flavor (?P<flavor>{_NAME}) due to \w{{1,80}} annotation"),
    ("no-flavor", rf"could not assign (?P<flavor>{_NAME}) flavor since the original workload is assigned"),
    (
        "no-flavor",
        r'Flavor "(?P<flavor>[^"]{1,320})" (?:does not support TopologyAwareScheduling|supports only '
        r"TopologyAwareScheduling|does not contain the requested level|information missing in TAS cache)",
    ),
    (
        "topology",
        r'topology "[^"]{1,320}" (?:allows to fit only|doesn\'t allow to fit any of) [^.,;]{1,80}'
        + _EXCLUDED,
    ),
    (
        "topology",
        r'topology "[^"]{1,320}" doesn\'t allow to fit(?! any)'
        rf"(?:{_LAYER})*+{_EXCLUDED}",
    ),
    ("topology", rf"no topology domains at level: {_NAME}"),
)
_OBSTACLES = [(cause, re.compile(form)) for cause, form in _OBSTACLE_FORMS]

_WHOLE_FORMS: tuple[tuple[WaitCause | None, str], ...] = (
    # These say nothing of the cause: a lost race within one cycle, or a queue with no name.
    (None, r"Workload no longer fits after|Workload has overlapping preemption targets|ClusterQueue  "),
    ("unevaluated", r"Workload no longer on hold|AdmissionGatedBy cleared"),
    # The Workload names no LocalQueue.
    ("missing-queue", r"LocalQueue  doesn't exist"),
    (
        "missing-queue",
        rf"(?:Local|Cluster)Queue {_NAME} (?:doesn't exist|not found|is terminating or missing)",
    ),
    ("stopped-queue", rf"(?:Local|Cluster)Queue {_NAME} is (?:inactive|stopped)"),
    (
        "misconfigured",
        r"[Ww]orkload namespace doesn't match|resources validation failed|resources didn't satisfy"
        r"|invalid namespace selector|Workload uses DRA resources|\w{1,40} feature does not support use of"
        r"|\[?spec\.podSets\[",
    ),
    ("admission-check", r"The workload has failed admission checks"),
    ("pods-ready", r"waiting for all admitted workloads to be in PodsReady"),
    ("gated", r"Admission is gated by|Job is on hold|Workload requires preemption, but it(?:'s| is) gated"),
)
_WHOLE = [(cause, re.compile(form)) for cause, form in _WHOLE_FORMS]

# The condition's and the Event's reasons, for a message that no grammar matches.
CAUSE_BY_REASON: dict[str, WaitCause] = {
    "Pending": "other",
    "Inadmissible": "other",
    "Waiting": "pods-ready",
    "AdmissionGated": "gated",
    "OnHold": "gated",
    "WaitingForQuota": "quota",
    "ExceedsMaxQuota": "exceeds-quota",
    "NoMatchingFlavor": "no-flavor",
    "TopologyPlacementFailed": "topology",
    "WaitingForPreemptedWorkloads": "preemption",
    "Misconfigured": "misconfigured",
    "Suspended": "stopped-queue",
    "PendingEvaluation": "unevaluated",
    "WaitingForPodsReady": "pods-ready",
}

# From the easiest to overcome to the hardest.
_SEVERITY: tuple[WaitCause, ...] = ("quota", "topology", "exceeds-quota", "no-flavor")


def parse_obstacles(message: str) -> list[StatedObstacle]:
    pieces = _POD_SET.split(_TAIL.split(message, maxsplit=1)[0])
    obstacles = []
    for pod_set, reasons in zip(pieces[1::2], pieces[2::2], strict=True):
        for cause, pattern in _OBSTACLES:
            obstacles += [_obstacle(cause, pod_set, match) for match in pattern.finditer(reasons)]
    return obstacles


def parse_victim_count(message: str) -> int | None:
    """How many Workloads it is waiting to have preempted."""
    match = _TAIL.search(message)
    return int(match[1]) if match else None


def preemption_failed(message: str) -> bool:
    """Whether no victim could be evicted. Once any was, Kueue says "Pending the preemption" instead."""
    match = _TAIL.search(message)
    return bool(match and match[0].startswith(". Preempting"))


def parse_queue_trouble(message: str) -> tuple[str, str] | None:
    """The kind and the name of the queue that a message is about."""
    match = _QUEUE.match(message)
    return (match[1], match[2]) if match else None


def _obstacle(cause: WaitCause, pod_set: str, match: re.Match[str]) -> StatedObstacle:
    parts = match.groupdict()
    short, request, capacity, earlier = (
        parse_quantity(parts[key]) if key in parts else None
        for key in ("short", "request", "capacity", "earlier")
    )
    if request is not None and earlier:
        request += earlier
    return StatedObstacle(
        cause, pod_set, match[0], parts.get("flavor", ""), parts.get("resource", ""), short, request, capacity
    )


@lru_cache(maxsize=4096)
def wait_cause(reason: str, message: str) -> WaitCause | None:
    """None if the message tells nothing, so that the cause before it still stands."""
    message = original(message)
    for cause, pattern in _WHOLE:
        if pattern.match(message):
            return cause
    if _TAIL.search(message):
        return "preemption"
    # A flavor is as bad as its worst obstacle, a pod set as its best flavor, a Workload as its worst pod set.
    worst: dict[str, dict[str, int]] = {}
    for obstacle in parse_obstacles(message):
        flavors = worst.setdefault(obstacle.pod_set, {})
        flavors[obstacle.flavor] = max(flavors.get(obstacle.flavor, 0), _SEVERITY.index(obstacle.cause))
    if worst:
        return _SEVERITY[max(min(flavors.values()) for flavors in worst.values())]
    return CAUSE_BY_REASON.get(reason, "other")
