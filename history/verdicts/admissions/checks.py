"""The checks of a reservation's quota and flavors, and the verdict that they give with that of its turn."""

from collections.abc import Iterator
from math import inf

from history.admission.scheduling.demands import unsuitable
from history.admission.setup.tree import QuotaNode
from history.admission.state.balance import Balance
from history.admission.state.snapshot import Snapshot
from history.admission.state.workloads import WorkloadInfo
from history.contract.decisions.evictions import Check
from history.kubernetes.objects import Admission
from history.kubernetes.specs import Slot, to_units
from history.verdicts.admissions.case import AdmissionCase
from history.verdicts.admissions.turn import IN_TURN, Turn
from history.verdicts.circumstances import NOT_WATCHED
from history.verdicts.verdict import (
    FAILED,
    PASSED,
    RECORD,
    UNDETERMINED,
    Judgement,
    amount_text,
    doubted,
    unjudged,
    verdict_of,
)

WITHIN_QUOTA, ALLOWED_FLAVOR = "within-quota", "allowed-flavor"

# All that a caller who may not see ClusterQueues is told.
RULES = {
    RECORD: "The record must show the Workload, its queue and what others held just before.",
    WITHIN_QUOTA: "It must fit the quota that its queue has or may borrow.",
    IN_TURN: "Nobody ahead of it in line may have been passed over.",
    ALLOWED_FLAVOR: "Its queue must offer the flavor, and its Pods must suit it.",
}
_UNSUITABLE = {
    "taint": "does not tolerate the taint {} of",
    "affinity": "selects other values of {} than those of",
    "no-topology": "asks for a topology, and there is none in",
    "only-topology": "asks for no topology, but needs one for",
    "level": "asks for the level {}, which is not in",
}


def judge_admission(case: AdmissionCase) -> Judgement:
    if not case.watched.then or not case.before:
        return unjudged(NOT_WATCHED)
    last, admission, info = case.before[-1], case.workload.status.admission, case.info
    if not (admission and info and info.reservation):
        return unjudged("The record does not show what it was given.")
    if not (queue := last.queue_of(info)):
        return unjudged("Its ClusterQueue is not on record for that time.")
    if any((queue.kind, queue.name) in each.unseen for each in case.setups):
        return unjudged("Its ClusterQueue was first seen later, and may have been edited in between.")
    checks = [
        doubted(_check_quota(case, info, queue), case.watched.doubt()),
        doubted(Turn(case, queue).check(), case.watched.doubt(["LocalQueue"])),
        _check_flavors(case, info, admission),
    ]
    return Judgement(verdict_of(checks), checks)


def _check_quota(case: AdmissionCase, info: WorkloadInfo, queue: QuotaNode) -> Check:
    """Kueue charges its own admissions at once, so its cache can only overstate what others hold."""
    last, usage = case.before[-1], info.reservation.usage if info.reservation else {}
    # What fits beside all that is held needs no look at who was leaving.
    if any(each.tree is last.tree for each in case.setups) and last.balance.fits(queue, usage):
        return _fitted(case, queue)
    others, replaced, overtaken = last.balance.copy(), last.replaced_by(info), case.overtaken()
    for node in queue.root.queues:
        for each in last.holders[node.name].values():
            # Within a cycle, Kueue counts on victims being gone.
            held = each.reservation
            if held and (held.evicted or each is replaced or each.uid == info.uid or each.uid in overtaken):
                others.charge(node, held.usage, -1)
    # A slice needs room only for what it adds.
    kept = replaced.reservation.usage if replaced and replaced.reservation else {}
    usage = {slot: units for slot, units in usage.items() if units > kept.get(slot, 0)}
    for setup in case.setups:
        if (same := setup.tree.queues.get(queue.name)) and others.copy(setup.tree).fits(same, usage):
            return _fitted(case, queue)
    short = [slot for slot, units in usage.items() if units > others.available_units(queue, slot)]
    if not short:
        return Check(WITHIN_QUOTA, UNDETERMINED, f"ClusterQueue {queue.name} was being edited then.")
    evidence = " ".join(
        f"It took {amount_text(slot, usage[slot])} {slot[1]} of flavor {slot[0]}, of which ClusterQueue "
        f"{queue.name} had {amount_text(slot, others.available_units(queue, slot))} available."
        for slot in short
    )
    known = "Cohort" in case.watched.throughout and not any(each.unseen for each in case.setups)
    if known or any(_is_above_its_own_limit(others, queue, slot, usage[slot]) for slot in short):
        return Check(WITHIN_QUOTA, FAILED, evidence)
    return Check(
        WITHIN_QUOTA, UNDETERMINED, f"{evidence} But its cohort may have had quota that is not on record."
    )


def _fitted(case: AdmissionCase, queue: QuotaNode) -> Check:
    if case.watched.all_namespaces:
        evidence = f"It fitted the quota that ClusterQueue {queue.name} had or could borrow."
        return Check(WITHIN_QUOTA, PASSED, evidence)
    evidence = "It fitted beside the Workloads on record, but some namespaces were not recorded."
    return Check(WITHIN_QUOTA, UNDETERMINED, evidence)


def _is_above_its_own_limit(others: Balance, queue: QuotaNode, slot: Slot, units: int) -> bool:
    """Then no cohort's quota could have made room for it."""
    quota = queue.quota(slot)
    limit = quota.borrowing_limit if queue.parent else 0.0
    most = inf if limit is None else to_units(slot[1], quota.nominal) + to_units(slot[1], limit)
    return others.used_units(queue, slot) + units > most


def _check_flavors(case: AdmissionCase, info: WorkloadInfo, admission: Admission) -> Check:
    last = case.before[-1]
    names = sorted({name for each in admission.pod_set_assignments for name in each.flavors.values()})
    configurations = {id(each.configuration): each for each in (last, *case.before, *case.after)}
    faults = [next(_flavor_faults(each, info, admission), None) for each in configurations.values()]
    if faults[0] and all(faults):
        evidence, kind = faults[0]
        return doubted(Check(ALLOWED_FLAVOR, FAILED, evidence), case.watched.doubt([kind]))
    if missing := [name for name in names if name not in last.configuration.flavors]:
        return Check(ALLOWED_FLAVOR, UNDETERMINED, f"ResourceFlavor {missing[0]} is not on record.")
    evidence = (
        f"Its queue offered {', '.join(names)}, and its Pods suit that." if names else "It needs no flavor."
    )
    return Check(ALLOWED_FLAVOR, PASSED, evidence)


def _flavor_faults(snapshot: Snapshot, info: WorkloadInfo, admission: Admission) -> Iterator[tuple[str, str]]:
    """Each with the kind of object that it rests on."""
    pod_sets = {each.name: each for each in info.pod_sets}
    if not (queue := snapshot.queue_of(info)):
        yield f"ClusterQueue {admission.cluster_queue} did not exist.", "ClusterQueue"
        return
    for assignment in admission.pod_set_assignments:
        for resource, flavor in assignment.flavors.items():
            group, pod_set = queue.groups.get(resource), pod_sets.get(assignment.name)
            if not group or flavor not in group.flavors:
                yield (
                    f"ClusterQueue {queue.name} did not offer {resource} in flavor {flavor}.",
                    "ClusterQueue",
                )
            elif pod_set and (fault := unsuitable(snapshot.configuration, queue, pod_set, flavor, group)):
                why = _UNSUITABLE[fault.reason].format(fault.detail)
                yield f"Pod set {pod_set.name} {why} flavor {flavor}.", "ResourceFlavor"
