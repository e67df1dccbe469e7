"""A Pod's life: scheduling, running, and how it was disrupted or failed."""

from datetime import datetime, timedelta

from history.journal.observations import identity
from history.journal.spans import Spans
from history.kubernetes.containers import (
    LOST,
    containers_of,
    describe_exit,
    end_time,
    failure_of,
    start_time,
    stuck_containers,
)
from history.kubernetes.events import Event
from history.kubernetes.messages.eviction import parse_scheduler_preemption
from history.kubernetes.messages.nodes import AUTOSCALER, KARPENTER, evicting_autoscaler, is_rejection
from history.kubernetes.objects import Condition, Conditions, Metadata, Pod, Ref, by_type
from history.lifecycle.facts import (
    Ending,
    Evicted,
    Fact,
    birth_in,
    eviction_id,
    fact_in,
    fact_of_deletion,
    fact_of_flip,
    facts_of_restore,
    flipped,
    insert,
    keep_causal,
    never_decrease,
    undo,
)
from history.lifecycle.gaps import fact_of_loss, known_until, lost_for_good
from history.lifecycle.life import Life, Version
from history.lifecycle.sightings import Sighting
from history.times import EPOCH, NEVER

_BY_CONDITION = {
    "PreemptionByScheduler": "scheduler",
    "PreemptionByKubeScheduler": "scheduler",
    "DeletionByTaintManager": "taint",
    "EvictionByEvictionAPI": "eviction-api",
    "TerminationByKubelet": "kubelet",
    "DeletionByPodGC": "pod-gc",
}
# For a disruption that only an Event tells of, these Events give its node, or say that it was given up.
COMPLETE_A_DISRUPTION = ("Killing", "ScaleDownFailed")
_AUTOSCALERS = (KARPENTER, AUTOSCALER)
_KUBELET_REASONS = ("Evicted", "Terminated", "Shutdown", "Preempting")
# Kubernetes withdraws a disruption that is not carried out within two minutes.
_DISRUPTION_TIMEOUT = timedelta(minutes=3)
_ENDED = ("Succeeded", "Failed")


def disruption_told_by(event: Event) -> tuple[str, str] | None:
    """Who disrupted the Pod according to this Event, and the reason that its condition would give."""
    if event.reason == "Preempted":
        return "scheduler", "PreemptionByScheduler"
    if event.reason == "TaintManagerEviction" and event.message.startswith("Marking for deletion"):
        return "taint", "DeletionByTaintManager"
    if event.reporter == "kubelet" and event.type == "Warning" and is_rejection(event.reason, event.message):
        return "kubelet", event.reason
    if event.reason in ("Evicted", "Preempting") and event.reporter == "kubelet":
        return "kubelet", "TerminationByKubelet"
    if autoscaler := evicting_autoscaler(event):
        return autoscaler, event.reason if event.reason == "Disrupted" else "EvictionByEvictionAPI"
    return None


class PodFacts:
    def __init__(self, life: Life[Pod], spans: Spans) -> None:
        self.facts: list[Fact] = []
        self.node = ""
        # Set only if the Pod ended by itself, not because it was being stopped.
        self.ending: Ending | None = None
        self._life = life
        self._first: dict[str, Fact] = {}
        # The types of the facts that no restore has taken back.
        self._reached: set[str] = set()
        self._disruption: Fact | None = None
        self._rejection: Fact | None = None
        # The first disruption or rejection that took effect.
        self._carried_out: Fact | None = None
        self._previous: Pod | None = None
        self._before: Conditions = {}
        self._spared_at = EPOCH
        self._stuck: set[str] = set()
        # Since the last restore that brought it back to life. Before that, it may have been disrupted too.
        self._versions: list[Version[Pod]] = []
        self._since = EPOCH
        for version in life.versions:
            if version.restored:
                self._go_on_from(version)
            self._versions.append(version)
            self._read(version)
        if deletion := life.deletion:
            self._add(fact_of_deletion(deletion))
        self._pair_events(NEVER)
        never_decrease(self.facts)
        for fact in self.facts:
            if fact.eviction:
                self._complete(fact, fact.eviction)
        # From this time on, nothing is known of it but that it went, if that.
        self.unknown_since = None if "ended" in self._first else self._last_sure(spans)
        ended = self._first.get("ended")
        # Its status gave no time, and was seen only later.
        self.end_inferred = bool(
            ended and not ended.stamped and (ended.inferred or known_until(life, spans, ended))
        )
        if self.unknown_since and not self.ended_at:
            self.facts.append(fact_of_loss(self.unknown_since, for_good=True))

    def _last_sure(self, spans: Spans) -> datetime | None:
        deleted = self._first.get("deleted")
        if deleted and deleted.not_before:
            since = known_until(self._life, spans, deleted)
        else:
            since = lost_for_good(self._life, spans)
        return since and max([since, *(fact.at for fact in self.facts if fact is not deleted)])

    def time_of(self, *types: str) -> datetime | None:
        """When the first fact of any of these types happened."""
        return min((self._first[each].at for each in types if each in self._first), default=None)

    @property
    def ended_at(self) -> datetime | None:
        return self.time_of("ended", "deleted")

    @property
    def state(self) -> str:
        if not self._previous:
            return "unknown"
        if self.ending:
            return self.ending.outcome
        if self.unknown_since and not (self._disruption and self.ended_at):
            return "unknown"
        if self.ended_at:
            return "disrupted" if self._disruption else "deleted"
        if "running" in self._reached:
            return "running"
        if "scheduled" in self._reached:
            return "scheduled"
        if scheduling := self._before.get("PodScheduled"):
            return "gated" if scheduling.reason == "SchedulingGated" else "unschedulable"
        return "pending"

    @property
    def awaits_confirmation(self) -> bool:
        """Only an Event says that it was disrupted, so any later version may show that it was not."""
        disruption = self._disruption
        return bool(disruption and disruption.eviction and not disruption.eviction.flipped)

    def _add(self, fact: Fact) -> None:
        fact.node = fact.node or self.node
        self.facts.append(fact)
        self._first.setdefault(fact.type, fact)
        self._reached.add(fact.type)

    def _go_on_from(self, version: Version[Pod]) -> None:
        """Takes back what the restored state has not come to. The rest of it is on record already."""
        pod, at = version.state, version.observed_at
        for fact in facts_of_restore(version, pod.status.phase.lower()):
            self._add(fact)
        undone = ("deleted",) if pod.status.phase in _ENDED else ("deleted", "ended", "finished")
        now = by_type(pod.status.conditions)
        target = now.get("DisruptionTarget")
        if pod.status.phase not in _ENDED:
            if not (target and target.holds):
                self._pair_events(at)
                self._disruption = self._rejection = None
                self._versions, self._since = [], at
            self.ending = None
        undo(self.facts, undone, at)
        for type_ in undone:
            self._first.pop(type_, None)
        if pod.status.phase == "Pending":
            self._reached.discard("running")
        if pod.spec.node_name != self.node:
            self.node = ""
            self._reached.discard("scheduled")
        self._previous, self._before = pod, now

    def _pair_events(self, until: datetime) -> None:
        keep_causal(self.facts)
        for sighting in self._life.events:
            if self._since <= sighting.at < until and (told := disruption_told_by(sighting.event)):
                self._pair_event(sighting, *told)
        self._carried_out = self._carried_out or self._disruption or self._rejection

    def _read(self, version: Version[Pod]) -> None:
        pod, previous = version.state, self._previous
        status, now = pod.status, by_type(pod.status.conditions)
        if previous is None:
            self._add(birth_in(version))
        if not self.node:
            self._read_scheduling(version, now.get("PodScheduled"))
        if "running" not in self._reached and status.phase in ("Running", *_ENDED):
            started_at = start_time(pod)
            if started_at or status.phase == "Running":
                self._add(fact_in(version, "running", started_at))
        if "ended" not in self._first:
            if status.phase == "Pending" and self.node:
                self._read_stuck_containers(version)
            self._read_restarts(version)
            self._read_disruption(version, now.get("DisruptionTarget"))
            if status.phase in _ENDED:
                self._read_end(version, now)
        self._previous, self._before = pod, now

    def _read_scheduling(self, version: Version[Pod], condition: Condition | None) -> None:
        pod, earlier = version.state, self._before.get("PodScheduled")
        if pod.spec.node_name:
            self.node = pod.spec.node_name
            # A Pod that was created on its node has no condition until the kubelet adds one.
            created_there = None if self._previous else pod.metadata.creation_timestamp
            stamp = condition.last_transition_time if condition and condition.holds else created_there
            self._add(fact_in(version, "scheduled", stamp))
            return
        said_before = (earlier.reason, earlier.message) if earlier else None
        if condition and (condition.reason, condition.message) != said_before:
            type_ = "pending" if condition.reason == "SchedulingGated" else "unschedulable"
            stamp = None if earlier else condition.last_transition_time
            self._add(fact_in(version, type_, stamp, condition.reason, condition.message))
        nominated = pod.status.nominated_node_name
        if nominated and not (self._previous and self._previous.status.nominated_node_name == nominated):
            fact = fact_in(version, "nominated", None)
            fact.node = nominated
            self._add(fact)

    def _read_stuck_containers(self, version: Version[Pod]) -> None:
        for name, reason in stuck_containers(version.state):
            if name not in self._stuck:
                self._stuck.add(name)
                self._add(fact_in(version, "event", None, reason, f"Container {name} cannot start"))

    def _read_restarts(self, version: Version[Pod]) -> None:
        restarted = [each for each in containers_of(version.state) if each.restart_count]
        if not restarted or version.state.metadata.deletion_timestamp:
            return
        before = containers_of(self._previous) if self._previous else []
        earlier = {each.name: each.restart_count for each in before}
        for container in restarted:
            stopped = container.last_state.terminated if container.last_state else None
            times = container.restart_count - earlier.get(container.name, 0)
            # The kubelet also counts a restart when it loses the container of a Pod that it has ended.
            gone = stopped and stopped.reason == LOST and version.state.status.phase in _ENDED
            if times > 0 and stopped and stopped.exit_code and not gone:
                message = f"{describe_exit(container.name, stopped)}, and was restarted"
                fact = fact_in(version, "pod-failed", stopped.finished_at, stopped.reason, message)
                fact.count = times
                self._add(fact)

    def _read_disruption(self, version: Version[Pod], target: Condition | None) -> None:
        status = version.state.status
        if self._disruption and target and not target.holds and not version.state.metadata.deletion_timestamp:
            withdrawn, self._disruption = self._disruption, None
            withdrawn.type, withdrawn.eviction = "event", None
            withdrawn.message += " (not carried out)"
            self._spared_at = version.exact(target.last_transition_time)
        if self._disruption:
            return
        if target and flipped(target, self._before.get("DisruptionTarget")):
            if _had_ended_before(version.state, target):
                return
            fact = fact_of_flip(version, "pod-disrupted", target)
            fact.eviction = Evicted(by=_BY_CONDITION.get(target.reason, "other"), flipped=True)
        elif status.reason in _KUBELET_REASONS and not is_rejection(status.reason, status.message):
            fact = fact_in(version, "pod-disrupted", end_time(version.state), status.reason, status.message)
            fact.eviction = Evicted(by="kubelet", flipped=True)
        else:
            return
        self._disruption = fact
        self._add(fact)

    def _read_end(self, version: Version[Pod], now: Conditions) -> None:
        pod = version.state
        ended_at = end_time(pod)
        ended = fact_in(version, "ended", ended_at)
        was_stopping = self._previous and self._previous.metadata.deletion_timestamp
        stopped = was_stopping or _asked_to_stop_by(pod.metadata, ended.at) or "TerminationTarget" in now
        if not stopped and not self._disruption:
            self.ending = Ending(pod.status.phase.lower(), ended.at)
            if pod.status.phase == "Failed":
                failure = fact_in(version, "pod-failed", ended_at, *failure_of(pod))
                if is_rejection(pod.status.reason, pod.status.message):
                    # It fails by its node's doing, so it counts among that node's evictions.
                    self._rejection, failure.eviction = failure, Evicted(by="kubelet", flipped=True)
                self._add(failure)
            self._add(fact_in(version, "finished", ended_at, pod.status.phase))
        self._add(ended)

    def _pair_event(self, sighting: Sighting, by: str, reason: str) -> None:
        """A Pod is disrupted once, so an Event adds an eviction only if no condition told of one."""
        event = sighting.event
        parsed = parse_scheduler_preemption(event.message)
        # The scheduler can also take back a place that it had only promised. The Pod lives on.
        survives = bool(parsed and parsed.in_memory)
        if self._rejection or (not survives and self._was_not_carried_out(sighting.at)):
            return
        if by == AUTOSCALER and not self._disruption and self._scale_down_failed(sighting):
            return
        fact = None if survives else self._disruption
        if fact is None:
            fact = Fact("pod-disrupted", sighting.at, sighting.at, False, reason, event.message)
            fact.node, fact.eviction = self.node or event.host, Evicted(by=by)
            if by in _AUTOSCALERS and not fact.node:
                fact.node = next(
                    (each.event.host for each in self._life.events if each.event.reason == "Killing"), ""
                )
            insert(self.facts, fact)
            if not survives:
                self._disruption = fact
        # The condition does not say who called the eviction API.
        called_it = by in _AUTOSCALERS and abs(fact.at - sighting.times[-1]) <= _DISRUPTION_TIMEOUT
        if called_it and fact.eviction and fact.eviction.by == "eviction-api":
            fact.eviction.by, fact.message = by, event.message
        if fact.eviction and fact.eviction.by == by:
            fact.inferred = False
            if parsed:
                fact.node = fact.node or parsed.node
            if by == "scheduler":
                _name_preemptor(fact.eviction, event.related or (parsed.preemptor if parsed else Ref()))

    def _scale_down_failed(self, announced: Sighting) -> bool:
        """The autoscaler announces an eviction before it tries, and a PodDisruptionBudget may refuse."""
        failures = (each for each in self._life.events if each.event.reason == "ScaleDownFailed")
        return any(each.times[-1] >= announced.times[-1] for each in failures)

    def _was_not_carried_out(self, announced_at: datetime) -> bool:
        if announced_at < self._spared_at:
            return True
        if self._disruption:
            return False
        if self.ending and self.ending.at < announced_at:
            return True
        return any(
            each.observed_at > announced_at + _DISRUPTION_TIMEOUT
            and not each.state.metadata.deletion_timestamp
            and each.state.status.phase not in _ENDED
            for each in self._versions
        )

    def _complete(self, fact: Fact, details: Evicted) -> None:
        carried_out = fact is self._carried_out
        # The id stays the same when an Event tells who called the eviction API.
        means = "eviction-api" if details.by in _AUTOSCALERS else details.by
        details.id = eviction_id(identity(self._life.ref), means, None if carried_out else fact.at)
        for_critical_pod = fact.message.startswith("Preempted in order to admit critical pod")
        details.preemption = details.by == "scheduler" or for_critical_pod
        details.preemption_reason = fact.reason if details.preemption else None
        details.victim_priority = self._previous.spec.priority if self._previous else None
        details.nodes = [fact.node] if fact.node else []
        if means == "eviction-api":
            fact.actor = self._life.actor(fact.at, verbs=("create",), subresource="eviction")


def _name_preemptor(details: Evicted, preemptor: Ref) -> None:
    if not details.preemptor_uid:
        details.preemptor_uid = preemptor.uid or None
        details.preemptor_namespace, details.preemptor_name = (
            preemptor.namespace or None,
            preemptor.name or None,
        )


def _asked_to_stop_by(metadata: Metadata, moment: datetime) -> bool:
    """The deletion's timestamp is its deadline: the time of asking plus the grace period."""
    deadline = metadata.deletion_timestamp
    return (
        deadline is not None and (deadline - moment).total_seconds() <= metadata.deletion_grace_period_seconds
    )


def _had_ended_before(pod: Pod, target: Condition) -> bool:
    """A drain marks finished Pods too. The kubelet marks a Pod only as it ends it."""
    if pod.status.phase not in _ENDED or target.reason == "TerminationByKubelet":
        return False
    ended_at, marked_at = end_time(pod), target.last_transition_time
    return bool(ended_at and marked_at and ended_at < marked_at)
