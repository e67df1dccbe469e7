"""From a Workload's facts to the intervals that reports read: attempts, phases, waits and charges."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from history.kubernetes.messages.pending import wait_cause
from history.kubernetes.objects import Workload
from history.kubernetes.quantities import charged
from history.lifecycle.facts import Fact
from history.lifecycle.workload.facts import outcome_of
from history.lifecycle.workload.rows import Attempt, Charge, Phase
from history.lifecycle.workload.waits import waits_in
from history.times import NEVER, Period

# Kueue's first word on a Workload, if this prompt, also explains the moment before it.
_FIRST_WORD = timedelta(seconds=2)
_CAUSE_AFTER_EVICTION = {
    "PodsReadyTimeout": "backoff",
    "AdmissionCheck": "backoff",
    "ClusterQueueStopped": "stopped-queue",
    "LocalQueueStopped": "stopped-queue",
}


class PodRun(NamedTuple):
    node: str | None
    scheduled_at: datetime | None
    running_at: datetime | None
    ended_at: datetime | None


class QueueBinding(NamedTuple):
    """A LocalQueue's ClusterQueue, which cannot change unless the LocalQueue is made anew."""

    created_at: datetime
    local_queue: str
    cluster_queue: str


class _Holding(Struct):
    attempt: Attempt
    amounts: dict[tuple[str, str], float]
    started_at: datetime
    ended_at: datetime | None = None


class Intervals:
    """Follows Kueue's own charging: from reservation until release, deactivation, finish or deletion."""

    def __init__(
        self,
        facts: list[Fact],
        pods: Sequence[PodRun],
        bindings: Sequence[QueueBinding],
        *,
        elastic: bool = False,
    ) -> None:
        self.attempts: list[Attempt] = []
        self.outcome: str | None = None
        self.ended_at: datetime | None = None
        self.final_state: str | None = None
        self._bindings = sorted(bindings)
        self._phases: list[Phase] = []
        self._holdings: list[_Holding] = []
        self._ready: list[Period] = []
        self._attempt: Attempt | None = None
        self._local_queue = ""
        self._local_queues: list[str] = []
        self._queued_at = facts[0].at
        self._cause = "unevaluated"
        self._active = True
        self._evicted_for: str | None = None
        for fact in facts:
            if self.ended_at is None:
                self._apply(fact)
        self._bind_waiting_phases()
        self._runs = {each.number: self._place_pods(each, pods, elastic) for each in self.attempts}
        for fact in facts:
            if fact.eviction and fact.eviction.attempt:
                fact.eviction.nodes = self.attempts[fact.eviction.attempt - 1].nodes
        self.phases = list(self._phases_with_running())
        # A life that took no time has no phases, but still has a queue.
        self.last_phase = (self.phases or self._phases)[-1]
        self.charges = list(self._charges())
        self.waits = list(waits_in(self._phases, self.attempts, self.outcome))

    def _apply(self, fact: Fact) -> None:
        attempt, workload = self._attempt, fact.workload
        if workload:
            self._local_queue = workload.spec.queue_name
        match fact.type:
            case "pending":
                self._cause = wait_cause(fact.reason, fact.message) or self._cause
            case "quota-reserved":
                self._reserve(fact)
            case "admitted" if attempt and not attempt.admitted_at:
                attempt.admitted_at = fact.at
            case "pods-ready":
                self._ready.append((fact.at, NEVER))
            case "pods-not-ready" if self._ready:
                self._ready[-1] = self._ready[-1][0], fact.at
            case "resized":
                self._charge(fact.at, workload)
            case "deactivated":
                self._active = False
                self._charge(fact.at, workload)
            case "reactivated":
                self._active, self._queued_at = True, fact.at
                self._charge(fact.at, workload)
            case "evicted":
                self._evict(fact)
            case "released":
                ending = "evicted" if self._evicted_for else "released"
                self._release(fact.at, ending, self._evicted_for or "")
            case "requeued" if not attempt:
                self._cause = "unevaluated"
            case "finished" | "deleted":
                self._end(fact)
                return
        self._enter_phase(fact.at)

    def _reserve(self, fact: Fact) -> None:
        admission = fact.workload.status.admission if fact.workload else None
        assignments = admission.pod_set_assignments if admission else []
        # An Event names the queue only in its message.
        queue = admission.cluster_queue if admission else fact.message.partition(",")[0].rpartition(" ")[2]
        flavors = sorted({flavor for each in assignments for flavor in each.flavors.values()})
        number = len(self.attempts) + 1
        self._attempt = Attempt(number, queue, self._queued_at, fact.at, fact.inferred, flavors)
        self.attempts.append(self._attempt)
        self._evicted_for = None
        self._charge(fact.at, fact.workload)

    def _charge(self, at: datetime, workload: Workload | None) -> None:
        amounts = charged(workload) if workload and self._attempt and self._active else {}
        if self._holdings and self._holdings[-1].ended_at is None:
            if self._holdings[-1].amounts == amounts:
                return
            self._holdings[-1].ended_at = at
        if amounts and self._attempt:
            self._holdings.append(_Holding(self._attempt, amounts, at))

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
                self._queued_at = fact.at

    def _release(self, at: datetime, ending: str, reason: str) -> None:
        if attempt := self._attempt:
            attempt.ended_at, attempt.ending, attempt.reason = at, ending, reason
            self._attempt, self._queued_at = None, at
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
        if not self._active:
            state = "deactivated"
        elif not attempt:
            state, cause = "pending", self._cause
        elif self._evicted_for:
            state = "evicted"
        elif attempt.admitted_at:
            state = "admitted"
        else:
            state, cause = "quota-reserved", "admission-check"
        queue = attempt.cluster_queue if attempt else ""
        if self._phases:
            last = self._phases[-1]
            if (last.state, last.cause, self._local_queues[-1]) == (state, cause, self._local_queue):
                return
            explains = (
                state == "pending" and last.cause == "unevaluated" and at - last.started_at < _FIRST_WORD
            )
            # Reserving and admitting in one write is no wait for an admission check.
            if explains or (last.started_at == at and last.state == "quota-reserved"):
                last.state, last.cause, last.cluster_queue = state, cause, queue
                self._local_queues[-1] = self._local_queue
                return
            last.ended_at = at
        self._phases.append(Phase(state, cause, queue, at))
        self._local_queues.append(self._local_queue)

    def _bind_waiting_phases(self) -> None:
        """A waiting Workload names only its LocalQueue. If that is not on record, an admission tells."""
        admitted_by = {
            local_queue: phase.cluster_queue
            for phase, local_queue in zip(self._phases, self._local_queues, strict=True)
            if phase.cluster_queue
        }
        for phase, local_queue in zip(self._phases, self._local_queues, strict=True):
            if not phase.cluster_queue:
                phase.cluster_queue = admitted_by.get(local_queue, "")
                for binding in self._bindings:
                    if binding.local_queue == local_queue and binding.created_at <= (phase.ended_at or NEVER):
                        phase.cluster_queue = binding.cluster_queue

    def _place_pods(self, attempt: Attempt, pods: Sequence[PodRun], elastic: bool) -> list[Period]:
        """Fills in the attempt's nodes, and returns the periods in which any of its Pods ran."""
        start, end = attempt.admitted_at, attempt.ended_at or NEVER
        if start is None:
            return []
        # A new slice inherits running Pods. Otherwise older Pods are an earlier attempt's, still stopping.
        oldest = start.replace(microsecond=0)
        placed = [
            pod
            for pod in pods
            if pod.scheduled_at
            and (elastic or pod.scheduled_at >= oldest)
            and pod.scheduled_at <= end
            and (pod.ended_at or NEVER) >= oldest
        ]
        attempt.nodes = sorted({pod.node for pod in placed if pod.node})
        ran = [(pod.running_at, pod.ended_at or NEVER) for pod in placed if pod.running_at]
        # With no Pod on record, as on a MultiKueue manager, Kueue's own condition is the evidence.
        if not placed:
            ran = [(since, until) for since, until in self._ready if since >= oldest]
        runs: list[Period] = []
        for since, until in sorted(ran):
            since, until = max(since, start), min(until, end)
            if runs and since <= runs[-1][1]:
                runs[-1] = runs[-1][0], max(until, runs[-1][1])
            elif since <= until:
                runs.append((since, until))
        attempt.running_at = runs[0][0] if runs else None
        return runs

    def _phases_with_running(self) -> Iterator[Phase]:
        runs = [run for each in self._runs.values() for run in each]
        for phase in self._phases:
            start, end = phase.started_at, phase.ended_at or NEVER
            running = _within(runs, start, end) if phase.state == "admitted" else []
            for since, until in running:
                if start < since:
                    yield Phase("admitted", "", phase.cluster_queue, start, since)
                yield Phase("running", "", phase.cluster_queue, since, _open(until))
                start = until
            if start < end:
                yield Phase(phase.state, phase.cause, phase.cluster_queue, start, phase.ended_at)

    def _charges(self) -> Iterator[Charge]:
        for holding in self._holdings:
            start, end = holding.started_at, holding.ended_at or NEVER
            runs = _within(self._runs[holding.attempt.number], start, end)
            # A row has room for one running period, so each further one starts a new row.
            cuts = [start, *(since for since, _ in runs[1:]), end]
            queue = holding.attempt.cluster_queue
            for index, (since, until) in enumerate(pairwise(cuts)):
                running = (runs[index][0], _open(runs[index][1])) if runs else (None, None)
                for (flavor, resource), amount in holding.amounts.items():
                    yield Charge(queue, flavor, resource, amount, since, _open(until), *running)


def _within(periods: list[Period], start: datetime, end: datetime) -> list[Period]:
    return [
        (max(since, start), min(until, end))
        for since, until in periods
        if max(since, start) < min(until, end)
    ]


def _open(end: datetime) -> datetime | None:
    return None if end == NEVER else end
