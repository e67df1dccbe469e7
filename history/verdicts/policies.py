"""Checks a preemption against the policy of the preemptor's ClusterQueue."""

from collections.abc import Callable, Iterator
from math import floor
from typing import NamedTuple

from history.admission.settings import KueueSettings
from history.admission.tree import QuotaNode
from history.kubernetes.objects import KUEUE, Workload, by_type
from history.kubernetes.specs import NEVER_PREEMPT
from history.verdicts.case import FAILED, PASSED, UNDETERMINED, WHILE_BORROWING, Case, Finding, Party

WITHIN_QUEUE = "within-cluster-queue"
RECLAIM = "reclaim-within-cohort"
BORROW = "borrow-within-cohort"
BOOST = KUEUE + "priority-boost"

_TIMESTAMP_BUFFER = 300


class _Priorities(NamedTuple):
    """A Workload's effective priority as Kueue may have seen it."""

    # By its spec and its boost. Before the states are read, the one figure that is at hand.
    recorded: list[int]
    # Kueue's own figure, where the Workload does not bear it out. Anyone can write an Event.
    disputed: int | None = None

    def __str__(self) -> str:
        text = " or ".join(map(str, self.recorded))
        return text if self.disputed is None else f"{text} (Kueue's Event says {self.disputed})"


def needs_states(party: Party, settings: KueueSettings) -> bool:
    """Whether the one figure at hand may not be the priority that counted."""
    if party.stated_priority is None:
        return settings.recorded.get("PriorityBoost") is True
    return party.priority not in (None, party.stated_priority)


def _boost(workload: Workload) -> int:
    try:
        return int(workload.metadata.annotations.get(BOOST, "0"))
    except ValueError:
        return 0


def _priorities(party: Party) -> _Priorities:
    stated = party.stated_priority
    if not party.states:
        known = party.priority if stated is None else stated
        return _Priorities([] if known is None else [known])
    # The recorded settings may not be the running ones, so a boost may or may not have counted.
    recorded = {(each.spec.priority or 0) + boost for each in party.states for boost in (0, _boost(each))}
    if stated is not None and stated in recorded:
        return _Priorities([stated])
    return _Priorities(sorted(recorded), stated)


def _compare(name: str, rule: str, case: Case, allows: Callable[[int, int], bool]) -> Finding:
    """`allows` takes the victim's priority and the preemptor's."""
    victim, preemptor = _priorities(case.victim), _priorities(case.preemptor)
    if not (victim.recorded and preemptor.recorded):
        whose = "preemptor" if victim.recorded else "victim"
        return Finding(name, UNDETERMINED, f"{rule} The {whose}'s priority is not on record.")
    evidence = f"{rule} The victim's priority was {victim}, and the preemptor's {preemptor}."
    lowest, highest = victim.recorded[0], preemptor.recorded[-1]
    if not allows(lowest, highest):
        # Kueue's word alone, or a last known priority, is not enough to accuse it.
        sure = case.victim.states and case.preemptor.states
        return Finding(name, FAILED if sure else UNDETERMINED, evidence)
    by_event = allows(
        lowest if victim.disputed is None else victim.disputed,
        highest if preemptor.disputed is None else preemptor.disputed,
    )
    return Finding(name, PASSED if by_event else UNDETERMINED, evidence)


def _by_policy(name: str, field: str, policy: str, case: Case, queue: QuotaNode) -> Finding:
    rule = f"ClusterQueue {queue.name} had {field}: {policy}"
    if policy == NEVER_PREEMPT:
        return Finding(name, FAILED, f"{rule}, which allows no such preemption.")
    if policy == "Any" and name == RECLAIM:
        return Finding(name, PASSED, f"{rule}, so priorities do not matter.")
    if policy == "LowerPriority":
        return _compare(name, f"{rule}.", case, lambda victim, preemptor: victim < preemptor)
    return Finding(name, UNDETERMINED, f"{rule}, a policy that this release does not know.")


def check_within_queue(case: Case, queue: QuotaNode, settings: KueueSettings) -> Finding:
    policy = queue.policy.within_cluster_queue
    if policy != "LowerOrNewerEqualPriority":
        return _by_policy(WITHIN_QUEUE, "withinClusterQueue", policy, case, queue)
    rule = f"ClusterQueue {queue.name} had withinClusterQueue: {policy}."
    lower = _compare(WITHIN_QUEUE, rule, case, lambda victim, preemptor: victim < preemptor)
    equal = _compare(WITHIN_QUEUE, rule, case, lambda victim, preemptor: victim <= preemptor)
    if lower.result == PASSED or equal.result != PASSED:
        return equal
    result, evidence = _newer(case, settings)
    if result == FAILED and lower.result != FAILED:
        result = UNDETERMINED
    return Finding(WITHIN_QUEUE, result, f"{equal.evidence} {evidence}")


def _newer(case: Case, settings: KueueSettings) -> tuple[str, str]:
    """Among equals, the victim must have entered the queue strictly after the preemptor."""
    victims, preemptors = list(_queue_times(case.victim)), list(_queue_times(case.preemptor))
    if not (victims and preemptors) or (case.preemptor.ever_evicted and case.preemptor.states is None):
        return UNDETERMINED, "Their places in the queue are not on record."
    if max(victims) <= min(preemptors):
        return FAILED, "The victim was not the newer of the two."
    lead = max(victims) - max(preemptors)
    if lead <= 0:
        return UNDETERMINED, "Which was newer depends on whether an eviction moved the preemptor back."
    evidence = f"The victim entered the queue {lead:.0f} s after the preemptor."
    if lead <= _TIMESTAMP_BUFFER and settings.recorded.get("SchedulerTimestampPreemptionBuffer"):
        return UNDETERMINED, f"{evidence} Kueue's recorded settings ask for over {_TIMESTAMP_BUFFER} s."
    return PASSED, evidence


def _queue_times(party: Party) -> Iterator[float]:
    """Each timestamp by which Kueue may have ordered it, depending on its settings."""
    if party.created_at is not None:
        yield floor(party.created_at)
    for state in party.states or ():
        conditions = by_type(state.status.conditions)
        for type_, reasons, offset in (
            ("Evicted", ("PodsReadyTimeout", "AdmissionCheck"), 0),
            ("Preempted", (WHILE_BORROWING,), 0.001),
        ):
            each = conditions.get(type_)
            if each and each.holds and each.reason in reasons and each.last_transition_time:
                yield each.last_transition_time.timestamp() + offset


def check_reclaim(case: Case, queue: QuotaNode) -> Finding:
    return _by_policy(RECLAIM, "reclaimWithinCohort", queue.policy.reclaim_within_cohort, case, queue)


def check_borrow(case: Case, queue: QuotaNode) -> Finding:
    policy, threshold = queue.policy.borrow_within_cohort, queue.policy.max_priority_threshold
    if policy != "LowerPriority" or threshold is None:
        return _by_policy(BORROW, "borrowWithinCohort", policy, case, queue)
    rule = f"ClusterQueue {queue.name} had borrowWithinCohort: {policy}, up to priority {threshold}."
    return _compare(BORROW, rule, case, lambda victim, preemptor: victim < preemptor and victim <= threshold)
