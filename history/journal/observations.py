"""Observations: what every source produces and the journal keeps."""

from datetime import datetime
from hashlib import blake2b
from typing import Literal

from msgspec.structs import replace

from history.kubernetes.events import Event
from history.kubernetes.objects import STATES, Config, Instant, Kept, Owner, Pod, Ref, State, Workload, ref_to

# "list" is a watcher's list. "dump" is a file with no time of observation: the object's own newest
# timestamp stands in for it.
Source = Literal["watch", "audit", "list", "dump", "log", "self"]
ChangeType = Literal["ADDED", "MODIFIED", "DELETED"]

# Longer than any valid name, and short enough for an index entry in Postgres.
LONGEST_KEY = 400

_TRUST: dict[Source, int] = {"watch": 0, "audit": 1, "list": 2, "dump": 3, "log": 4, "self": 5}


class Action(Kept, tag="action", tag_field="shape"):
    """A write by a user, from the API server's audit log. It ended at the observation's time."""

    audit_id: str
    target: Ref
    user: str
    verb: str
    received_at: Instant
    subresource: str = ""
    # The version that the write returned, where the log has response bodies.
    resource_version: str = ""


class Absence(Kept, tag="absence", tag_field="shape"):
    """An object that a list no longer had. It went between `not_before` and the observation."""

    target: Ref
    not_before: Instant | None = None


class Presence(Kept, tag="presence", tag_field="shape"):
    """An object that a list had. Its state may be on record already, and then only this shows it survived."""

    target: Ref


class Span(Kept, tag="span", tag_field="shape"):
    """A time in which no change of these kinds was missed."""

    kinds: list[str]
    start: Instant
    end: Instant
    # Only some objects of these kinds were watched, as under a namespace filter.
    filtered: bool = False
    # The one namespace that it holds for, if that was watched by itself.
    namespace: str = ""
    # The span says the opposite: the namespace was to be watched then, and could not be.
    missed: bool = False
    # With `missed` and no `namespace`: the namespaces that this filter does not let in were left out. The
    # filter has a span of its own, since tenants' exports hold the filtered span but not the filter.
    namespace_filter: str = ""


def left_out_by(namespace_filter: str, kinds: list[str], start: datetime, end: datetime) -> Span:
    return Span(kinds, start, end, filtered=True, missed=True, namespace_filter=namespace_filter)


class Pruning(Kept, tag="pruning", tag_field="shape"):
    """Says that `prune` removed history that had ended by `before`."""

    before: Instant
    entries: int
    # Over the positions removed, so that no other entry can pass for pruned.
    positions_digest: str


class Observation(Kept):
    source: Source
    observed_at: Instant
    object: Workload | Pod | Owner | Config | Event | Action | Absence | Presence | Span | Pruning
    type: ChangeType = "MODIFIED"
    # For a state: which life of the cluster's etcd it is from. Each restore begins one with a higher
    # number, and resourceVersions are comparable only within one.
    epoch: int = 0
    # It was dated in the future when it was recorded, so no answer uses it.
    set_aside: bool = False

    @property
    def rank(self) -> tuple[int, datetime]:
        """Of two observations of one change, the lower rank tells best when it happened."""
        return _TRUST[self.source], self.observed_at


def subject_of(observation: Observation) -> Ref:
    """The object that an observation is about. Spans and prunings are about none."""
    seen = observation.object
    if isinstance(seen, Event):
        return seen.regarding
    if isinstance(seen, STATES):
        return ref_to(seen)
    if isinstance(seen, Action | Absence | Presence):
        return seen.target
    return Ref()


def identity(ref: Ref) -> str:
    """The UID, or failing that the name. The kubelet puts a Node's name where its UID belongs."""
    return _usable(ref.uid) if ref.uid and ref.uid != ref.name else name_identity(ref)


def name_identity(ref: Ref) -> str:
    """Stands where a UID would, so it has no slash: it must fit in a URL's path."""
    return _usable(f"{ref.kind}:{ref.namespace}:{ref.name}")


def _usable(text: str) -> str:
    """Nothing validates what an Event says it is about, and an identity must be fit for a database key."""
    return text if len(text) <= LONGEST_KEY and "\0" not in text else f"unusable:{fingerprint(text):x}"


def change_id(observation: Observation) -> str:
    """The same for every observation of one change to a subject, whatever the source."""
    if observation.set_aside:
        # It must not stand in the way of an observation that is rightly dated.
        return f"{change_id(replace(observation, set_aside=False))} set aside"
    seen = observation.object
    if isinstance(seen, Event):
        # Not its resourceVersion: an Event's expiry repeats its last state under a new one.
        return f"event {seen.uid} {seen.count} {seen.last_at.timestamp()} {seen.message}"
    if isinstance(seen, STATES):
        epoch = f" epoch {observation.epoch}" if observation.epoch else ""
        return f"{seen.metadata.resource_version} {observation.type == 'DELETED'}{epoch}"
    if isinstance(seen, Action):
        return f"action {seen.audit_id} {seen.received_at.timestamp()}"
    if isinstance(seen, Absence):
        return f"absence {observation.observed_at.timestamp()}"
    if isinstance(seen, Presence):
        return f"presence {observation.observed_at.timestamp()}"
    if isinstance(seen, Span):
        period = f"{seen.start.timestamp()} {seen.end.timestamp()}"
        notes = "filtered" if seen.filtered else "", seen.namespace, "(missed)" if seen.missed else ""
        words = f"span {observation.source} {seen.kinds} {period}", *notes, seen.namespace_filter
        return " ".join(filter(None, words))
    return f"pruning {seen.positions_digest}"


def version_of(state: State) -> int:
    """Orders the states of one object within an epoch."""
    return version_number(state.metadata.resource_version)


def version_number(version: str) -> int:
    """0 for one that is no number."""
    return int(version) if version.isascii() and version.isdigit() and len(version) < 19 else 0


def fingerprint(text: str | bytes) -> int:
    """A signed 64-bit hash, to keep index keys short."""
    data = text.encode() if isinstance(text, str) else text
    return int.from_bytes(blake2b(data, digest_size=8).digest(), signed=True)
