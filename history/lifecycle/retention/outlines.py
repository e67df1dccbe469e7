"""The little that retention must know of one subject, read from its own entries alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from history.journal.observations import Observation, identity, name_identity, subject_of
from history.journal.spans import Spans
from history.kubernetes.events import Event
from history.kubernetes.messages.eviction import parse_preemption, parse_scheduler_preemption
from history.kubernetes.objects import ENDED_PHASES, STATES, Owner, Pod, Ref, State, Workload
from history.kubernetes.workloads import is_elastic, is_pod_group, is_true
from history.lifecycle.life import Life
from history.lifecycle.names import Lifetime
from history.lifecycle.owners import owner_ending
from history.lifecycle.pods.links import job_key, workload_name_of
from history.lifecycle.retention.kinds import CONFIG_KINDS, PERMANENT_KINDS
from history.lifecycle.sightings import mentioned_by
from history.times import NEVER


class Loose(NamedTuple):
    """An entry that need not share its subject's fate."""

    seq: int
    observation: Observation


@dataclass(slots=True)
class Outline:
    who: str
    ref: Ref
    # None for entries that gave only a name, and for an object that only the audit log tells of.
    lifetime: Lifetime | None = None
    # `deleted`, `finished`, `lost`, `unseen` if no state of it is on record, or `alive`.
    fate: str = "unseen"
    last_at: datetime | None = None
    # The positions of the entries that stay and go with it.
    positions: list[int] = field(default_factory=list)
    loose: list[Loose] = field(default_factory=list)
    owner: str | None = None
    preemptors: tuple[str, ...] = ()
    # The names of the Workloads that Events say it created.
    created: tuple[str, ...] = ()
    workload_name: str | None = None
    job_key: str | None = None
    scheduled_at: datetime | None = None
    pod_group: bool = False
    elastic: bool = False

    def take(self, seq: int, observation: Observation) -> None:
        self.positions.append(seq)
        self.heard_of(observation.observed_at)
        if preemptors := tuple(each for each in preemptors_in(observation) if each not in self.preemptors):
            self.preemptors += tuple(set(preemptors))

    def heard_of(self, at: datetime) -> None:
        self.last_at = max(at, self.last_at or at)


def outline_of(
    entries: Sequence[tuple[int, Observation]], moment: datetime, spans_of: Callable[[str], Spans]
) -> Outline:
    ref = subject_of(entries[0][1])
    outline = Outline(identity(ref), ref)
    by_name = outline.who == name_identity(ref)
    life: Life[Any] = Life([observation for _, observation in entries])
    if life.versions:
        _read_states(outline, life, moment, spans_of)
    elif life.exists and not by_name:
        outline.lifetime = life.lifetime(outline.who)
    for seq, observation in entries:
        seen = observation.object
        if isinstance(seen, Event) and (named := mentioned_by(seen)) and not named.uid:
            outline.created += (name_identity(named),)
        of_config = isinstance(seen, Event) and outline.ref.kind in CONFIG_KINDS
        if (by_name and not life.versions) or of_config or victim_named(observation):
            outline.loose.append(Loose(seq, observation))
        else:
            outline.take(seq, observation)
    if outline.ref.kind in PERMANENT_KINDS:
        outline.fate = "alive"
    return outline


def _read_states(
    outline: Outline, life: Life[Any], moment: datetime, spans_of: Callable[[str], Spans]
) -> None:
    state = life.versions[-1].state
    outline.ref, outline.lifetime = life.ref, life.lifetime(outline.who)
    outline.owner = life.owner.uid if life.owner else None
    if life.deletion:
        outline.fate = "deleted" if life.deletion.at < moment else "alive"
    elif _has_ended(state):
        outline.fate = "finished"
    else:
        outline.fate = "lost" if _is_lost(life, moment, spans_of(life.ref.kind)) else "alive"
    if isinstance(state, Workload):
        outline.pod_group, outline.elastic = is_pod_group(state), is_elastic(state)
        outline.job_key = job_key(life.owner.kind, life.owner.name) if life.owner else None
    elif isinstance(state, Pod):
        outline.workload_name = workload_name_of(life)
        stamps = (
            each.last_transition_time
            for each in state.status.conditions
            if each.type == "PodScheduled" and each.holds
        )
        outline.scheduled_at = next(stamps, None)


def _has_ended(state: State) -> bool:
    if isinstance(state, Workload):
        return is_true(state, "Finished")
    if isinstance(state, Pod):
        return state.status.phase in ENDED_PHASES
    return isinstance(state, Owner) and owner_ending(Life([Observation("list", NEVER, state)])) is not None


def _is_lost(life: Life[Any], moment: datetime, spans: Spans) -> bool:
    """Whether the record broke off and went on without it, and no list has said since that it is there.

    Whatever is not a job can be quiet for years, so its silence says nothing.
    """
    state, seen_at = life.versions[-1].state, life.last_seen()
    is_job = isinstance(state, Owner) and (state.kind == "Job" or bool(state.metadata.kueue("queue-name")))
    if seen_at is None or not (is_job or isinstance(state, Workload | Pod)):
        return False
    spans = spans.of_namespace(life.ref.namespace)
    if (spans.lapsed_since(seen_at) or NEVER) < moment:
        return True
    return spans.resumed_blindly(seen_at, moment) and spans.resumed_blindly(seen_at)


def victim_named(observation: Observation) -> Ref | None:
    mentioned = mentioned_by(observation.object) if isinstance(observation.object, Event) else None
    return mentioned if mentioned and mentioned.uid else None


def preemptors_in(observation: Observation) -> Iterator[str]:
    seen, messages = observation.object, []
    if isinstance(seen, Workload):
        messages = [each.message for each in seen.status.conditions]
    elif isinstance(seen, Event):
        messages = [seen.message]
        if seen.reason == "Preempted" and seen.related and seen.related.uid:
            yield seen.related.uid
        elif (by_scheduler := parse_scheduler_preemption(seen.message)) and by_scheduler.preemptor.uid:
            yield by_scheduler.preemptor.uid
    for message in messages:
        # A condition can quote the message after words of its own.
        start = message.find("Preempted to accommodate")
        if start >= 0 and (preemption := parse_preemption(message[start:])) and preemption.preemptor_uid:
            yield preemption.preemptor_uid


def concerned_by(observation: Observation) -> Iterator[str]:
    """The identities of the objects that a new entry may have brought to life, or may need."""
    about, seen = subject_of(observation), observation.object
    yield identity(about)
    yield from preemptors_in(observation)
    if victim := victim_named(observation):
        yield identity(victim)
    if isinstance(seen, STATES) and (owner := seen.metadata.controller):
        yield owner.uid


class Retirement(NamedTuple):
    """What is remembered of an object that was pruned with no deletion on record."""

    # All that was pruned of it was observed before this.
    before: datetime
    finished: bool

    def is_undone_by(self, observation: Observation) -> bool:
        """Whether the object lives after all, or its history is being imported again."""
        if observation.observed_at < self.before and observation.source not in ("list", "dump"):
            return True
        seen = observation.object
        return isinstance(seen, STATES) and not (self.finished and _has_ended(seen))
