"""Whether a reservation was made in its turn, or passed over a Workload that was ahead."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import cached_property, partial
from itertools import pairwise

from history.admission.assessment import either, unrecorded_for
from history.admission.record.sweep import is_preempting
from history.admission.results import IN_QUEUE, RECLAMATION, StoppedQueue
from history.admission.scheduling.assignment import Assignment, Mode
from history.admission.scheduling.nomination import nominate, resumptions
from history.admission.scheduling.reach import Reach, held_by_priority
from history.admission.setup.settings import TIES_BY_UID
from history.admission.setup.tree import QuotaNode
from history.admission.state.lines import group_of
from history.admission.state.snapshot import Snapshot
from history.admission.state.workloads import WorkloadInfo
from history.contract.decisions.evictions import Check
from history.kubernetes.objects import by_type
from history.verdicts.admissions.case import AdmissionCase
from history.verdicts.circumstances import LEAD
from history.verdicts.verdict import FAILED, PASSED, UNDETERMINED

IN_TURN = "in-turn"

# After a wake-up Kueue needs a moment, and then at most this long for each Workload in a line.
_SETTLING, _CYCLE = 3.0, 0.1

_Test = Callable[[Snapshot, WorkloadInfo, QuotaNode], bool]


def _nominated(snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode) -> Assignment:
    """Many states in a row differ only in Kueue's messages."""
    memo, key = snapshot.generation.memo, (IN_TURN, queue, group_of(info), info.queued_at)
    if key not in memo:
        memo[key] = nominate(snapshot, info, queue)
    assignment: Assignment = memo[key]
    return assignment


def _can_start(snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode) -> bool:
    """Most of a long line is plainly out of reach."""
    memo, key = snapshot.generation.memo, (Reach, queue)
    if key not in memo:
        memo[key] = Reach(snapshot, queue, held_by_priority(snapshot.holders[queue.name].values()))
    return memo[key].lacking(info) is None and _nominated(snapshot, info, queue).can_go


def _surely_fits(snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode, *, resumes: bool) -> bool:
    """Only free quota wakes it for certain. With `resumes`, its search may have begun at a later flavor."""
    tries = [_nominated(snapshot, info, queue), *(resumptions(snapshot, info, queue) if resumes else ())]
    return all(each.mode == Mode.FIT and not each.placement for each in tries)


def _surely_goes(snapshot: Snapshot, info: WorkloadInfo, queue: QuotaNode) -> bool:
    """It fits, or has victims by the plainest rules, and Kueue shows no sign of having tried that."""
    if info.lost_race or info.closed_gates or is_preempting(info.state):
        return False
    found = _nominated(snapshot, info, queue)
    plain = all(each.reason in (IN_QUEUE, RECLAMATION) for each in found.victims)
    return found.can_go and plain and not found.placement


class Turn:
    def __init__(self, case: AdmissionCase, queue: QuotaNode) -> None:
        self.case, self.queue, self.uid = case, queue.name, case.workload.metadata.uid
        self.strategy = queue.queueing_strategy
        # The states in which the Workload was pending in this queue, the last first.
        self.waiting = [each for each in reversed(case.before) if self._pending(each, self.uid)]

    def _pending(self, snapshot: Snapshot, uid: str) -> WorkloadInfo | None:
        info = snapshot.workloads.get(uid)
        queue = snapshot.queue_of(info) if info and not info.reservation else None
        return info if queue and queue.name == self.queue else None

    def check(self) -> Check:
        if not self.waiting:
            return Check(IN_TURN, UNDETERMINED, "It was not seen waiting in that ClusterQueue.")
        last, stops = self.waiting[0], map(self._stop, (*self.waiting, *self.case.after))
        if (stop := next(stops)) and all(stops):
            return Check(IN_TURN, FAILED, f"{stop.kind} {stop.name} had stopPolicy: {stop.policy}.")
        suspects = last.in_order(last.tree.queues[self.queue], list(self._passed_over(last)))
        own, rule = last.workloads[self.uid].priority, f"ClusterQueue {self.queue} was {self.strategy}"
        if self.case.whole and (wronged := next(filter(self._surely_passed_over, suspects), None)):
            ahead = f"A Workload of priority {wronged.priority} was ahead of this one, of priority {own}"
            if self.strategy != "StrictFIFO":
                fitted = nominate(last, wronged, last.tree.queues[self.queue]).mode == Mode.FIT
                ahead += ", and fitted" if fitted else ", and could have preempted"
            return Check(IN_TURN, FAILED, f"{rule}. {ahead}.")
        # Under BestEffortFIFO, one that could not start a moment ago may still be set aside.
        lately = self.case.before[self._in_force(self.case.at.timestamp() - _SETTLING) :]
        states = self.waiting if self.strategy == "StrictFIFO" else lately[::-1]
        if any(all(self._has_claim(each, info.uid) for each in states) for info in suspects):
            evidence = (
                f"{rule}, and another Workload seems to have been ahead. Kueue may not have had it in line."
            )
            return Check(IN_TURN, UNDETERMINED, evidence)
        if not self.case.watched.all_namespaces:
            return Check(
                IN_TURN, UNDETERMINED, "A Workload of a namespace that was not recorded may have been ahead."
            )
        nobody = (
            "nobody was ahead of it" if self.strategy == "StrictFIFO" else "nobody ahead of it could start"
        )
        return Check(IN_TURN, PASSED, f"{rule}, and {nobody} then or just before.")

    def _in_force(self, moment: float) -> int:
        """The index in `before` of the state of that moment, or else 0."""
        return max(bisect_right(self.case.before, moment, key=lambda each: each.at.timestamp()) - 1, 0)

    def _stop(self, snapshot: Snapshot) -> StoppedQueue | None:
        info, queue = self.waiting[0].workloads[self.uid], snapshot.tree.queues.get(self.queue)
        found = [
            *snapshot.why_not_in_line(info),
            snapshot.configuration.why_inactive(queue) if queue else None,
        ]
        return next((each for each in found if isinstance(each, StoppedQueue)), None)

    def _passed_over(self, snapshot: Snapshot) -> Iterator[WorkloadInfo]:
        """One of each group of twins."""
        queue, left_out = snapshot.tree.queues[self.queue], {self.uid, *self.case.following}
        order = snapshot.order_in(queue)
        own = order(snapshot.workloads[self.uid])
        for members in snapshot.lines[self.queue].groups.values():
            for _, uid in members:
                if uid not in left_out:
                    if order(info := snapshot.workloads[uid]) < own and self._has_claim(snapshot, uid):
                        yield info
                    break

    def _is_ahead(self, snapshot: Snapshot, queue: QuotaNode, uid: str) -> bool:
        other, own, order = snapshot.workloads[uid], snapshot.workloads[self.uid], snapshot.order_in(queue)
        # Older releases take those of one priority and one second in any order.
        tied = (other.priority, other.queued_at) == (own.priority, own.queued_at)
        return order(other) < order(own) and (not tied or snapshot.settings.on(TIES_BY_UID))

    def _has_claim(self, snapshot: Snapshot, uid: str, can_start: _Test = _can_start) -> bool:
        """`uid` is in line, not behind the admitted Workload, and under BestEffortFIFO it can start."""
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
        if queue.shares_by_usage and info.local_queue != own.local_queue:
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
        elif self._was_woken and self._has_claim_from(0, info.uid, _surely_goes):
            return True
        elif _nominated(last, info, queue).mode != Mode.FIT:
            return False
        else:
            start = self._last_wake_up
        seen = (self._pending(each, info.uid) for each in (*case.before, *case.after))
        fits = partial(_surely_fits, resumes=start == 0 or any(each and each.lost_race for each in seen))
        return self._has_claim_from(start, info.uid, fits)

    def _has_claim_from(self, start: int, uid: str, can_start: _Test) -> bool:
        """In every state from index `start` on, whatever the switches that are not on record."""
        states = self.case.before[start:][::-1]
        return all(self._has_claim(each, uid, can_start) for each in states) and all(
            claim
            for snapshot in states
            for _, claim in either(snapshot, lambda view: self._has_claim(view, uid, can_start))
        )

    @cached_property
    def _one_round(self) -> float:
        """The seconds that Kueue may take to try the whole line."""
        return _SETTLING + _CYCLE * len(self.waiting[0].lines[self.queue].groups)

    @cached_property
    def _was_woken(self) -> bool:
        """Quota was freed, and Kueue had shown in good time that it knew: it answered a later arrival."""
        before = self.case.before
        settled = self._in_force(self.case.at.timestamp() - self._one_round)
        tree = [each.name for each in self.waiting[0].tree.queues[self.queue].root.queues]
        for earlier, later in pairwise(before[: settled + 1]):
            if any(earlier.holders[name].keys() - later.holders[name].keys() for name in tree):
                return any(
                    uid not in later.workloads and "QuotaReserved" in by_type(info.state.status.conditions)
                    for uid, info in before[settled].workloads.items()
                )
        return False

    @cached_property
    def _last_wake_up(self) -> int:
        """The index of the state that woke the line after Kueue had refused the admitted Workload. Else 0."""
        before, start = self.case.before, 0
        runs = [0] + [
            place
            for place, (earlier, later) in enumerate(pairwise(before), 1)
            if earlier.generation is not later.generation and self._usage(earlier) != self._usage(later)
        ]
        for first, following in pairwise(runs):
            quiet = (before[following].at - before[first].at).total_seconds()
            if quiet >= self._one_round and self._is_set_aside(before[first:following], before[following].at):
                start = following
        return start

    def _usage(self, snapshot: Snapshot) -> object:
        queue, memo = snapshot.tree.queues.get(self.queue), snapshot.generation.memo
        if queue and (IN_TURN, queue.root) not in memo:
            memo[IN_TURN, queue.root] = [
                (node.spec, [snapshot.balance.used_units(node, slot) for slot in node.quotas])
                for node in queue.root.subtree
            ]
        return memo[IN_TURN, queue.root] if queue else []

    def _is_set_aside(self, quiet: Sequence[Snapshot], until: datetime) -> bool:
        """Kueue had refused the admitted Workload well before the quiet ended, and it is unedited."""
        settled = [each for each in quiet if (until - each.at).total_seconds() >= _SETTLING][-1]
        info, own = self._pending(settled, self.uid), self.waiting[0].workloads[self.uid]
        if not info or info.lost_race or group_of(info) != group_of(own) or info.held:
            return False
        return not nominate(settled, info, settled.tree.queues[self.queue]).can_go
