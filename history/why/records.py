"""What an explanation may know. The store supplies it, already cut off at the moment asked about."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Generic, NamedTuple, Protocol

from history.admission.tree import Balance
from history.contract.evictions import Eviction
from history.contract.wire import Reference
from history.kubernetes.events import Event
from history.kubernetes.objects import Owner, Pod, Workload
from history.kubernetes.quantities import Amounts
from history.kubernetes.specs import Spec
from history.lifecycle.facts import Fact
from history.lifecycle.life import Life, S
from history.lifecycle.revisions import Revision
from history.lifecycle.workload.rows import Attempt, Charge, Phase


class Heard(NamedTuple):
    """An Event, as far as it had gone."""

    event: Event
    first_at: datetime
    last_at: datetime
    times: int


class Story(Generic[S]):
    """One object's life up to `until`."""

    def __init__(
        self, reference: Reference, life: Life[S], facts: list[Fact], until: datetime, *, events: bool
    ) -> None:
        self.reference, self.created_at, self.life = reference, life.created_at, life
        self.facts = [
            fact
            for fact in facts
            if fact.at <= until and (events or not (fact.hearsay and fact.type == "pending"))
        ]
        self.heard: list[Heard] = []
        for sighting in life.events if events else ():
            if times := [at for at in sighting.times if at <= until]:
                count = sighting.event.count if times == sighting.times else len(times)
                self.heard.append(Heard(sighting.event, times[0], times[-1], count))
        self.heard.sort(key=lambda each: each.last_at)
        self.versions = [each for each in life.versions if each.observed_at <= until]

    def last(self, *types: str) -> Fact | None:
        return next((fact for fact in reversed(self.facts) if fact.type in types), None)

    def events(self, *reasons: str) -> list[Heard]:
        return [each for each in self.heard if each.event.reason in reasons]

    def seen(self, moment: datetime) -> S | None:
        """Its state then, if one had been observed."""
        return next((each.state for each in reversed(self.versions) if each.observed_at <= moment), None)

    def asked(self, moment: datetime) -> S | None:
        """For its spec, which the first state observed also tells of the time before."""
        version = self.life.as_of(moment)
        return version.state if version else None


class PodSpan(NamedTuple):
    uid: str
    created_at: datetime
    unschedulable_at: datetime | None
    scheduled_at: datetime | None
    running_at: datetime | None
    ended_at: datetime | None
    failed: bool


class Disruption(NamedTuple):
    """The latest of `pods` evictions of a job's Pods for one reason."""

    eviction: Eviction
    pods: int


class Pods(NamedTuple):
    """A job's Pods, oldest first, and the owners that make them."""

    spans: list[PodSpan]
    owners: list[Story[Owner]]
    disruptions: list[Disruption]
    # False if the caller may not see them.
    visible: bool = True


class Queued(NamedTuple):
    """A Workload's passage through Kueue."""

    story: Story[Workload]
    phases: list[Phase]
    attempts: list[Attempt]
    charges: list[Charge]
    # The latest of Kueue's evictions, oldest first, and how many of them all were preemptions.
    evictions: list[Eviction]
    preemption_count: int
    # Whether its Pods are on record. If not, that none ran is not known.
    pods_known: bool


class Aftermath(NamedTuple):
    """What became of a preemptor."""

    outcome: str | None
    ran: bool
    preempted_by: Reference | None
    other_victims: list[Reference]
    other_victim_count: int


class Held(Protocol):
    @property
    def workload_uid(self) -> str: ...
    @property
    def cluster_queue(self) -> str: ...
    @property
    def flavor(self) -> str: ...
    @property
    def resource(self) -> str: ...
    @property
    def amount(self) -> float: ...


class Records(Protocol):
    """One cluster's history, for what the subject's own story does not tell."""

    def watched(self, kind: str, moment: datetime) -> bool:
        """Whether an object of this kind that is not on record can be taken not to have existed."""

    def setting(self, kind: str, name: str, moment: datetime, namespace: str = "") -> Revision | None: ...

    def last_edit(
        self, kind: str, name: str, moment: datetime, value: Callable[[Spec], object], namespace: str = ""
    ) -> Revision | None:
        """The revision in which this part of the spec became what it was at that moment."""

    def nodes(self, moment: datetime) -> Sequence[Revision]: ...

    def reserved(self, moment: datetime) -> Mapping[str, Amounts]:
        """By node, what its Pods requested."""

    def quota(self, moment: datetime) -> tuple[Balance, Sequence[Held]]: ...

    def held_throughout(self, uids: Sequence[str], since: datetime, until: datetime) -> bool:
        """Whether each of these Workloads had one reservation for the whole of that time."""

    def references(self, uids: Iterable[str]) -> Mapping[str, Reference]: ...

    def head_of(self, cluster_queue: str, moment: datetime) -> str | None:
        """The UID of the waiting Workload that Kueue would try first."""

    def pods(self, uids: Iterable[str]) -> list[Story[Pod]]: ...

    def aftermath(self, preemption: Eviction) -> Aftermath | None:
        """None if the preemptor is unknown, or not the caller's to see."""
