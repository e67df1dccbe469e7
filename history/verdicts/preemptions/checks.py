"""Chooses the checks that a preemption must pass, and puts their results together."""

from collections.abc import Iterable

from history.admission.results import FAIR_SHARING, IN_QUEUE, RECLAMATION, WHILE_BORROWING
from history.admission.setup.tree import QuotaNode
from history.contract.decisions.evictions import Check
from history.verdicts.circumstances import NOT_WATCHED, Setup, Watched
from history.verdicts.preemptions import borrowing, policies
from history.verdicts.preemptions.borrowing import Contest
from history.verdicts.preemptions.case import PreemptionCase
from history.verdicts.preemptions.holdings import Holdings
from history.verdicts.verdict import (
    CONSISTENT,
    FAILED,
    PASSED,
    RECORD,
    UNDETERMINED,
    VERDICTS,
    Judgement,
    doubted,
    unjudged,
    verdict_of,
)

SAME_TREE = "same-cohort-tree"

# All that a caller who may not see ClusterQueues is told.
RULES = {
    RECORD: "The record must show the time of the eviction, both queues and their settings then.",
    policies.WITHIN_QUEUE: "The queue's withinClusterQueue policy must allow it.",
    policies.RECLAIM: "The reclaimWithinCohort policy of the preemptor's queue must allow it.",
    policies.BORROW: "The borrowWithinCohort policy of the preemptor's queue must allow it.",
    SAME_TREE: "Both queues must be in one tree of cohorts.",
    borrowing.BORROWING: "The victim's queue must have been borrowing.",
    borrowing.WITHIN_QUOTA: "The preemptor must fit the quota that it reclaims.",
    borrowing.FAIR_SHARE: "The preemptor's side must have had the smaller share.",
}
# 0.7 has the one reason InCohort.
_ACROSS_QUEUES = (RECLAMATION, WHILE_BORROWING, FAIR_SHARING, "InCohort")
_OF_REQUEST = (borrowing.WITHIN_QUOTA, borrowing.FAIR_SHARE)
_OF_USAGE = (borrowing.BORROWING, *_OF_REQUEST)
_OF_POLICY = (policies.WITHIN_QUEUE, policies.RECLAIM, policies.BORROW)


def judge_preemption(
    case: PreemptionCase, setups: Iterable[Setup], watched: Watched, holdings: Holdings
) -> Judgement:
    """`setups` are all that Kueue may have seen, the one in force at the eviction first."""
    if why := _why_unjudged(case, watched):
        return unjudged(why)
    judgements = []
    for setup in setups:
        ours = setup.tree.queues.get(case.preemptor.queue or "")
        theirs = setup.tree.queues.get(case.victim.queue or "")
        if ours and theirs:
            judgements.append(_judge_under(case, setup, watched, holdings, ours, theirs))
            if judgements[-1].verdict == CONSISTENT:
                return judgements[-1]
    if not judgements:
        return unjudged("The ClusterQueue of the victim or of the preemptor is not on record for that time.")
    best = min(judgements, key=lambda each: VERDICTS.index(each.verdict))
    return best._replace(
        wants_bounds=any(each.wants_bounds for each in judgements),
        wants_states=any(each.wants_states for each in judgements),
    )


def _why_unjudged(case: PreemptionCase, watched: Watched) -> str | None:
    if not case.timed:
        return "The eviction was recovered from a later trace, so its moment is not known."
    if not watched.then:
        return NOT_WATCHED
    if not case.victim.queue or not case.preemptor.queue:
        return f"The {'preemptor' if case.victim.queue else 'victim'}'s ClusterQueue is not on record."
    same_queue = case.victim.queue == case.preemptor.queue
    if case.reason in (IN_QUEUE, *_ACROSS_QUEUES) and same_queue != (case.reason == IN_QUEUE):
        where = "one ClusterQueue" if same_queue else "different ClusterQueues"
        return f"Kueue gave the reason {case.reason}, but the record has the two in {where}."
    if case.reason and case.reason not in (IN_QUEUE, *_ACROSS_QUEUES):
        return "Kueue gave a reason whose rules this release does not know."
    return None


def _judge_under(
    case: PreemptionCase,
    setup: Setup,
    watched: Watched,
    holdings: Holdings,
    ours: QuotaNode,
    theirs: QuotaNode,
) -> Judgement:
    if setup.unseen & {(ours.kind, ours.name), (theirs.kind, theirs.name)}:
        return unjudged("A ClusterQueue was first seen later, and may have been edited in between.")
    if ours is theirs:
        checks = [policies.check_within_queue(case, ours, setup.settings)]
    else:
        checks = _across_queues(case, setup, watched, holdings, ours, theirs)
    not_passed = [each for each in checks if each.result != PASSED]
    wants_states = case.victim.states is None and (
        any(each.result == FAILED or each.name in _OF_POLICY for each in not_passed)
        # Only the preemptor's states show that its request could not have been smaller.
        or (case.bounds is not None and any(each.name in _OF_REQUEST for each in not_passed))
        or policies.needs_states(case.victim, setup.settings)
        or policies.needs_states(case.preemptor, setup.settings)
    )
    if not not_passed:
        return Judgement(CONSISTENT, checks, False, wants_states)
    wants_bounds = case.bounds is None and any(each.name in _OF_USAGE for each in not_passed)
    doubt = _doubt(case, watched)
    checks = [doubted(each, doubt) for each in checks]
    return Judgement(verdict_of(checks), checks, wants_bounds, wants_states)


def _across_queues(
    case: PreemptionCase,
    setup: Setup,
    watched: Watched,
    holdings: Holdings,
    ours: QuotaNode,
    theirs: QuotaNode,
) -> list[Check]:
    checks = [
        _check_same_tree(setup, watched, ours, theirs),
        policies.check_reclaim(case, ours, setup.settings),
    ]
    if case.reason == WHILE_BORROWING:
        checks.append(policies.check_borrow(case, ours))
    if ours.root is theirs.root:
        contest = Contest(case, setup, watched, holdings, ours, theirs)
        checks.append(contest.check_borrowing())
        if case.reason == RECLAMATION:
            checks.append(contest.check_within_quota())
        elif case.reason == FAIR_SHARING:
            checks.append(contest.check_fair_share())
    return checks


def _check_same_tree(setup: Setup, watched: Watched, ours: QuotaNode, theirs: QuotaNode) -> Check:
    evidence = f"The preemptor was in {ours.path}, and the victim in {theirs.path}."
    if ours.root is theirs.root:
        return Check(SAME_TREE, PASSED, evidence)
    alone = ours.parent is None or theirs.parent is None
    cohorts = [*ours.lineage[1:], *theirs.lineage[1:]]
    known = "Cohort" in watched.throughout and not any(
        each.in_cycle or (each.kind, each.name) in setup.unseen for each in cohorts
    )
    if alone or known:
        return Check(SAME_TREE, FAILED, evidence)
    return Check(SAME_TREE, UNDETERMINED, f"{evidence} A Cohort that is not on record may join them.")


def _doubt(case: PreemptionCase, watched: Watched) -> str | None:
    """Why a failed check would still be no proof."""
    # Only its LocalQueue may tell which queue the preemptor waited in.
    by_local_queue = not case.queues_stated and case.reason != IN_QUEUE
    if (doubt := watched.doubt(["LocalQueue"] if by_local_queue else [])) or case.confirmed:
        return doubt
    return "But only an Event or a log tells of this preemption, and the Workload does not bear it out."
