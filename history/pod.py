"""A Pod's life: scheduling, running, and how it was disrupted or failed."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from history.dossier import Dossier, Version
from history.facts import Evicted, Fact, fact_in, fact_of_flip, flipped, insert, keep_causal, never_decrease
from history.messages.eviction import parse_scheduler_preemption
from history.objects import Condition, ContainerStatus, Pod, Terminated, by_type
from history.observations import Event, identity
from history.workload.evictions import eviction_id
from history.workload.life import Ending

_BY_CONDITION = {
    "PreemptionByScheduler": "scheduler",
    "PreemptionByKubeScheduler": "scheduler",
    "DeletionByTaintManager": "taint",
    "EvictionByEvictionAPI": "eviction-api",
    "TerminationByKubelet": "kubelet",
    "DeletionByPodGC": "pod-gc",
}
_KUBELET_REASONS = ("Evicted", "Terminated", "Shutdown", "Preempting")
# The kubelet also says Evicted when it refuses a Pod that never ran there.
_REFUSALS = ("The node had condition", "Pod was rejected")
# Kubernetes withdraws a disruption that is not carried out within two minutes.
_DISRUPTION_TIMEOUT = timedelta(minutes=3)
_ENDED = ("Succeeded", "Failed")


def disruption_told_by(event: Event) -> tuple[str, str] | None:
    """Who disrupted the Pod according to this Event, and the reason that its condition would give."""
    if event.reason == "Preempted":
        return "scheduler", "PreemptionByScheduler"
    if event.reason == "TaintManagerEviction" and event.message.startswith("Marking for deletion"):
        return "taint", "DeletionByTaintManager"
    if event.reason in ("Evicted", "Preempting") and event.reporter == "kubelet":
        return None if event.message.startswith(_REFUSALS) else ("kubelet", "TerminationByKubelet")
    return None


class PodLife:
    def __init__(self, dossier: Dossier[Pod]) -> None:
        self.facts: list[Fact] = []
        self.node = ""
        # Set only if the Pod ended by itself, not because it was being stopped.
        self.ending: Ending | None = None
        self._dossier = dossier
        self._first: dict[str, Fact] = {}
        self._disruption: Fact | None = None
        self._previous: Pod | None = None
        self._before: dict[str, Condition] = {}
        for version in dossier.versions:
            self._read(version)
        if deletion := dossier.deletion:
            self._add(Fact("deleted", deletion.at, deletion.at, deletion.inferred, stamped=False))
        keep_causal(self.facts)
        self._pair_events()
        never_decrease(self.facts)
        for fact in self.facts:
            if fact.eviction:
                self._complete(fact, fact.eviction)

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
        if self.ended_at:
            return "disrupted" if self._disruption else "deleted"
        if "running" in self._first or "scheduled" in self._first:
            return "running" if "running" in self._first else "scheduled"
        scheduling = self._before.get("PodScheduled")
        return (
            "pending"
            if not scheduling
            else "gated"
            if scheduling.reason == "SchedulingGated"
            else "unschedulable"
        )

    def _add(self, fact: Fact) -> None:
        fact.node = fact.node or self.node
        self.facts.append(fact)
        self._first.setdefault(fact.type, fact)

    def _read(self, version: Version[Pod]) -> None:
        pod, previous = version.state, self._previous
        status, now = pod.status, by_type(pod.status.conditions)
        if previous is None:
            self._add(fact_in(version, "queued", pod.metadata.creation_timestamp))
        if not self.node:
            self._read_scheduling(version, now.get("PodScheduled"))
        if "running" not in self._first and status.phase in ("Running", *_ENDED):
            started_at = min(_start_times(status.container_statuses), default=None)
            if started_at or status.phase == "Running":
                self._add(fact_in(version, "running", started_at))
        if "ended" not in self._first:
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
        if condition and (
            not earlier or (earlier.reason, earlier.message) != (condition.reason, condition.message)
        ):
            type_ = "pending" if condition.reason == "SchedulingGated" else "unschedulable"
            stamp = None if earlier else condition.last_transition_time
            self._add(fact_in(version, type_, stamp, condition.reason, condition.message))
        nominated = pod.status.nominated_node_name
        if nominated and not (self._previous and self._previous.status.nominated_node_name == nominated):
            fact = fact_in(version, "nominated", None)
            fact.node = nominated
            self._add(fact)

    def _read_restarts(self, version: Version[Pod]) -> None:
        restarted = [each for each in _containers(version.state) if each.restart_count]
        if not restarted or version.state.metadata.deletion_timestamp:
            return
        earlier = (
            {each.name: each.restart_count for each in _containers(self._previous)} if self._previous else {}
        )
        for container in restarted:
            stopped = container.last_state.terminated if container.last_state else None
            times = container.restart_count - earlier.get(container.name, 0)
            if times > 0 and stopped and stopped.exit_code:
                message = f"{_describe_exit(container.name, stopped)}, and was restarted"
                fact = fact_in(version, "pod-failed", stopped.finished_at, stopped.reason, message)
                fact.count = times
                self._add(fact)

    def _read_disruption(self, version: Version[Pod], target: Condition | None) -> None:
        status = version.state.status
        if self._disruption and target and not target.holds and not version.state.metadata.deletion_timestamp:
            withdrawn, self._disruption = self._disruption, None
            withdrawn.type, withdrawn.eviction = "event", None
            withdrawn.message += " (not carried out)"
        if self._disruption:
            return
        if target and flipped(target, self._before.get("DisruptionTarget")):
            fact = fact_of_flip(version, "pod-disrupted", target)
            fact.eviction = Evicted(by=_BY_CONDITION.get(target.reason, "other"), flipped=True)
        elif status.reason in _KUBELET_REASONS and not status.message.startswith(_REFUSALS):
            fact = fact_in(version, "pod-disrupted", _end_time(version.state), status.reason, status.message)
            fact.eviction = Evicted(by="kubelet", flipped=True)
        else:
            return
        self._disruption = fact
        self._add(fact)

    def _read_end(self, version: Version[Pod], now: dict[str, Condition]) -> None:
        pod, metadata = version.state, version.state.metadata
        ended = fact_in(version, "ended", _end_time(pod))
        stopping = bool(self._previous and self._previous.metadata.deletion_timestamp)
        if metadata.deletion_timestamp and not stopping:
            asked_at = metadata.deletion_timestamp - timedelta(seconds=metadata.deletion_grace_period_seconds)
            stopping = ended.at >= asked_at
        if not (stopping or self._disruption or "TerminationTarget" in now):
            self.ending = Ending(pod.status.phase.lower(), ended.at)
            if pod.status.phase == "Failed":
                self._add(fact_in(version, "pod-failed", _end_time(pod), *_failure(pod)))
            self._add(fact_in(version, "finished", _end_time(pod), pod.status.phase))
        self._add(ended)

    def _pair_events(self) -> None:
        """A Pod is disrupted once, so an Event adds an eviction only if no condition told of one."""
        versions = self._dossier.versions
        for sighting in self._dossier.events:
            event = sighting.event
            told = disruption_told_by(event)
            if told is None:
                continue
            parsed = parse_scheduler_preemption(event.message)
            spared = bool(parsed and parsed.in_memory)
            fact = None if spared else self._disruption
            if fact is None:
                outlived = any(
                    each.observed_at > sighting.at + _DISRUPTION_TIMEOUT
                    and not each.state.metadata.deletion_timestamp
                    and each.state.status.phase not in _ENDED
                    for each in versions
                )
                if not spared and (outlived or (self.ending and self.ending.at < sighting.at)):
                    continue
                fact = Fact("pod-disrupted", sighting.at, sighting.at, False, told[1], event.message)
                fact.node, fact.eviction = self.node or event.host, Evicted(by=told[0])
                insert(self.facts, fact)
                self._disruption = self._disruption if spared else fact
            if fact.eviction and fact.eviction.by == told[0]:
                fact.inferred = False
                preemptor = event.related or (parsed.preemptor if parsed else None)
                if told[0] == "scheduler" and preemptor and not fact.eviction.preemptor_uid:
                    fact.eviction.preemptor_uid = preemptor.uid or None
                    fact.eviction.preemptor_namespace = preemptor.namespace or None
                    fact.eviction.preemptor_name = preemptor.name or None
                fact.node = fact.node or (parsed.node if parsed else "")

    def _complete(self, fact: Fact, details: Evicted) -> None:
        carried_out = fact is self._disruption
        details.id = eviction_id(identity(self._dossier.ref), details.by, None if carried_out else fact.at)
        for_critical_pod = fact.message.startswith("Preempted in order to admit critical pod")
        details.preemption = details.by == "scheduler" or for_critical_pod
        details.preemption_reason = fact.reason if details.preemption else None
        details.victim_priority = self._previous.spec.priority if self._previous else None
        details.nodes = [fact.node] if fact.node else []
        if details.by == "eviction-api":
            fact.actor = self._dossier.actor(fact.at, verbs=("create",), subresource="eviction")


def _containers(pod: Pod) -> list[ContainerStatus]:
    return pod.status.init_container_statuses + pod.status.container_statuses


def _start_times(containers: list[ContainerStatus]) -> Iterator[datetime]:
    for container in containers:
        for state in (container.state, container.last_state):
            started = state and (state.running or state.terminated)
            # A container that could not start is given the time 0.
            if started and started.started_at and started.started_at.year > 1970:
                yield started.started_at


def _terminations(pod: Pod) -> Iterator[tuple[str, Terminated]]:
    return (
        (each.name, each.state.terminated)
        for each in _containers(pod)
        if each.state and each.state.terminated
    )


def _end_time(pod: Pod) -> datetime | None:
    """When its last container stopped, if all of them say."""
    statuses = pod.status.container_statuses
    if any(each.state and each.state.running for each in statuses):
        return None
    times = [stopped.finished_at for _, stopped in _terminations(pod) if stopped.finished_at]
    return max(times) if times and max(times).year > 1970 else None


def _describe_exit(container: str, stopped: Terminated) -> str:
    killed = " (out of memory)" if stopped.reason == "OOMKilled" else ""
    return f"Container {container} exited with code {stopped.exit_code}{killed}"


def _failure(pod: Pod) -> tuple[str, str]:
    if pod.status.reason:
        return pod.status.reason, pod.status.message
    failed = [(name, stopped) for name, stopped in _terminations(pod) if stopped.exit_code]
    if not failed:
        return "Failed", pod.status.message
    name, stopped = min(
        failed, key=lambda each: each[1].finished_at.timestamp() if each[1].finished_at else 0
    )
    return stopped.reason or "Error", _describe_exit(name, stopped)
