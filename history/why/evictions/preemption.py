"""A preemption: by whom, on what grounds, and whether a priority would have been any protection."""

from history.admission.results import IN_QUEUE, RECLAMATION, WHILE_BORROWING
from history.admission.scheduling.preemption import may_borrow_against, policy_allows
from history.admission.setup.settings import read_settings
from history.contract.decisions.evictions import Eviction
from history.contract.decisions.why import Interruption
from history.contract.wire import Reference
from history.kubernetes.specs import Policy, policy_of
from history.why.evictions.aftermath import add_aftermath, others_displaced, work_lost
from history.why.parts.diagnoses import Diagnosis, When
from history.why.parts.phrases import IT
from history.why.parts.records import Inquiry

_STAY_WITHIN = (
    "Only borrowed quota is taken back, so a queue that stays within its nominal quota is safe from this."
)


def ask_who(preemptor: Reference | None) -> str:
    return "Ask an administrator who preempted it." if preemptor and preemptor.resolution == "hidden" else ""


def priorities(eviction: Eviction) -> str:
    """As in " (10 against 1)", if both are known."""
    high, low = eviction.preemptor and eviction.preemptor.priority, eviction.victim.priority
    return f" ({high} against {low})" if high is not None and low is not None else ""


def explain_preemption(
    inquiry: Inquiry, eviction: Eviction, when: When, interruption: Interruption, where: str
) -> Diagnosis:
    preemptor, reason = eviction.preemptor, eviction.preemption_reason or ""
    theirs = preemptor.cluster_queue if preemptor else None
    queue = inquiry.revision("ClusterQueue", theirs or "", eviction.at)
    policy = policy_of(queue.spec) if queue else None
    illegal = ", though by the record Kueue's rules did not allow that" * (eviction.verdict == "violation")
    aftermath = add_aftermath(inquiry, eviction, interruption)
    return when.diagnose(
        "preempted",
        [IT, f" was preempted{where} by ", preemptor or "another workload", _grounds(eviction), illegal],
        _protection(eviction, policy),
        _STAY_WITHIN * reason.startswith("InCohort"),
        "Checkpoint often, so that a preemption costs little.",
        ask_who(preemptor),
        details=[work_lost(interruption), others_displaced(interruption)],
        evidence=[
            _party("Preemptor", preemptor, eviction.preemptor_path),
            _party("Victim", eviction.victim, eviction.victim_path),
            *(f"Audit, {each.result}: {inquiry.records.shown(each.evidence)}" for each in eviction.checks),
            "No Pod had started running." * (interruption.run_seconds == 0),
            *aftermath,
        ],
        # The message holds the preemptor's UID.
        message=None if ask_who(preemptor) else eviction.message or None,
        interruption=interruption,
    )


def _grounds(eviction: Eviction) -> str:
    preemptor, victim = eviction.preemptor, eviction.victim
    theirs = (
        f"ClusterQueue {preemptor.cluster_queue}"
        if preemptor and preemptor.cluster_queue
        else "another queue"
    )
    ours = f"ClusterQueue {victim.cluster_queue}" if victim.cluster_queue else "its queue"
    high, low = preemptor.priority if preemptor else None, victim.priority
    ranks = priorities(eviction)
    match eviction.preemption_reason:
        case "InClusterQueue" if high is not None and low is not None and high <= low:
            return f", also in {ours}, though not of a higher priority{ranks}"
        case "InClusterQueue":
            return f", which had a higher priority{ranks} in {ours}" if ranks else f", within {ours}"
        case "InCohortReclamation":
            side = _side(eviction)
            if side and preemptor and side == preemptor.cluster_queue:
                return f": {theirs} took back quota that {ours} had borrowed"
            # The quota may be a cohort's, which the preemptor's queue only borrows in its turn.
            for_whom = f", for use in Cohort {side}" if side else ""
            return f": Kueue took back quota that {ours} had borrowed{for_whom}"
        case "InCohortReclaimWhileBorrowing":
            return f": {ours} was borrowing, and {theirs} may preempt lower priorities{ranks} to borrow too"
        case "InCohortFairSharing":
            return f": fair sharing moved borrowed quota from {ours} to {theirs}"
        case "InCohort":
            return f", from {theirs} in its cohort"
    return ""


def _side(eviction: Eviction) -> str:
    """Where the preemptor's path through the cohort tree parts from the victim's."""
    paths = (eviction.preemptor_path or "").split("/"), (eviction.victim_path or "").split("/")
    return next((theirs for theirs, ours in zip(*paths, strict=False) if theirs != ours), "")


def _protection(eviction: Eviction, policy: Policy | None) -> str:
    """Asks the model whether the policy would have spared a victim of just above the preemptor's priority."""
    preemptor, reason = eviction.preemptor, eviction.preemption_reason
    if not preemptor or preemptor.priority is None or policy is None or eviction.verdict == "violation":
        return ""
    high = preemptor.priority
    field = policy.within_cluster_queue if reason == IN_QUEUE else policy.reclaim_within_cohort
    if reason == WHILE_BORROWING:
        exposed = may_borrow_against(policy, high + 1, high)
    else:
        exposed = policy_allows(field, high + 1, high, 0.0, read_settings([]))
    if not exposed:
        return f"With a priority above {high}, it would have been safe from {preemptor.label}."
    what = "a reclaim" if reason == RECLAMATION else "this"
    return (
        f"No priority protects it from {what}: ClusterQueue {preemptor.cluster_queue} has "
        f"reclaimWithinCohort: {field}."
    )


def _party(role: str, who: Reference | None, path: str | None) -> str:
    if who is None:
        return ""
    queue = f"queue {path or who.cluster_queue}" if path or who.cluster_queue else ""
    priority = "" if who.priority is None else f"priority {who.priority}"
    return f"{role}: {', '.join(filter(None, (who.label, queue, priority)))}."
