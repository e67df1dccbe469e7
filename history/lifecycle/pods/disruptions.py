"""Whether a Pod was disrupted, and by whom: from its conditions, and from the Events that add to them."""

from datetime import datetime, timedelta

from history.journal.observations import identity
from history.kubernetes.containers import (
    end_time,
)
from history.kubernetes.events import Event
from history.kubernetes.messages.eviction import parse_scheduler_preemption
from history.kubernetes.messages.nodes import AUTOSCALER, KARPENTER, evicting_autoscaler, is_rejection
from history.kubernetes.objects import ENDED_PHASES, Condition, Pod, Ref
from history.lifecycle.facts import (
    Ending,
    Evicted,
    Fact,
    eviction_id,
    fact_in,
    fact_of_flip,
    flipped,
    insert,
)
from history.lifecycle.life import Life, Version
from history.lifecycle.sightings import Sighting
from history.times import EPOCH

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


class Disruptions:
    """A Pod is disrupted once, unless a restore of etcd brings it back to life."""

    def __init__(self, life: Life[Pod]) -> None:
        # The disruption that has been neither withdrawn nor undone by a restore.
        self.standing: Fact | None = None
        self._life = life
        # The kubelet's refusal to start the Pod.
        self._rejection: Fact | None = None
        # The first disruption or rejection that took effect.
        self._carried_out: Fact | None = None
        # When a disruption was last withdrawn.
        self._spared_at = EPOCH
        # The last restore that brought the Pod back, and its versions since.
        self._since = EPOCH
        self._versions: list[Version[Pod]] = []

    @property
    def awaits_confirmation(self) -> bool:
        """Only an Event says that the Pod was disrupted, so any later version may show that it was not."""
        return bool(self.standing and self.standing.eviction and not self.standing.eviction.flipped)

    def start_over(self, restored_at: datetime) -> None:
        self.standing = self._rejection = None
        self._since, self._versions = restored_at, []

    def read(self, version: Version[Pod], target: Condition | None, before: Condition | None) -> Fact | None:
        """The disruption that this version is the first to show. The conditions are DisruptionTarget."""
        self._versions.append(version)
        pod, status = version.state, version.state.status
        if self.standing and target and not target.holds and not pod.metadata.deletion_timestamp:
            withdrawn, self.standing = self.standing, None
            withdrawn.type, withdrawn.eviction = "event", None
            withdrawn.message += " (not carried out)"
            self._spared_at = version.exact(target.last_transition_time)
        if self.standing:
            return None
        if target and flipped(target, before):
            if _had_ended_before(pod, target):
                return None
            self.standing = fact_of_flip(version, "pod-disrupted", target)
            self.standing.eviction = Evicted(by=_BY_CONDITION.get(target.reason, "other"), flipped=True)
        elif status.reason in _KUBELET_REASONS and not is_rejection(status.reason, status.message):
            self.standing = fact_in(version, "pod-disrupted", end_time(pod), status.reason, status.message)
            self.standing.eviction = Evicted(by="kubelet", flipped=True)
        return self.standing

    def count_rejection(self, failure: Fact) -> None:
        """The Pod fails by its node's doing, so that counts among the node's evictions."""
        self._rejection, failure.eviction = failure, Evicted(by="kubelet", flipped=True)

    def pair_events(self, facts: list[Fact], until: datetime, node: str, ending: Ending | None) -> None:
        """An Event adds to the disruption that a condition told of. With none, it inserts one in `facts`."""
        for sighting in self._life.events:
            if self._since <= sighting.at < until and (told := disruption_told_by(sighting.event)):
                self._pair_event(facts, sighting, told, node, ending)
        self._carried_out = self._carried_out or self.standing or self._rejection

    def _pair_event(
        self, facts: list[Fact], sighting: Sighting, told: tuple[str, str], node: str, ending: Ending | None
    ) -> None:
        event, (by, reason) = sighting.event, told
        parsed = parse_scheduler_preemption(event.message)
        # The scheduler can also take back a place that it had only promised. The Pod lives on.
        survives = bool(parsed and parsed.in_memory)
        if self._rejection or (not survives and self._was_not_carried_out(sighting.at, ending)):
            return
        if by == AUTOSCALER and not self.standing and self._scale_down_failed(sighting):
            return
        fact = None if survives else self.standing
        if fact is None:
            fact = Fact("pod-disrupted", sighting.at, sighting.at, False, reason, event.message)
            fact.node, fact.eviction = node or event.host, Evicted(by=by)
            if by in _AUTOSCALERS and not fact.node:
                killings = (each.event for each in self._life.events if each.event.reason == "Killing")
                fact.node = next((each.host for each in killings), "")
            insert(facts, fact)
            if not survives:
                self.standing = fact
        # The condition does not say who called the eviction API.
        called_it = by in _AUTOSCALERS and abs(fact.at - sighting.times[-1]) <= _DISRUPTION_TIMEOUT
        if called_it and fact.eviction and fact.eviction.by == "eviction-api":
            fact.eviction.by, fact.message = by, event.message
        if fact.eviction and fact.eviction.by == by:
            fact.inferred = False
            if parsed:
                fact.node = fact.node or parsed.node
            if by == "scheduler" and not fact.eviction.preemptor_uid:
                fact.eviction.name_preemptor(event.related or (parsed.preemptor if parsed else Ref()))

    def _scale_down_failed(self, announced: Sighting) -> bool:
        """The autoscaler announces an eviction before it tries, and a PodDisruptionBudget may refuse."""
        failures = (each for each in self._life.events if each.event.reason == "ScaleDownFailed")
        return any(each.times[-1] >= announced.times[-1] for each in failures)

    def _was_not_carried_out(self, announced_at: datetime, ending: Ending | None) -> bool:
        if announced_at < self._spared_at:
            return True
        if self.standing:
            return False
        if ending and ending.at < announced_at:
            return True
        return any(
            each.observed_at > announced_at + _DISRUPTION_TIMEOUT
            and not each.state.metadata.deletion_timestamp
            and each.state.status.phase not in ENDED_PHASES
            for each in self._versions
        )

    def complete(self, fact: Fact, details: Evicted) -> None:
        """Fills in the rest of an eviction, once all versions and Events are read."""
        carried_out = fact is self._carried_out
        # The id stays the same when an Event tells who called the eviction API.
        means = "eviction-api" if details.by in _AUTOSCALERS else details.by
        details.id = eviction_id(identity(self._life.ref), means, None if carried_out else fact.at)
        for_critical_pod = fact.message.startswith("Preempted in order to admit critical pod")
        details.preemption = details.by == "scheduler" or for_critical_pod
        details.preemption_reason = fact.reason if details.preemption else None
        details.victim_priority = self._life.versions[-1].state.spec.priority if self._life.versions else None
        details.nodes = [fact.node] if fact.node else []
        if means == "eviction-api":
            fact.actor = self._life.actor(fact.at, verbs=("create",), subresource="eviction")


def _had_ended_before(pod: Pod, target: Condition) -> bool:
    """A drain marks finished Pods too. The kubelet marks a Pod only as it ends it."""
    if pod.status.phase not in ENDED_PHASES or target.reason == "TerminationByKubelet":
        return False
    ended_at, marked_at = end_time(pod), target.last_transition_time
    return bool(ended_at and marked_at and ended_at < marked_at)
