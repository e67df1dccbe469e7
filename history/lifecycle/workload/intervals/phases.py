"""Follows a Workload through its facts: its attempts, its phases and the quota that it holds."""

from datetime import datetime, timedelta

from msgspec import Struct, field

from history.kubernetes.messages.pending import wait_cause
from history.kubernetes.objects import Workload, by_type
from history.kubernetes.quantities import charged
from history.kubernetes.specs import Slot
from history.kubernetes.workloads import holds_quota, is_true
from history.lifecycle.facts import Fact
from history.lifecycle.workload.facts.conditions import ON_HOLD
from history.lifecycle.workload.facts.reading import outcome_of
from history.lifecycle.workload.facts.restores import keeps_reservation
from history.lifecycle.workload.intervals.bindings import Binder
from history.lifecycle.workload.intervals.charges import HeldQuota
from history.lifecycle.workload.intervals.waits import WaitJoiner
from history.lifecycle.workload.rows import Attempt, Phase
from history.times import NEVER, Period

# Kueue's first word on a Workload, if this prompt, also explains the moment before it.
_FIRST_WORD = timedelta(seconds=2)
_CAUSE_AFTER_EVICTION = {
    "PodsReadyTimeout": "backoff",
    "AdmissionCheck": "backoff",
    "ClusterQueueStopped": "stopped-queue",
    "LocalQueueStopped": "stopped-queue",
}


class OpenIntervals(Struct):
    """What is open at a cut: all that later facts can still change, or need."""

    attempt_count: int = 0
    attempt: Attempt | None = None
    # Not yet bound to a ClusterQueue, nor cut where Pods ran.
    phase: Phase | None = None
    local_queue: str = ""
    cause: str = "unevaluated"
    active: bool = True
    on_hold: bool = False
    held: list[tuple[Slot, float]] = []
    held_since: datetime | None = None
    runs: list[Period] = []
    ready: list[Period] = []
    # As it stood before `phase`.
    waiting: WaitJoiner = field(default_factory=WaitJoiner)
    binding: Binder = field(default_factory=Binder)


class PhaseReader:
    """Its phases are not yet bound to a ClusterQueue, nor cut where Pods ran."""

    def __init__(self, start: OpenIntervals) -> None:
        self.outcome: str | None = None
        # The `finished` or `deleted` fact that ended its life.
        self.end: Fact | None = None
        self.attempt_count, self.attempt = start.attempt_count, start.attempt
        self.attempts = [start.attempt] if start.attempt else []
        # The numbers of the attempts that a restore began.
        self.restored: set[int] = set()
        # For each phase, the LocalQueue that the Workload named.
        self.phases, self.local_queues = ([start.phase], [start.local_queue]) if start.phase else ([], [])
        # When Kueue said that its Pods were ready.
        self.ready = start.ready
        self.held, self.perhaps_held = HeldQuota(), HeldQuota()
        if start.held_since:
            self.held.hold(start.held_since, start.attempt, dict(start.held))
        self._local_queue, self._cause = start.local_queue, start.cause
        self._active, self._on_hold, self._lost = start.active, start.on_hold, False
        self._evicted_for: str | None = None
        # The state in which the present attempt began.
        self._reserved_in: Workload | None = None

    def read(self, facts: list[Fact]) -> None:
        for fact in facts:
            if _revives(fact):
                self.outcome = self.end = None
            if self.end is None:
                self._apply(fact)
        if self._lost and self.attempt:
            self.attempt.ending = "unknown"

    def open_at(self, moment: datetime) -> OpenIntervals | None:
        """All but `runs`, `waiting` and `binding`. None while later facts can still reach further back."""
        attempt, phase = self.attempt, self.phases[-1]
        if self.end or self._lost or self._evicted_for or _awaits_first_word(phase, moment):
            return None
        if attempt and attempt.number in self.restored:
            return None
        # The wait that its admission ended is still to be given the time when its Pods began to run.
        if attempt and not attempt.running_at and attempt.admitted_at not in (None, phase.started_at):
            return None
        oldest = (attempt.reserved_at if attempt else moment).replace(microsecond=0)
        still_ready = [
            (since, until) for since, until in self.ready[:-1] if until == NEVER and since >= oldest
        ]
        return OpenIntervals(
            attempt_count=self.attempt_count,
            attempt=attempt,
            phase=phase,
            local_queue=self._local_queue,
            cause=self._cause,
            active=self._active,
            on_hold=self._on_hold,
            held=list(self.held.amounts.items()),
            held_since=self.held.since,
            ready=still_ready + self.ready[-1:],
        )

    def _apply(self, fact: Fact) -> None:
        attempt, workload = self.attempt, fact.workload
        if workload:
            self._local_queue = workload.spec.queue_name
        if self._lost:
            self._lost = False
            self.held.hold(fact.at, attempt, self.perhaps_held.amounts)
            self.perhaps_held.hold(fact.at, attempt, {})
        match fact.type:
            case "lost":
                self._lost = True
                self.perhaps_held.hold(fact.at, attempt, self.held.amounts)
                self.held.hold(fact.at, attempt, {})
            case "pending":
                self._cause = wait_cause(fact.reason, fact.message) or self._cause
                if not fact.hearsay:
                    self._on_hold = fact.reason == ON_HOLD
            case "quota-reserved":
                self._reserve(fact)
            case "admitted" if attempt and not attempt.admitted_at:
                attempt.admitted_at = fact.at
            case "pods-ready":
                self.ready.append((fact.at, NEVER))
            case "pods-not-ready" if self.ready:
                self.ready[-1] = self.ready[-1][0], fact.at
            case "resized":
                self._resize(fact)
            case "deactivated":
                self._active = False
                self._charge(fact.at, workload)
            case "reactivated":
                self._active = True
                self._charge(fact.at, workload)
            case "evicted":
                self._evict(fact)
            case "released":
                ending = "evicted" if self._evicted_for else "released"
                self._release(fact.at, ending, self._evicted_for or "")
            case "requeued" if not attempt:
                self._cause = "unevaluated"
            case "restored" if workload and _revives(fact):
                self._restore(fact, workload)
            case "finished" | "deleted":
                self._end(fact)
                return
        self._enter_phase(fact.at)

    def _restore(self, fact: Fact, workload: Workload) -> None:
        """Goes on from the restored state. An attempt lasts if the restore left it its quota."""
        now = by_type(workload.status.conditions)
        self._active = workload.spec.active
        if not (self.attempt and keeps_reservation(self._reserved_in, workload)):
            self._release(fact.at, "evicted" if self._evicted_for else "restored", self._evicted_for or "")
            if holds_quota(workload):
                self._reserve(fact)
                self.restored.add(self.attempt_count)
        if self.ready and self.ready[-1][1] == NEVER:
            self.ready[-1] = self.ready[-1][0], fact.at
        if attempt := self.attempt:
            self._evicted_for = now["Evicted"].reason if is_true(workload, "Evicted") else None
            if is_true(workload, "Admitted"):
                attempt.admitted_at = attempt.admitted_at or fact.at
            if is_true(workload, "PodsReady"):
                self.ready.append((fact.at, NEVER))
            self._charge(fact.at, workload)
        else:
            waiting = now.get("QuotaReserved")
            self._cause = (waiting and wait_cause(waiting.reason, waiting.message)) or "unevaluated"
            self._on_hold = bool(waiting and waiting.reason == ON_HOLD)

    def _reserve(self, fact: Fact) -> None:
        admission = fact.workload.status.admission if fact.workload else None
        assignments = admission.pod_set_assignments if admission else []
        # An Event names the queue only in its message.
        queue = admission.cluster_queue if admission else fact.message.partition(",")[0].rpartition(" ")[2]
        flavors = sorted({flavor for each in assignments for flavor in each.flavors.values()})
        self.attempt_count += 1
        self.attempt = Attempt(self.attempt_count, queue, fact.at, fact.at, fact.inferred, flavors)
        self.attempts.append(self.attempt)
        self._evicted_for, self._on_hold, self._reserved_in = None, False, fact.workload
        self._charge(fact.at, fact.workload)

    def _charge(self, at: datetime, workload: Workload | None) -> None:
        amounts = charged(workload) if workload and self.attempt and self._active else {}
        self.held.hold(at, self.attempt, amounts)

    def _resize(self, fact: Fact) -> None:
        """If it was resized in a gap, only the smaller of the two sizes is sure."""
        if fact.not_before and fact.workload and (before := self.held.amounts):
            after = charged(fact.workload)
            sure = {slot: min(before[slot], after[slot]) for slot in before if slot in after}
            most = {slot: max(before.get(slot, 0), after.get(slot, 0)) for slot in before | after}
            unsure = {slot: most[slot] - sure.get(slot, 0) for slot in most if most[slot] != sure.get(slot)}
            self.held.hold(fact.not_before, self.attempt, sure)
            self.perhaps_held.hold(fact.not_before, self.attempt, unsure)
            self.perhaps_held.hold(fact.at, self.attempt, {})
        self._charge(fact.at, fact.workload)

    def _evict(self, fact: Fact) -> None:
        details = fact.eviction
        if details and self.attempt:
            details.attempt, details.cluster_queue = self.attempt.number, self.attempt.cluster_queue
            self._evicted_for = self._evicted_for or fact.reason
        elif self._active and fact.workload:
            # It held quota at some time that we took for waiting. An Event alone is no sign of that.
            for phase in reversed(self.phases):
                if phase.state != "pending":
                    break
                phase.state, phase.cause = "unknown", ""

    def _release(self, at: datetime, ending: str, reason: str) -> None:
        if attempt := self.attempt:
            attempt.ended_at, attempt.ending, attempt.reason = at, ending, reason
            self.attempt = None
            self._cause = _CAUSE_AFTER_EVICTION.get(reason, "unevaluated")
            self._charge(at, None)

    def _end(self, fact: Fact) -> None:
        self.outcome, self.end = outcome_of(fact), fact
        if self._evicted_for and self.outcome in ("withdrawn", "unknown"):
            self._release(fact.at, "evicted", self._evicted_for)
        self._release(fact.at, self.outcome, fact.reason)
        self.phases[-1].ended_at = fact.at

    def _state_and_cause(self) -> tuple[str, str]:
        if self._lost:
            return "unknown", ""
        if not self._active:
            return "deactivated", ""
        if not self.attempt:
            return ("on-hold", "") if self._on_hold else ("pending", self._cause)
        if self._evicted_for:
            return "evicted", ""
        return ("admitted", "") if self.attempt.admitted_at else ("quota-reserved", "admission-check")

    def _enter_phase(self, at: datetime) -> None:
        state, cause = self._state_and_cause()
        queue = self.attempt.cluster_queue if self.attempt else ""
        # The last phase has ended already if a restore brought the Workload back.
        if self.phases and (last := self.phases[-1]).ended_at is None:
            if (last.state, last.cause, self.local_queues[-1]) == (state, cause, self._local_queue):
                return
            explains = state == "pending" and _awaits_first_word(last, at)
            # Two steps in one write, such as reserving and admitting, have no wait between them.
            passing = last.state == "quota-reserved" or (last.state == "pending" and state == "on-hold")
            if explains or (last.started_at == at and passing):
                last.state, last.cause, last.cluster_queue = state, cause, queue
                last.explained_at = at if at > last.started_at else None
                self.local_queues[-1] = self._local_queue
                return
            last.ended_at = at
        self.phases.append(Phase(state, cause, queue, at))
        self.local_queues.append(self._local_queue)


def _revives(fact: Fact) -> bool:
    return fact.type == "restored" and fact.workload is not None and not is_true(fact.workload, "Finished")


def _awaits_first_word(phase: Phase, at: datetime) -> bool:
    return phase.cause == "unevaluated" and at - phase.started_at < _FIRST_WORD
