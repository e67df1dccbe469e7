"""Everything observed about one object, in an order that does not depend on how it arrived."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar, cast

from msgspec import Struct

from history.journal.observations import Absence, Action, Observation, Presence, version_of
from history.kubernetes.events import Event
from history.kubernetes.objects import STATES, OwnerReference, Pod, Ref, State, Workload, ref_to
from history.lifecycle.names import Lifetime
from history.lifecycle.restores import same_content, went_back
from history.lifecycle.sightings import Sighting, first_sightings, mentioned_by, sightings
from history.times import EPOCH, NEVER, refine

S = TypeVar("S", bound=State)

# How far an audit entry and the change that it caused can lie apart, on two clocks.
AUDIT_SLACK = timedelta(seconds=2)
# An object that is first observed this soon after its creation was seen being made.
_PROMPT = timedelta(seconds=5)


class Deletion(NamedTuple):
    at: datetime
    inferred: bool
    not_before: datetime | None
    # A watcher's list lacked it, so it was as last seen until `not_before`. An audit log cannot say that.
    listed: bool = False


class Version(Struct, Generic[S], gc=False):
    state: S
    observed_at: datetime
    # Seen as it happened. Otherwise it was found later, and changes before it may have been missed.
    watched: bool
    deleted: bool
    epoch: int = 0
    # A restore of etcd put the object back to this state, which does not follow from the one before.
    restored: bool = False
    # The deletion that this restore took back.
    undeleted: Deletion | None = None
    # When the object was last restored. Its older timestamps tell of what is on record already.
    not_before: datetime = EPOCH

    def exact(self, stamp: datetime | None) -> datetime:
        """When a change in this version happened, given the cluster's timestamp for it, if any."""
        return max(refine(stamp, self.observed_at), self.not_before)


class Life(Generic[S]):
    def __init__(self, observations: Sequence[Observation], mentions: Sequence[Observation] = ()) -> None:
        """`mentions` are Events about other objects that name this one."""
        self.observations, self.mentioned_in = observations, mentions
        states: dict[tuple[int, int, bool], Observation] = {}
        self._events: list[Observation] = []
        self._absences: list[Observation] = []
        self._presences: list[datetime] = []
        self._actions: list[tuple[Action, datetime]] = []
        for observation in observations:
            seen = observation.object
            if isinstance(seen, Event):
                self._events.append(observation)
            elif isinstance(seen, STATES):
                key = observation.epoch, version_of(seen), observation.type == "DELETED"
                if key not in states or observation.rank < states[key].rank:
                    states[key] = observation
            elif isinstance(seen, Absence):
                self._absences.append(observation)
            elif isinstance(seen, Presence):
                self._presences.append(observation.observed_at)
            elif isinstance(seen, Action):
                self._actions.append((seen, observation.observed_at))
        self.versions: list[Version[S]] = []
        # The newest epoch that it was seen in.
        self.epoch = 0
        for key in sorted(states):
            self._add_version(states[key])
        self.mentions = first_sightings(mentions) if mentions else []
        # For a Workload with no versions: the CreatedWorkload Events that bear its name.
        self.creations: list[Sighting] = []

    def _add_version(self, observation: Observation) -> None:
        state, at = cast("S", observation.object), observation.observed_at
        last = self.versions[-1] if self.versions else None
        if last and type(state) is not type(last.state):
            # Two kinds with one UID, which only an edited file can have.
            return
        watched, deleted = observation.source == "watch", observation.type == "DELETED"
        if watched and observation.type == "ADDED":
            watched = not last and not _was_there_already(state, at)
        if last and observation.source == "dump":
            # A dump's time is only a lower bound, and the version before it gives another.
            at = max(at, last.observed_at)
        version = Version(state, at, watched, deleted, observation.epoch)
        begins_epoch, self.epoch = observation.epoch != self.epoch, observation.epoch
        if last and begins_epoch:
            gone = self._deletion_after(last, before=at)
            if gone or went_back(last.state, state):
                at = max(at, gone.at if gone else last.observed_at)
                version = Version(state, at, False, deleted, observation.epoch, True, gone, at)
            elif not deleted and same_content(last.state, state):
                self._presences.append(at)
                return
        if last and last.not_before > version.not_before:
            version.not_before = last.not_before
        self.versions.append(version)

    @cached_property
    def events(self) -> list[Sighting]:
        return sightings(self._events)

    @property
    def exists(self) -> bool:
        return bool(self.versions or self._events or self.mentions)

    @property
    def watched_from_birth(self) -> bool:
        return bool(self.versions) and self.versions[0].observed_at - self.created_at < _PROMPT

    @property
    def watched_throughout(self) -> bool:
        """Whether it was seen being made, and no later version was found by a list."""
        return self.watched_from_birth and all(each.watched for each in self.versions)

    @cached_property
    def ref(self) -> Ref:
        if self.versions:
            return ref_to(self.versions[-1].state)
        refs = [each.event.regarding for each in self.events]
        refs += filter(None, (mentioned_by(each.event) for each in self.mentions))
        return max(refs, key=lambda ref: (ref.uid, ref.api_version))

    @cached_property
    def created_at(self) -> datetime:
        """For an object known only from Events, the first of them."""
        if not self.versions:
            own = [each.at for each in self.events if each.event.regarding.uid]
            own += [each.at for each in self.mentions]
            return min(own) if own else self.events[0].at
        first = self.versions[0]
        return first.exact(first.state.metadata.creation_timestamp)

    def lifetime(self, uid: str) -> Lifetime:
        deleted_at = self.deletion.at if self.deletion else None
        return Lifetime(uid, self.created_at, deleted_at, bool(self.versions))

    @cached_property
    def deletion(self) -> Deletion | None:
        return self._deletion_after(self.versions[-1]) if self.versions else None

    def _deletion_after(self, last: Version[S], before: datetime = NEVER) -> Deletion | None:
        if last.deleted:
            return Deletion(max(last.observed_at, self.created_at), not last.watched, None)
        later = [each for each in self._absences if last.observed_at <= each.observed_at < before]
        if not later:
            return None
        noticed = min(later, key=lambda each: each.observed_at)
        complete_at = cast("Absence", noticed.object).not_before or last.observed_at
        at = max(noticed.observed_at, self.created_at)
        return Deletion(at, True, min(max(complete_at, last.observed_at), at), noticed.source == "list")

    @cached_property
    def owner(self) -> OwnerReference | None:
        """The last controller, even if it later orphaned the object."""
        for version in reversed(self.versions):
            if owner := version.state.metadata.controller:
                return owner
        return None

    def last_seen(self, before: datetime = NEVER) -> datetime | None:
        """The last time that its state was observed."""
        times = [*(each.observed_at for each in self.versions), *self._presences]
        return max((each for each in times if each < before), default=None)

    def as_of(self, moment: datetime) -> Version[S] | None:
        """The newest version observed by then, or else the oldest."""
        earlier = [each for each in self.versions if each.observed_at <= moment]
        return earlier[-1] if earlier else next(iter(self.versions), None)

    def actor(
        self, at: datetime, *, version: str = "", verbs: Sequence[str], subresource: str = ""
    ) -> str | None:
        """Who made the change at `at`, if the audit log leaves just one candidate."""
        users = {
            action.user
            for action, ended_at in self._actions
            if action.verb in verbs
            and action.subresource == subresource
            # A write that changes nothing returns someone else's version, so the time must fit as well.
            and action.received_at - AUDIT_SLACK <= at <= ended_at + AUDIT_SLACK
            and (not version or action.resource_version in ("", version))
        }
        return users.pop() if len(users) == 1 else None


def _was_there_already(state: State, observed_at: datetime) -> bool:
    """A watch begins by sending whatever exists as ADDED. A Workload or Pod is made without a past."""
    if not isinstance(state, Workload | Pod) or not state.status.conditions:
        return False
    return observed_at - refine(state.metadata.creation_timestamp, observed_at) >= _PROMPT
