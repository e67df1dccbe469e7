"""Eviction and preemption messages, in every form since Kueue 0.6 and Kubernetes 1.24."""

import re
from functools import lru_cache
from typing import NamedTuple

from history.kubernetes.objects import Ref

PREEMPTED = "Preempted"
UNKNOWN_REASON = "Unknown"
# Under concurrent admission a parent is evicted for these, and the real reason is on its variant.
BY_A_VARIANT = ("VariantEvicted", "ConcurrentAdmission")
PREVIOUSLY = "Previously: "
COMBINED = "(combined from similar events): "

# Open-ended repeats are possessive, so that no text makes them backtrack.
_PREFIXES = re.compile(f"(?:{PREVIOUSLY}|{re.escape(COMBINED)})*+")
_PREEMPTION = re.compile(
    r"Preempted to accommodate a higher priority Workload"
    r"|Preempted by another workload in the (?P<old_scope>\w++)"
    r"|Preempted to accommodate a workload \(UID: (?P<uid>[^,)\s]*+)"
    r"(?:, JobUID: (?P<job_uid>[^,)\s]*+))?[^)]*+\)"
    r"(?: in the (?P<scope>\w++)| due to (?P<why>[^;]*+))?"
)
_PATHS = re.compile(r"; preemptor path: ([^;\s]*+); preemptee path: ([^;\s]*+)(?:;|$)")
_PRIORITIES = re.compile(
    r"; preemptor effective priority: (-?[0-9]{1,18}) \([^)]{0,80}\)"
    r"; preemptee effective priority: (-?[0-9]{1,18}) "
)
_VICTIM = re.compile(
    r"Preempted workload ([^/\s]++)/(\S++) \(UID: ([^)\s]++)\)(?: in ClusterQueue ([^;\s]++))?"
)
_CREATED = re.compile(r"Created Workload: ([^/\s]++)/(\S++)")
_FAILED_NODES = re.compile(
    r"Workload (?:was evicted as there was no|eviction triggered due to multiple) [^:]*+: (.*+)"
)
_EVICTED_ON_WORKER = re.compile(r'Workload evicted on worker cluster: "([\w.-]{1,253})"')
_BY_SCHEDULER = re.compile(
    r"Preempted by (?:a pod|(?P<kind>pod|podgroup) (?P<uid>\S++)|(?P<namespace>[^/\s]++)/(?P<name>\S++))"
    r" on node (?P<node>\S++)"
)

_PREEMPTION_REASONS = {
    "clusterqueue": "InClusterQueue",
    "cohort": "InCohort",
    "prioritization in the clusterqueue": "InClusterQueue",
    "reclamation within the cohort": "InCohortReclamation",
    "reclamation within the cohort while borrowing": "InCohortReclaimWhileBorrowing",
    "fair sharing within the cohort": "InCohortFairSharing",
}
_DEACTIVATED = "The workload is deactivated"
# For a message that outlived its condition's reason. The first match wins.
_REASONS = (
    ("Exceeded the PodsReady timeout", "PodsReadyTimeout"),
    ("The ClusterQueue is stopped", "ClusterQueueStopped"),
    ("The LocalQueue is stopped", "LocalQueueStopped"),
    (f"{_DEACTIVATED} due to exceeding the maximum number", "DeactivatedDueToRequeuingLimitExceeded"),
    (f"{_DEACTIVATED} due to exceeding the maximum exec", "DeactivatedDueToMaximumExecutionTimeExceeded"),
    (f"{_DEACTIVATED} due to Admission", "DeactivatedDueToAdmissionCheck"),
    (f"{_DEACTIVATED} due to Evicted on manager", "DeactivatedDueToEvictedOnManagerCluster"),
    (_DEACTIVATED, "Deactivated"),
    ("At least one admission check is false", "AdmissionCheck"),
    ("Evicted due to AdmissionCheck", "AdmissionCheck"),
    ("Evicted to accommodate a workload", "FlavorMigration"),
    ("Workload was evicted as there was no replacement", "NodeFailures"),
    ("Workload eviction triggered due to multiple TAS", "NodeFailures"),
    ("Admitted variant was evicted", "VariantEvicted"),
    ("No variant is running", "ConcurrentAdmission"),
)


class PreemptionMessage(NamedTuple):
    """Each field is None where the release that wrote the message left it out."""

    preemptor_uid: str | None = None
    job_uid: str | None = None
    reason: str | None = None
    preemptor_path: str | None = None
    victim_path: str | None = None
    preemptor_priority: int | None = None
    victim_priority: int | None = None


class Victim(NamedTuple):
    workload: Ref
    cluster_queue: str | None
    preemptor_priority: int | None
    victim_priority: int | None


class SchedulerPreemption(NamedTuple):
    preemptor: Ref
    node: str
    # The victim was not yet bound, and is not deleted.
    in_memory: bool


def original(message: str) -> str:
    """The message without what a readmission or the Event aggregator put before it."""
    prefixes = _PREFIXES.match(message)
    return message[prefixes.end() :] if prefixes else message


def _known(value: str | None) -> str | None:
    return value if value and value != "UNKNOWN" else None


def _priorities(message: str) -> tuple[int | None, int | None]:
    found = _PRIORITIES.search(message)
    return (int(found[1]), int(found[2])) if found else (None, None)


@lru_cache(maxsize=1024)
def parse_preemption(message: str) -> PreemptionMessage | None:
    """None unless this is a victim's message. Migrations and slice replacements only look like one."""
    match = _PREEMPTION.match(original(message))
    if not match:
        return None
    why = match["why"] or match["scope"] or match["old_scope"] or ""
    paths = _PATHS.search(message)
    return PreemptionMessage(
        _known(match["uid"]),
        _known(match["job_uid"]),
        _PREEMPTION_REASONS.get(why.strip().lower()),
        _known(paths[1]) if paths else None,
        _known(paths[2]) if paths else None,
        *_priorities(message),
    )


def parse_victim(message: str) -> Victim | None:
    """The PreemptedWorkload Event, which the preemptor gets."""
    match = _VICTIM.match(original(message))
    if not match:
        return None
    return Victim(Ref("Workload", match[1], match[2], match[3]), match[4], *_priorities(message))


def parse_created_workload(message: str) -> Ref | None:
    match = _CREATED.match(original(message))
    return Ref("Workload", match[1], match[2]) if match else None


def parse_scheduler_preemption(message: str) -> SchedulerPreemption | None:
    match = _BY_SCHEDULER.match(original(message))
    if not match:
        return None
    gang = match["kind"] == "podgroup"
    parts = match.groupdict("")
    preemptor = Ref("PodGroup" if gang else "Pod", parts["namespace"], parts["name"], parts["uid"])
    node = "" if gang else parts["node"]
    return SchedulerPreemption(preemptor, node, in_memory="in kube-scheduler memory" in message)


def parse_failed_nodes(message: str) -> list[str]:
    """From an eviction for NodeFailures."""
    match = _FAILED_NODES.match(original(message))
    return re.findall(r"[^\s,]++", match[1]) if match else []


def parse_evicting_worker(message: str) -> str | None:
    """The worker cluster that a MultiKueue check blames for its Retry."""
    match = _EVICTED_ON_WORKER.match(message)
    return match[1] if match else None


def parse_managers_reason(message: str) -> str:
    """A worker's copy quotes the message with which the manager evicted the original."""
    return reason_from_message(message.partition("Evicted on manager: ")[2])


def scheduler_preemptor_kind(message: str) -> str:
    """From the victim's DisruptionTarget condition, or its Event."""
    if parsed := parse_scheduler_preemption(message):
        return parsed.preemptor.kind
    return "PodGroup" if message.endswith("a higher priority podgroup") else "Pod"


def reason_from_message(message: str) -> str:
    if parse_preemption(message):
        return PREEMPTED
    text = original(message)
    return next((reason for start, reason in _REASONS if text.startswith(start)), UNKNOWN_REASON)


def reason_family(reason: str) -> str:
    """The reason as `schedulingStats` counts it: every kind of deactivation is one."""
    return "Deactivated" if reason.startswith(("Deactivated", "InactiveWorkload")) else reason
