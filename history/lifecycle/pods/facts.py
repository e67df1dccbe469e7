"""A Pod's life: scheduling, running, and how it ended."""

from datetime import datetime

from history.journal.spans import Spans
from history.kubernetes.containers import (
    CONTAINER_LOST,
    containers_of,
    describe_exit,
    end_time,
    failure_of,
    start_time,
    stuck_containers,
)
from history.kubernetes.messages.nodes import is_rejection
from history.kubernetes.objects import ENDED_PHASES, Condition, Conditions, Metadata, Pod, by_type
from history.lifecycle.facts import (
    Ending,
    Fact,
    birth_in,
    fact_in,
    fact_of_deletion,
    facts_of_restore,
    keep_causal,
    never_decrease,
    undo,
)
from history.lifecycle.gaps import fact_of_loss, known_until, lost_for_good
from history.lifecycle.life import Life, Version
from history.lifecycle.pods.disruptions import Disruptions
from history.times import NEVER


class PodFacts:
    def __init__(self, life: Life[Pod], spans: Spans) -> None:
        self.facts: list[Fact] = []
        self.node = ""
        # Set only if the Pod ended by itself, not because it was being stopped.
        self.ending: Ending | None = None
        self._life = life
        # By type.
        self._first: dict[str, Fact] = {}
        # The types of the facts that no restore has taken back.
        self._reached: set[str] = set()
        self._disruptions = Disruptions(life)
        self._previous: Pod | None = None
        self._before: Conditions = {}
        self._stuck: set[str] = set()
        for version in life.versions:
            if version.restored:
                self._go_on_from(version)
            self._read(version)
        if deletion := life.deletion:
            self._add(fact_of_deletion(deletion))
        self._pair_events(NEVER)
        never_decrease(self.facts)
        for fact in self.facts:
            if fact.eviction:
                self._disruptions.complete(fact, fact.eviction)
        self.awaits_confirmation = self._disruptions.awaits_confirmation
        # From this time on a gap hides its state. At most its deletion is known.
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
        if self.unknown_since and not (self._disruptions.standing and self.ended_at):
            return "unknown"
        if self.ended_at:
            return "disrupted" if self._disruptions.standing else "deleted"
        if "running" in self._reached:
            return "running"
        if "scheduled" in self._reached:
            return "scheduled"
        if scheduling := self._before.get("PodScheduled"):
            return "gated" if scheduling.reason == "SchedulingGated" else "unschedulable"
        return "pending"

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
        undone = ("deleted",) if pod.status.phase in ENDED_PHASES else ("deleted", "ended", "finished")
        now = by_type(pod.status.conditions)
        target = now.get("DisruptionTarget")
        if pod.status.phase not in ENDED_PHASES:
            if not (target and target.holds):
                self._pair_events(at)
                self._disruptions.start_over(at)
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
        self._disruptions.pair_events(self.facts, until, self.node, self.ending)

    def _read(self, version: Version[Pod]) -> None:
        pod, previous = version.state, self._previous
        status, now = pod.status, by_type(pod.status.conditions)
        if previous is None:
            self._add(birth_in(version))
        if not self.node:
            self._read_scheduling(version, now.get("PodScheduled"))
        if "running" not in self._reached and status.phase in ("Running", *ENDED_PHASES):
            started_at = start_time(pod)
            if started_at or status.phase == "Running":
                self._add(fact_in(version, "running", started_at))
        if "ended" not in self._first:
            if status.phase == "Pending" and self.node:
                self._read_stuck_containers(version)
            self._read_restarts(version)
            target, before = now.get("DisruptionTarget"), self._before.get("DisruptionTarget")
            if disruption := self._disruptions.read(version, target, before):
                self._add(disruption)
            if status.phase in ENDED_PHASES:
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
            gone = stopped and stopped.reason == CONTAINER_LOST and version.state.status.phase in ENDED_PHASES
            if times > 0 and stopped and stopped.exit_code and not gone:
                message = f"{describe_exit(container.name, stopped)}, and was restarted"
                fact = fact_in(version, "pod-failed", stopped.finished_at, stopped.reason, message)
                fact.count = times
                self._add(fact)

    def _read_end(self, version: Version[Pod], now: Conditions) -> None:
        pod = version.state
        ended_at = end_time(pod)
        ended = fact_in(version, "ended", ended_at)
        was_stopping = self._previous and self._previous.metadata.deletion_timestamp
        stopped = was_stopping or _asked_to_stop_by(pod.metadata, ended.at) or "TerminationTarget" in now
        if not stopped and not self._disruptions.standing:
            self.ending = Ending(pod.status.phase.lower(), ended.at)
            if pod.status.phase == "Failed":
                failure = fact_in(version, "pod-failed", ended_at, *failure_of(pod))
                if is_rejection(pod.status.reason, pod.status.message):
                    self._disruptions.count_rejection(failure)
                self._add(failure)
            self._add(fact_in(version, "finished", ended_at, pod.status.phase))
        self._add(ended)


def _asked_to_stop_by(metadata: Metadata, moment: datetime) -> bool:
    """The deletion's timestamp is its deadline: the time of asking plus the grace period."""
    deadline = metadata.deletion_timestamp
    return (
        deadline is not None and (deadline - moment).total_seconds() <= metadata.deletion_grace_period_seconds
    )
