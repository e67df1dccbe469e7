"""From a Workload's facts to the intervals that reports read: attempts, phases, waits and charges."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from copy import copy
from datetime import datetime, timedelta
from operator import attrgetter

from msgspec import Struct, field
from msgspec.structs import replace

from history.kubernetes.messages.pending import wait_cause
from history.kubernetes.objects import Workload, by_type
from history.kubernetes.quantities import charged
from history.kubernetes.specs import Slot
from history.kubernetes.workloads import holds_quota, is_true
from history.lifecycle.facts import Fact
from history.lifecycle.workload.facts.conditions import ON_HOLD
from history.lifecycle.workload.facts.reading import outcome_of
from history.lifecycle.workload.facts.restores import keeps_reservation
from history.lifecycle.workload.intervals.bindings import Binding, QueueBinding
from history.lifecycle.workload.intervals.charges import Holdings
from history.lifecycle.workload.intervals.runs import PodRun, place_pods, within
from history.lifecycle.workload.intervals.waits import Waiting, date_attempts
from history.lifecycle.workload.rows import Attempt, Phase, Wait
from history.times import EPOCH, NEVER, Period, unless_never

# Kueue's first word on a Workload, if this prompt, also explains the moment before it.
_FIRST_WORD = timedelta(seconds=2)
_CAUSE_AFTER_EVICTION = {
    "PodsReadyTimeout": "backoff",
    "AdmissionCheck": "backoff",
    "ClusterQueueStopped": "stopped-queue",
    "LocalQueueStopped": "stopped-queue",
}


class OpenIntervals(Struct):
    """All that later facts can still change, and all that is needed to go on from there."""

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
    waiting: Waiting = field(default_factory=Waiting)
    binding: Binding = field(default_factory=Binding)


class Intervals:
    def __init__(
        self,
        facts: list[Fact],
        pods: Sequence[PodRun],
        bindings: Sequence[QueueBinding],
        *,
        elastic: bool = False,
        start: OpenIntervals | None = None,
    ) -> None:
        """With a `start`, which it uses up, the rows begin with those that were open then."""
        start = start or OpenIntervals()
        self.outcome: str | None = None
        self.ended_at: datetime | None = None
        self.final_state: str | None = None
        self._go_on_from(start)
        for fact in facts:
            if fact.type == "restored" and fact.workload and not is_true(fact.workload, "Finished"):
                self.outcome = self.ended_at = self.final_state = None
            if self.ended_at is None:
                self._apply(fact)
        if self._lost and self._attempt:
            self._attempt.ending = "unknown"
        self._place_pods(pods, start, elastic)
        bound = self._bind_and_join(bindings, start.waiting)
        self._complete_evictions(facts, bound)
        self.phases = list(self._with_running(bound))
        # A life that took no time has no phases, but still has a queue.
        self.last_phase = (self.phases or bound)[-1]
        self.charges = list(self._held.charges(self._runs))
        # The most that it can have held, beyond its charges, while its state was not known.
        self.unknown_charges = list(self._perhaps_held.charges({}))

    def _go_on_from(self, start: OpenIntervals) -> None:
        self.attempt_count, self._attempt = start.attempt_count, start.attempt
        self.attempts = [start.attempt] if start.attempt else []
        self._phases, self._local_queues = ([start.phase], [start.local_queue]) if start.phase else ([], [])
        self._local_queue, self._cause, self.binding = start.local_queue, start.cause, start.binding
        self._active, self._on_hold, self._lost = start.active, start.on_hold, False
        self._ready = start.ready
        self._held, self._perhaps_held = Holdings(), Holdings()
        if start.held_since:
            self._held.hold(start.held_since, start.attempt, dict(start.held))
        self._evicted_for: str | None = None
        # The state in which the present attempt began, and the attempts that a restore began.
        self._reserved_in: Workload | None = None
        self._restored: set[int] = set()

    def open_at(self, moment: datetime) -> OpenIntervals | None:
        """After facts and Pods up to this moment. None while later facts can still reach further back."""
        attempt, phase = self._attempt, self._phases[-1]
        runs = within(self._runs[attempt.number], EPOCH, moment) if attempt else []
        awaits_first_word = phase.cause == "unevaluated" and moment - phase.started_at < _FIRST_WORD
        wait_awaits_pods = (
            attempt and not attempt.running_at and attempt.admitted_at not in (None, phase.started_at)
        )
        if self.ended_at or self._lost or self._evicted_for or awaits_first_word or wait_awaits_pods:
            return None
        if (
            attempt and attempt.number in self._restored
        ) or self._last_closed_wait_ended_at == phase.started_at:
            return None
        this_attempt = (attempt.reserved_at if attempt else moment).replace(microsecond=0)
        return OpenIntervals(
            attempt_count=self.attempt_count,
            attempt=attempt,
            phase=phase,
            local_queue=self._local_queue,
            cause=self._cause,
            active=self._active,
            on_hold=self._on_hold,
            held=list(self._held.amounts.items()),
            held_since=self._held.since,
            # The one before the last shows that the last began a row of charges.
            runs=runs[-2:],
            ready=[each for each in self._ready[:-1] if each[1] == NEVER and each[0] >= this_attempt]
            + self._ready[-1:],
            waiting=self._waiting_before_last,
            binding=self.binding,
        )

    def _place_pods(self, pods: Sequence[PodRun], start: OpenIntervals, elastic: bool) -> None:
        scheduled = sorted((pod for pod in pods if pod.scheduled_at), key=attrgetter("scheduled_at"))
        self._runs = {
            each.number: place_pods(
                each,
                scheduled,
                self._ready,
                start.runs if each is start.attempt else [],
                inherits=elastic or each.number in self._restored,
            )
            for each in self.attempts
        }

    def _bind_and_join(self, bindings: Sequence[QueueBinding], waiting: Waiting) -> list[Phase]:
        """Gives each phase its ClusterQueue, and joins them into `waits`."""
        phases = list(zip(self._phases, self._local_queues, strict=True))
        self.binding.admitted_by |= {
            name: phase.cluster_queue for phase, name in phases if phase.cluster_queue
        }
        admissions = {each.admitted_at: each for each in self.attempts}
        bound: list[Phase] = []
        self.waits: list[Wait] = []
        for phase, local_queue in phases:
            if phase is self._phases[-1]:
                self._waiting_before_last = replace(
                    waiting, wait=copy(waiting.wait), spent=dict(waiting.spent)
                )
                self._last_closed_wait_ended_at = self.waits[-1].ended_at if self.waits else None
            for piece in self.binding.bind(phase, local_queue, bindings):
                bound.append(piece)
                self.waits += waiting.add(piece, admissions)
        self.waits += waiting.finish(self.outcome)
        date_attempts(self.attempts, self.waits)
        return bound

    def _complete_evictions(self, facts: list[Fact], phases: list[Phase]) -> None:
        nodes = {each.number: each.nodes for each in self.attempts}
        for fact in facts:
            if fact.eviction and fact.eviction.attempt:
                fact.eviction.nodes = nodes[fact.eviction.attempt]
            elif fact.eviction and not fact.eviction.cluster_queue:
                index = bisect_right(phases, fact.at, key=attrgetter("started_at"))
                fact.eviction.cluster_queue = phases[max(index - 1, 0)].cluster_queue or None

    def _apply(self, fact: Fact) -> None:
        attempt, workload = self._attempt, fact.workload
        if workload:
            self._local_queue = workload.spec.queue_name
        if self._lost:
            self._lost = False
            self._held.hold(fact.at, attempt, self._perhaps_held.amounts)
            self._perhaps_held.hold(fact.at, attempt, {})
        match fact.type:
            case "lost":
                self._lost = True
                self._perhaps_held.hold(fact.at, attempt, self._held.amounts)
                self._held.hold(fact.at, attempt, {})
            case "pending":
                self._cause = wait_cause(fact.reason, fact.message) or self._cause
                if not fact.hearsay:
                    self._on_hold = fact.reason == ON_HOLD
            case "quota-reserved":
                self._reserve(fact)
            case "admitted" if attempt and not attempt.admitted_at:
                attempt.admitted_at = fact.at
            case "pods-ready":
                self._ready.append((fact.at, NEVER))
            case "pods-not-ready" if self._ready:
                self._ready[-1] = self._ready[-1][0], fact.at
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
            case "restored" if workload and not is_true(workload, "Finished"):
                self._restore(fact, workload)
            case "finished" | "deleted":
                self._end(fact)
                return
        self._enter_phase(fact.at)

    def _restore(self, fact: Fact, workload: Workload) -> None:
        """It is as `workload` says from now on. An attempt goes on if the restore left it its quota."""
        now = by_type(workload.status.conditions)
        self._active = workload.spec.active
        if not (self._attempt and keeps_reservation(self._reserved_in, workload)):
            self._release(fact.at, "evicted" if self._evicted_for else "restored", self._evicted_for or "")
            if holds_quota(workload):
                self._reserve(fact)
                self._restored.add(self.attempt_count)
        if self._ready and self._ready[-1][1] == NEVER:
            self._ready[-1] = self._ready[-1][0], fact.at
        if attempt := self._attempt:
            self._evicted_for = now["Evicted"].reason if is_true(workload, "Evicted") else None
            if is_true(workload, "Admitted"):
                attempt.admitted_at = attempt.admitted_at or fact.at
            if is_true(workload, "PodsReady"):
                self._ready.append((fact.at, NEVER))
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
        self._attempt = Attempt(self.attempt_count, queue, fact.at, fact.at, fact.inferred, flavors)
        self.attempts.append(self._attempt)
        self._evicted_for, self._on_hold, self._reserved_in = None, False, fact.workload
        self._charge(fact.at, fact.workload)

    def _charge(self, at: datetime, workload: Workload | None) -> None:
        amounts = charged(workload) if workload and self._attempt and self._active else {}
        self._held.hold(at, self._attempt, amounts)

    def _resize(self, fact: Fact) -> None:
        """If that happened in a gap, only the smaller of the two sizes is sure."""
        if fact.not_before and fact.workload and (before := self._held.amounts):
            after = charged(fact.workload)
            sure = {slot: min(before[slot], after[slot]) for slot in before if slot in after}
            most = {slot: max(before.get(slot, 0), after.get(slot, 0)) for slot in before | after}
            unsure = {slot: most[slot] - sure.get(slot, 0) for slot in most if most[slot] != sure.get(slot)}
            self._held.hold(fact.not_before, self._attempt, sure)
            self._perhaps_held.hold(fact.not_before, self._attempt, unsure)
            self._perhaps_held.hold(fact.at, self._attempt, {})
        self._charge(fact.at, fact.workload)

    def _evict(self, fact: Fact) -> None:
        details = fact.eviction
        if details and self._attempt:
            details.attempt, details.cluster_queue = self._attempt.number, self._attempt.cluster_queue
            self._evicted_for = self._evicted_for or fact.reason
        elif self._active and fact.workload:
            # It held quota at some time that we took for waiting. An Event alone is no sign of that.
            for phase in reversed(self._phases):
                if phase.state != "pending":
                    break
                phase.state, phase.cause = "unknown", ""

    def _release(self, at: datetime, ending: str, reason: str) -> None:
        if attempt := self._attempt:
            attempt.ended_at, attempt.ending, attempt.reason = at, ending, reason
            self._attempt = None
            self._cause = _CAUSE_AFTER_EVICTION.get(reason, "unevaluated")
            self._charge(at, None)

    def _end(self, fact: Fact) -> None:
        self.outcome = outcome_of(fact)
        self.ended_at, self.final_state = fact.at, fact.type
        if self._evicted_for and self.outcome in ("withdrawn", "unknown"):
            self._release(fact.at, "evicted", self._evicted_for)
        self._release(fact.at, self.outcome, fact.reason)
        self._phases[-1].ended_at = fact.at

    def _enter_phase(self, at: datetime) -> None:
        attempt, cause = self._attempt, ""
        if self._lost:
            state = "unknown"
        elif not self._active:
            state = "deactivated"
        elif self._on_hold and not attempt:
            state = "on-hold"
        elif not attempt:
            state, cause = "pending", self._cause
        elif self._evicted_for:
            state = "evicted"
        elif attempt.admitted_at:
            state = "admitted"
        else:
            state, cause = "quota-reserved", "admission-check"
        queue = attempt.cluster_queue if attempt else ""
        # One that has ended already was the last before a restore brought the Workload back.
        if self._phases and self._phases[-1].ended_at is None:
            last = self._phases[-1]
            if (last.state, last.cause, self._local_queues[-1]) == (state, cause, self._local_queue):
                return
            explains = (
                state == "pending" and last.cause == "unevaluated" and at - last.started_at < _FIRST_WORD
            )
            # Two steps in one write, such as reserving and admitting, have no wait between them.
            passing = last.state == "quota-reserved" or (last.state == "pending" and state == "on-hold")
            if explains or (last.started_at == at and passing):
                last.state, last.cause, last.cluster_queue = state, cause, queue
                last.explained_at = at if at > last.started_at else None
                self._local_queues[-1] = self._local_queue
                return
            last.ended_at = at
        self._phases.append(Phase(state, cause, queue, at))
        self._local_queues.append(self._local_queue)

    def _with_running(self, phases: list[Phase]) -> Iterator[Phase]:
        runs = [run for each in self._runs.values() for run in each]
        for phase in phases:
            start, end = phase.started_at, phase.ended_at or NEVER
            running = within(runs, start, end) if phase.state == "admitted" else []
            for since, until in running:
                if start < since:
                    yield Phase("admitted", "", phase.cluster_queue, start, since)
                yield Phase("running", "", phase.cluster_queue, since, unless_never(until))
                start = until
            if start < end:
                yield replace(phase, started_at=start)
