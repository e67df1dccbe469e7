"""The verdict on a preemption. A false accusation is worse than no verdict, so every doubt favours Kueue."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from history.admission.results import FAIR_SHARING, IN_QUEUE, RECLAMATION, WHILE_BORROWING
from history.admission.setup.tree import QuotaNode
from history.contract.decisions.evictions import Check
from history.verdicts import borrowing, policies
from history.verdicts.borrowing import Contest
from history.verdicts.case import (
    FAILED,
    PASSED,
    UNDETERMINED,
    Case,
    Finding,
    Setup,
    Watched,
)
from history.verdicts.holdings import Holdings

CONSISTENT, VIOLATION = "consistent", "violation"
VERDICTS = (CONSISTENT, UNDETERMINED, VIOLATION)

RECORD, SAME_TREE = "record", "same-cohort-tree"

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
_OF_USAGE = (borrowing.BORROWING, borrowing.WITHIN_QUOTA, borrowing.FAIR_SHARE)
_OF_POLICY = (policies.WITHIN_QUEUE, policies.RECLAIM, policies.BORROW)


class Judgement(NamedTuple):
    verdict: str
    findings: list[Finding]
    # Costly evidence that the case lacks. If there is any, fetch it and judge again.
    wants_bounds: bool = False
    wants_states: bool = False

    def checks(
        self, *, in_full: bool, rules: Mapping[str, str] = RULES, of_flavors: Collection[str] = ()
    ) -> list[Check]:
        """`of_flavors` are checks that would quote flavors which the caller may not see."""

        def evidence(finding: Finding) -> str:
            if in_full and finding.name not in of_flavors:
                return finding.evidence
            kind = "ResourceFlavors" if in_full else "ClusterQueues"
            return f"{rules[finding.name]} The evidence needs the right to list {kind}."

        return [Check(each.name, each.result, evidence(each)) for each in self.findings]


def judge(case: Case, setups: Iterable[Setup], watched: Watched, holdings: Holdings) -> Judgement:
    """`setups` are all that Kueue may have seen, the one in force at the eviction first."""
    if obstacle := _obstacle(case, watched):
        return unjudged(obstacle)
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


def unjudged(why: str) -> Judgement:
    return Judgement(UNDETERMINED, [Finding(RECORD, UNDETERMINED, why)])


def _obstacle(case: Case, watched: Watched) -> str | None:
    if not case.timed:
        return "The eviction was recovered from a later trace, so its moment is not known."
    if not watched.then:
        return "Workloads and ClusterQueues were not being watched then, so their state is not known."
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
    case: Case, setup: Setup, watched: Watched, holdings: Holdings, ours: QuotaNode, theirs: QuotaNode
) -> Judgement:
    if setup.unseen & {(ours.kind, ours.name), (theirs.kind, theirs.name)}:
        return unjudged("A ClusterQueue was first seen later, and may have been edited in between.")
    if ours is theirs:
        findings = [policies.check_within_queue(case, ours, setup.settings)]
    else:
        findings = _across_queues(case, setup, watched, holdings, ours, theirs)
    open_ = [each for each in findings if each.result != PASSED]
    wants_states = (
        case.victim.states is None
        and (
            any(each.result == FAILED or each.name in _OF_POLICY for each in open_)
            # Only the preemptor's states show that its request could not have been smaller.
            or (case.bounds is not None and any(each.name in _OF_USAGE[1:] for each in open_))
            or policies.needs_states(case.victim, setup.settings)
            or policies.needs_states(case.preemptor, setup.settings)
        )
    )
    if not open_:
        return Judgement(CONSISTENT, findings, False, wants_states)
    wants_bounds = case.bounds is None and any(each.name in _OF_USAGE for each in open_)
    if any(each.result == FAILED for each in open_):
        doubt = _doubt(case, watched)
        if doubt is None:
            return Judgement(VIOLATION, findings, wants_bounds, wants_states)
        findings = [
            Finding(each.name, UNDETERMINED, f"{each.evidence} {doubt}") if each.result == FAILED else each
            for each in findings
        ]
    return Judgement(UNDETERMINED, findings, wants_bounds, wants_states)


def _across_queues(
    case: Case, setup: Setup, watched: Watched, holdings: Holdings, ours: QuotaNode, theirs: QuotaNode
) -> list[Finding]:
    findings = [
        _check_same_tree(setup, watched, ours, theirs),
        policies.check_reclaim(case, ours, setup.settings),
    ]
    if case.reason == WHILE_BORROWING:
        findings.append(policies.check_borrow(case, ours))
    if ours.root is theirs.root:
        contest = Contest(case, setup, watched, holdings, ours, theirs)
        findings.append(contest.check_borrowing())
        if case.reason == RECLAMATION:
            findings.append(contest.check_within_quota())
        elif case.reason == FAIR_SHARING:
            findings.append(contest.check_fair_share())
    return findings


def _check_same_tree(setup: Setup, watched: Watched, ours: QuotaNode, theirs: QuotaNode) -> Finding:
    evidence = f"The preemptor was in {ours.path}, and the victim in {theirs.path}."
    if ours.root is theirs.root:
        return Finding(SAME_TREE, PASSED, evidence)
    alone = ours.parent is None or theirs.parent is None
    cohorts = [*ours.lineage[1:], *theirs.lineage[1:]]
    known = "Cohort" in watched.throughout and not any(
        each.in_cycle or (each.kind, each.name) in setup.unseen for each in cohorts
    )
    if alone or known:
        return Finding(SAME_TREE, FAILED, evidence)
    return Finding(SAME_TREE, UNDETERMINED, f"{evidence} A Cohort that is not on record may join them.")


def _doubt(case: Case, watched: Watched) -> str | None:
    """Why a failed check is still no proof."""
    kinds = ["Workload", "ClusterQueue"]
    if not case.queues_stated and case.reason != IN_QUEUE:
        # Then only its LocalQueue tells which queue the preemptor waited in.
        kinds.append("LocalQueue")
    if missed := [kind for kind in kinds if kind not in watched.throughout]:
        return f"But a change to a {' or '.join(missed)} just before or after may have been missed."
    if case.confirmed:
        return None
    return "But only an Event or a log tells of this preemption, and the Workload does not bear it out."
