"""The verdict on a reservation of quota. As for preemptions, every doubt favours Kueue."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import groupby, pairwise
from typing import NamedTuple

from history.admission.assessment import either, unrecorded_for
from history.admission.flavors import Mode, nominate, resumptions, unsuitable
from history.admission.results import StoppedQueue
from history.admission.snapshot import Snapshot, group_of, shares_by_usage
from history.admission.tree import QuotaNode
from history.admission.workloads import WorkloadInfo, info_of
from history.kubernetes.objects import Admission, Workload
from history.verdicts.borrowing import amount_text
from history.verdicts.case import FAILED, LEAD, PASSED, UNDETERMINED, Finding, Setup, Watched
from history.verdicts.verdict import CONSISTENT, RECORD, VIOLATION, Judgement, unjudged

WITHIN_QUOTA, IN_TURN, ALLOWED_FLAVOR = "within-quota", "in-turn", "allowed-flavor"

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
# After a wake-up Kueue needs a moment, and then at most this long for each Workload in a line.
_SETTLING, _CYCLE = 3.0, 0.1


class Reserved(NamedTuple):
    """What is known of one reservation."""

    at: datetime
    workload: Workload
    # Oldest first: the states before the write, and some after it. Only the last before it is needed.
    before: Sequence[Snapshot]
    after: Sequence[Snapshot]
    # Workloads whose reservations were written just after, and so may have been decided before.
    following: frozenset[str]
    # Workloads with a change that was seen just after, but was made before.
    overtaken: frozenset[str]
    setups: Sequence[Setup]
    watched: Watched


def judge_admission(case: Reserved) -> Judgement:
    if not case.watched.then or not case.before:
        return unjudged(
            "Workloads and ClusterQueues were not being watched then, so their state is not known."
        )
    last, admission = case.before[-1], case.workload.status.admission
    info = info_of(case.workload, last.configuration, case.at)
    if not (admission and info.reservation):
        return unjudged("The record does not show what it was given.")
    if not (queue := last.queue_of(info)):
        return unjudged("Its ClusterQueue is not on record for that time.")
    if any((queue.kind, queue.name) in each.unseen for each in case.setups):
        return unjudged("Its ClusterQueue was first seen later, and may have been edited in between.")
    findings = [
        _unless_missed(case, _check_quota(case, info, queue)),
        _unless_missed(case, _Turn(case, queue).check(), "LocalQueue"),
        _unless_missed(case, *_check_flavors(case, info, admission)),
    ]
    results = {each.result for each in findings}
    verdict = VIOLATION if FAILED in results else UNDETERMINED if UNDETERMINED in results else CONSISTENT
    return Judgement(verdict, findings)


def _unless_missed(case: Reserved, finding: Finding, *kinds: str) -> Finding:
    missed = [kind for kind in ("Workload", "ClusterQueue", *kinds) if kind not in case.watched.throughout]
    if finding.result != FAILED or not missed:
        return finding
    doubt = f"But a change to a {' or '.join(missed)} just before or after may have been missed."
    return Finding(finding.name, UNDETERMINED, f"{finding.evidence} {doubt}")


def _check_quota(case: Reserved, info: WorkloadInfo, queue: QuotaNode) -> Finding:
    """Kueue charges its own admissions at once, so its cache can only overstate what others hold."""
    last, usage = case.before[-1], info.reservation.usage if info.reservation else {}
    others, replaced = last.balance.copy(), last.replaced_by(info)
    for node in queue.root.queues:
        for each in last.holders[node.name].values():
            # Within a cycle, Kueue counts on victims being gone.
            held = each.reservation
            if held and (
                held.evicted or each is replaced or each.uid == info.uid or each.uid in case.overtaken
            ):
                others.charge(node, held.usage, -1)
    # A slice needs room only for what it adds.
    kept = replaced.reservation.usage if replaced and replaced.reservation else {}
    usage = {slot: units for slot, units in usage.items() if units > kept.get(slot, 0)}
    for setup in case.setups:
        if (same := setup.tree.queues.get(queue.name)) and others.copy(setup.tree).fits(same, usage):
            if case.watched.all_namespaces:
                evidence = f"It fitted the quota that ClusterQueue {queue.name} had or could borrow."
                return Finding(WITHIN_QUOTA, PASSED, evidence)
            evidence = "It fitted beside the Workloads on record, but some namespaces were not recorded."
            return Finding(WITHIN_QUOTA, UNDETERMINED, evidence)
    short = [slot for slot, units in usage.items() if units > others.available_units(queue, slot)]
    if not short:
        return Finding(WITHIN_QUOTA, UNDETERMINED, f"ClusterQueue {queue.name} was being edited then.")
    evidence = " ".join(
        f"It took {amount_text(slot, usage[slot])} {slot[1]} of flavor {slot[0]}, of which ClusterQueue "
        f"{queue.name} had {amount_text(slot, others.available_units(queue, slot))} available."
        for slot in short
    )
    known = "Cohort" in case.watched.throughout and not any(each.unseen for each in case.setups)
    if known or any(others.binding_limit(queue, slot).node is queue for slot in short):
        return Finding(WITHIN_QUOTA, FAILED, evidence)
    return Finding(
        WITHIN_QUOTA, UNDETERMINED, f"{evidence} But its cohort may have had quota that is not on record."
    )


def _check_flavors(case: Reserved, info: WorkloadInfo, admission: Admission) -> tuple[Finding, str]:
    """With the kind that a failure rests on."""
    last = case.before[-1]
    names = sorted({name for each in admission.pod_set_assignments for name in each.flavors.values()})
    configurations = {id(each.configuration): each for each in (last, *case.before, *case.after)}
    faults = [next(_flavor_faults(each, info, admission), None) for each in configurations.values()]
    if faults[0] and all(faults):
        return Finding(ALLOWED_FLAVOR, FAILED, faults[0][0]), faults[0][1]
    if missing := [name for name in names if name not in last.configuration.flavors]:
        return Finding(ALLOWED_FLAVOR, UNDETERMINED, f"ResourceFlavor {missing[0]} is not on record."), ""
    evidence = (
        f"Its queue offered {', '.join(names)}, and its Pods suit that." if names else "It needs no flavor."
    )
    return Finding(ALLOWED_FLAVOR, PASSED, evidence), ""


def _flavor_faults(snapshot: Snapshot, info: WorkloadInfo, admission: Admission) -> Iterator[tuple[str, str]]:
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


_Test = Callable[[Snapshot, WorkloadInfo, QuotaNode], bool]


def _can_start(snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode) -> bool:
    return nominate(snapshot, info, queue).can_go


def _surely_fits(snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode, *, resumes: bool) -> bool:
    """Only free quota wakes it for certain. With `resumes`, its search may have begun at a later flavor."""
    tries = [nominate(snapshot, info, queue), *(resumptions(snapshot, info, queue) if resumes else ())]
    return all(each.mode == Mode.FIT and not each.placement for each in tries)


class _Turn:
    def __init__(self, case: Reserved, queue: QuotaNode) -> None:
        self.case, self.queue, self.uid = case, queue.name, case.workload.metadata.uid
        self.strategy = queue.queueing_strategy
        # The last first.
        self.waiting = [each for each in reversed(case.before) if self._pending(each, self.uid)]

    def _pending(self, snapshot: Snapshot, uid: str) -> WorkloadInfo | None:
        info = snapshot.workloads.get(uid)
        queue = snapshot.queue_of(info) if info and not info.reservation else None
        return info if queue and queue.name == self.queue else None

    def check(self) -> Finding:
        if not self.waiting:
            return Finding(IN_TURN, UNDETERMINED, "It was not seen waiting in that ClusterQueue.")
        last, stops = self.waiting[0], map(self._stop, (*self.waiting, *self.case.after))
        if (stop := next(stops)) and all(stops):
            return Finding(IN_TURN, FAILED, f"{stop.kind} {stop.name} had stopPolicy: {stop.policy}.")
        suspects = list(self._passed_over(last))
        own, rule = last.workloads[self.uid].priority, f"ClusterQueue {self.queue} was {self.strategy}"
        if wronged := next(filter(self._surely_passed_over, suspects), None):
            ahead = f"A Workload of priority {wronged.priority} was ahead of this one, of priority {own}"
            return Finding(
                IN_TURN, FAILED, f"{rule}. {ahead}{'' if self.strategy == 'StrictFIFO' else ', and fitted'}."
            )
        # Under BestEffortFIFO, one that could not start a moment ago may still be set aside.
        lately = self.case.before[self._in_force(self.case.at.timestamp() - _SETTLING) :]
        states = self.waiting if self.strategy == "StrictFIFO" else lately[::-1]
        if any(all(self._has_claim(each, info.uid) for each in states) for info in suspects):
            evidence = (
                f"{rule}, and another Workload seems to have been ahead. Kueue may not have had it in line."
            )
            return Finding(IN_TURN, UNDETERMINED, evidence)
        if not self.case.watched.all_namespaces:
            return Finding(
                IN_TURN, UNDETERMINED, "A Workload of a namespace that was not recorded may have been ahead."
            )
        nobody = (
            "nobody was ahead of it" if self.strategy == "StrictFIFO" else "nobody ahead of it could start"
        )
        return Finding(IN_TURN, PASSED, f"{rule}, and {nobody} then or just before.")

    def _in_force(self, moment: float) -> int:
        """The place of the state of that moment, or else of the first."""
        return max((n for n, each in enumerate(self.case.before) if each.at.timestamp() <= moment), default=0)

    def _stop(self, snapshot: Snapshot) -> StoppedQueue | None:
        info, queue = self.waiting[0].workloads[self.uid], snapshot.tree.queues.get(self.queue)
        found = [*snapshot.why_not_in_line(info), snapshot.why_inactive(queue) if queue else None]
        return next((each for each in found if isinstance(each, StoppedQueue)), None)

    def _passed_over(self, snapshot: Snapshot) -> Iterator[WorkloadInfo]:
        """One of each group of twins."""
        queue, own = snapshot.tree.queues[self.queue], snapshot.workloads[self.uid]
        groups = snapshot.lines[self.queue].groups.values()
        for members in groups:
            uid = next((uid for _, uid in members if uid not in self.case.following and uid != own.uid), None)
            if uid and self._is_ahead(snapshot, queue, uid) and self._has_claim(snapshot, uid):
                yield snapshot.workloads[uid]

    def _is_ahead(self, snapshot: Snapshot, queue: QuotaNode, uid: str) -> bool:
        pair = [snapshot.workloads[uid], snapshot.workloads[self.uid]]
        return snapshot.in_order(queue, pair)[0] is pair[0]

    def _has_claim(self, snapshot: Snapshot, uid: str, can_start: _Test = _can_start) -> bool:
        """It is in line, ahead of this one if that is there yet, and under BestEffortFIFO it can start."""
        info, own = self._pending(snapshot, uid), self._pending(snapshot, self.uid)
        queue = snapshot.tree.queues.get(self.queue)
        if not (info and queue) or snapshot.why_not_in_line(info):
            return False
        if own and not self._is_ahead(snapshot, queue, uid):
            return False
        return queue.queueing_strategy == "StrictFIFO" or can_start(snapshot, info, queue)

    def _surely_passed_over(self, info: WorkloadInfo) -> bool:
        case, last = self.case, self.waiting[0]
        queue, own = last.tree.queues[self.queue], last.workloads[self.uid]
        if shares_by_usage(queue) and info.local_queue != own.local_queue:
            return False
        if self.strategy == "StrictFIFO":
            # Kueue sees the changes to Workloads in their order, so whenever it had this one it had both.
            since = min(self.waiting[-1].at.timestamp(), case.at.timestamp() - LEAD)
            start = self._in_force(since)
            if last.configuration.accepts_namespace(queue, info.local_queue[0]) is None:
                return False
        elif (
            not case.watched.all_namespaces
            or unrecorded_for(last, info, queue)
            or not (info.stated or info.shape == own.shape)
        ):
            return False
        else:
            start = self._last_wake_up(len(last.lines[self.queue].groups))
        seen = (self._pending(each, info.uid) for each in (*case.before, *case.after))
        fits = partial(_surely_fits, resumes=start == 0 or any(each and each.lost_race for each in seen))
        return all(
            claim
            for snapshot in reversed(case.before[start:])
            for _, claim in either(snapshot, lambda view: self._has_claim(view, info.uid, fits))
        )

    def _last_wake_up(self, groups: int) -> int:
        """The state from which Kueue tried the line anew, having set this one aside. Else the first."""
        before, start = self.case.before, 0
        runs = [next(run)[0] for _, run in groupby(enumerate(before), key=lambda each: self._usage(each[1]))]
        for first, following in pairwise(runs):
            quiet = (before[following].at - before[first].at).total_seconds()
            if quiet >= _SETTLING + _CYCLE * groups and self._is_set_aside(
                before[first:following], before[following].at
            ):
                start = following
        return start

    def _usage(self, snapshot: Snapshot) -> object:
        queue = snapshot.tree.queues.get(self.queue)
        return [
            (node.spec, [snapshot.balance.used_units(node, slot) for slot in node.quotas])
            for node in (queue.root.subtree if queue else ())
        ]

    def _is_set_aside(self, quiet: Sequence[Snapshot], until: datetime) -> bool:
        """Kueue had refused it some time before the quiet ended, and it has not been touched since."""
        settled = [each for each in quiet if (until - each.at).total_seconds() >= _SETTLING][-1]
        info, own = self._pending(settled, self.uid), self.waiting[0].workloads[self.uid]
        if not info or info.lost_race or group_of(info) != group_of(own) or info.held:
            return False
        return not nominate(settled, info, settled.tree.queues[self.queue]).can_go
