"""What an explanation may know. The store supplies it, already cut off at the moment asked about."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, Protocol, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, replace

from history.admission.record.sweep import Sweep
from history.contract.decisions.evictions import Eviction
from history.contract.wire import Reference
from history.kubernetes.objects import Workload
from history.kubernetes.quantities import Amounts
from history.kubernetes.specs import Spec
from history.lifecycle.revisions import Revision
from history.lifecycle.view import LifeView
from history.lifecycle.workload.rows import Attempt, Charge, Phase, Wait

T = TypeVar("T", bound=Struct)

_LONGEST_QUOTE = 300


class PodSpan(NamedTuple):
    uid: str
    created_at: datetime
    unschedulable_at: datetime | None
    scheduled_at: datetime | None
    running_at: datetime | None
    ended_at: datetime | None
    # Its state, once it has ended.
    ending: str | None


class Pods(NamedTuple):
    """A job's Pods, oldest first, and the owners that make them."""

    spans: list[PodSpan]
    owners: list[LifeView]
    # For each way in which Pods were evicted: the latest eviction, and how many there were.
    disruptions: list[tuple[Eviction, int]]


class EvictionLink(NamedTuple):
    """Who stopped whom. The UIDs may be other tenants', so an answer must name them by their references."""

    victim: str
    preemptor: str | None
    at: datetime
    preemption: bool
    attempt: int | None
    # When the victim gave up its quota, if it had.
    released_at: datetime | None


class Queued(NamedTuple):
    """A Workload's passage through Kueue. Every list is oldest first."""

    view: LifeView
    phases: list[Phase]
    waits: list[Wait]
    attempts: list[Attempt]
    charges: list[Charge]
    # Kueue's latest evictions in full, and all of them as links.
    evictions: list[Eviction]
    links: list[EvictionLink]
    # On MultiKueue workers.
    copies: Sequence["Part"] = ()
    # By an eviction's id, the copy or variant whose Pods it stopped.
    stopped: Mapping[str, "Echo"] = {}
    # It is a slice that was to make its job larger.
    grows: bool = False


class Part(NamedTuple):
    """One of a job's Workloads, with the record of its own cluster."""

    inquiry: "Inquiry"
    queued: Queued
    pods: Pods

    @property
    def cluster(self) -> str:
        return self.queued.view.reference.cluster


class Echo(NamedTuple):
    """An eviction as another of the job's Workloads has it."""

    part: Part
    eviction: Eviction


def as_it_stood(interval: T, at: datetime) -> T:
    """One of a Workload's intervals, without the times that were still to come."""
    later = {
        name: None for name, each in asdict(interval).items() if isinstance(each, datetime) and each > at
    }
    # Until Kueue gave a phase's cause, it had none.
    return replace(interval, **later, **({"cause": "unevaluated"} if "explained_at" in later else {}))


class Viewer(Protocol):
    """What the caller may see of one cluster."""

    def may_list(self, kind: str, namespace: str = "") -> bool: ...

    def sees(self, workload: Workload) -> bool: ...

    def references(self, uids: Iterable[str]) -> Mapping[str, Reference]: ...


class Records(Viewer, Protocol):
    """One cluster's history, for what the subject's own life does not tell."""

    def shown(self, message: str) -> str:
        """One of the cluster's messages, less what it says of other tenants."""

    def watched(self, kind: str, moment: datetime) -> bool:
        """Whether an object of this kind that is not on record can be taken not to have existed."""

    def counted_until(self, started_at: datetime) -> datetime:
        """How far a wait that goes on is counted: up to the moment, unless the watch had stopped."""

    def revision(self, kind: str, name: str, moment: datetime, namespace: str = "") -> Revision | None: ...

    def revisions_before(self, revision: Revision) -> Sequence[Revision]:
        """The latest few, oldest first."""

    def nodes(self, moment: datetime) -> Sequence[Revision]: ...

    def reserved(self, moment: datetime) -> Mapping[str, Amounts]:
        """By node, what its Pods requested."""

    def sweep(self, cluster_queue: str, since: datetime, until: datetime) -> Sweep:
        """Of its cohort tree, with nothing hidden."""

    def views(self, uids: Iterable[str]) -> list[LifeView]: ...

    def variants(self, uid: str) -> list[str]: ...

    def suffered_by(self, victims: Sequence[str]) -> list[EvictionLink]: ...

    def caused_by(self, preemptor: str) -> list[EvictionLink]: ...

    def attempts(self, uids: Sequence[str]) -> Mapping[str, list[Attempt]]: ...

    def outcome(self, uid: str) -> str | None:
        """Of a Workload that had ended."""

    def pod_spans(self, uids: Sequence[str]) -> list[PodSpan]: ...


@dataclass
class Inquiry:
    records: Records
    at: datetime
    unknowns: list[str] = field(default_factory=list)

    def note_unknown(self, unknown: str) -> None:
        """Owns up to something that the record cannot tell."""
        if unknown not in self.unknowns:
            self.unknowns.append(unknown)

    def quote(self, message: str, lead: str = "") -> str:
        """The cluster's words within a sentence of ours. Nothing, if it said nothing."""
        text = " ".join(self.records.shown(message).split()) if message else ""
        if len(text) > _LONGEST_QUOTE:
            text = text[:_LONGEST_QUOTE] + " ..."
        return f'{lead}"{text}"' if text else ""

    def revision(self, kind: str, name: str, moment: datetime, namespace: str = "") -> Revision | None:
        """None also if the caller may not list its kind."""
        allowed = name and self.records.may_list(kind, namespace)
        return self.records.revision(kind, name, moment, namespace) if allowed else None

    def last_edit(self, revision: Revision, value: Callable[[Spec], object]) -> Revision | None:
        """The revision in which this part of the spec became what it is in this one, if that is known."""
        for earlier in reversed(self.records.revisions_before(revision)):
            if value(earlier.spec) != value(revision.spec):
                return revision
            revision = earlier
        return revision if revision.number == 1 else None
