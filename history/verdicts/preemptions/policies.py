"""Puts a preemption to the model's rules of policy, with each priority that Kueue may have seen."""

from collections.abc import Callable, Iterator
from functools import partial
from math import floor, inf
from typing import NamedTuple

from history.admission.scheduling.preemption import TIMESTAMP_BUFFER, may_borrow_against, policy_allows
from history.admission.setup.settings import PRIORITY_BOOST, KueueSettings
from history.admission.setup.tree import QuotaNode
from history.admission.state.workloads import priority_of, queue_time_of
from history.contract.decisions.evictions import Check
from history.kubernetes.specs import NEVER_PREEMPT
from history.verdicts.preemptions.case import Party, PreemptionCase
from history.verdicts.verdict import FAILED, PASSED, UNDETERMINED

WITHIN_QUEUE = "within-cluster-queue"
RECLAIM = "reclaim-within-cohort"
BORROW = "borrow-within-cohort"

# The recorded settings may not be the running ones, so a Workload is read with its switches off and on.
_EITHER_WAY: tuple[Callable[[str], bool], ...] = (lambda _: False, lambda _: True)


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
        return settings.recorded.get(PRIORITY_BOOST) is True
    return party.priority not in (None, party.stated_priority)


def _priorities(party: Party) -> _Priorities:
    stated = party.stated_priority
    if not party.states:
        known = party.priority if stated is None else stated
        return _Priorities([] if known is None else [known])
    recorded = {priority_of(each, on) for each in party.states for on in _EITHER_WAY}
    if stated is not None and stated in recorded:
        return _Priorities([stated])
    return _Priorities(sorted(recorded), stated)


def _compare(name: str, rule: str, case: PreemptionCase, allows: Callable[[int, int], bool]) -> Check:
    """`allows` takes the victim's priority and the preemptor's."""
    victim, preemptor = _priorities(case.victim), _priorities(case.preemptor)
    if not (victim.recorded and preemptor.recorded):
        whose = "preemptor" if victim.recorded else "victim"
        return Check(name, UNDETERMINED, f"{rule} The {whose}'s priority is not on record.")
    evidence = f"{rule} The victim's priority was {victim}, and the preemptor's {preemptor}."
    lowest, highest = victim.recorded[0], preemptor.recorded[-1]
    if not allows(lowest, highest):
        # Kueue's word alone, or a last known priority, is not enough to accuse it.
        sure = case.victim.states and case.preemptor.states
        return Check(name, FAILED if sure else UNDETERMINED, evidence)
    by_event = allows(
        lowest if victim.disputed is None else victim.disputed,
        highest if preemptor.disputed is None else preemptor.disputed,
    )
    return Check(name, PASSED if by_event else UNDETERMINED, evidence)


def _by_policy(
    name: str, rule: str, policy: str, case: PreemptionCase, allows: Callable[[int, int], bool]
) -> Check:
    if policy == NEVER_PREEMPT:
        return Check(name, FAILED, f"{rule}, which allows no such preemption.")
    if policy == "Any" and name == RECLAIM:
        return Check(name, PASSED, f"{rule}, so priorities do not matter.")
    if policy == "LowerPriority":
        return _compare(name, f"{rule}.", case, allows)
    return Check(name, UNDETERMINED, f"{rule}, a policy that this release does not know.")


def _allows(policy: str, settings: KueueSettings, newer_by: float = 0.0) -> Callable[[int, int], bool]:
    return lambda victim, preemptor: policy_allows(policy, victim, preemptor, newer_by, settings)


def check_within_queue(case: PreemptionCase, queue: QuotaNode, settings: KueueSettings) -> Check:
    policy = queue.policy.within_cluster_queue
    rule = f"ClusterQueue {queue.name} had withinClusterQueue: {policy}"
    if policy != "LowerOrNewerEqualPriority":
        return _by_policy(WITHIN_QUEUE, rule, policy, case, _allows(policy, settings))
    if_older = _compare(WITHIN_QUEUE, f"{rule}.", case, _allows(policy, settings))
    if_newer = _compare(WITHIN_QUEUE, f"{rule}.", case, _allows(policy, settings, inf))
    if if_older.result == PASSED or if_newer.result != PASSED:
        return if_newer
    result, evidence = _newer(case, policy, settings)
    if result == FAILED and if_older.result != FAILED:
        result = UNDETERMINED
    return Check(WITHIN_QUEUE, result, f"{if_newer.evidence} {evidence}")


def _newer(case: PreemptionCase, policy: str, settings: KueueSettings) -> tuple[str, str]:
    """Among equals, the victim must have entered the queue after the preemptor."""
    victims, preemptors = list(_queue_times(case.victim)), list(_queue_times(case.preemptor))
    if not (victims and preemptors) or (case.preemptor.ever_evicted and case.preemptor.states is None):
        return UNDETERMINED, "Their places in the queue are not on record."
    if max(victims) <= min(preemptors):
        return FAILED, "The victim was not the newer of the two."
    lead = max(victims) - max(preemptors)
    if lead <= 0:
        return UNDETERMINED, "Which was newer depends on whether an eviction moved the preemptor back."
    evidence = f"The victim entered the queue {lead:.0f} s after the preemptor."
    if not policy_allows(policy, 0, 0, lead, settings):
        return UNDETERMINED, f"{evidence} Kueue's recorded settings ask for over {TIMESTAMP_BUFFER:.0f} s."
    return PASSED, evidence


def _queue_times(party: Party) -> Iterator[float]:
    """Each timestamp by which Kueue may have ordered it."""
    if party.created_at is not None:
        yield floor(party.created_at)
    yield from (queue_time_of(state, on) for state in party.states or () for on in _EITHER_WAY)


def check_reclaim(case: PreemptionCase, queue: QuotaNode, settings: KueueSettings) -> Check:
    policy = queue.policy.reclaim_within_cohort
    rule = f"ClusterQueue {queue.name} had reclaimWithinCohort: {policy}"
    return _by_policy(RECLAIM, rule, policy, case, _allows(policy, settings))


def check_borrow(case: PreemptionCase, queue: QuotaNode) -> Check:
    policy, threshold = queue.policy.borrow_within_cohort, queue.policy.max_priority_threshold
    rule = f"ClusterQueue {queue.name} had borrowWithinCohort: {policy}"
    if policy == "LowerPriority" and threshold is not None:
        rule += f", up to priority {threshold}"
    return _by_policy(BORROW, rule, policy, case, partial(may_borrow_against, queue.policy))
