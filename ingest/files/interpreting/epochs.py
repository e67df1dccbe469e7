"""Gives a file's states their epochs: by the restores of etcd on record, and by those that it shows."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple, cast

import msgspec

from history.journal.epochs import Restore, restore_before, restore_between
from history.journal.observations import Observation, version_of
from history.kubernetes.objects import STATES, State
from history.lifecycle.restores import same_content, went_back
from history.times import EPOCH
from ingest.files.interpreting.dumps import own_times
from store.journal import codec

# A restore takes back the newest changes, so only the objects that changed last can show one.
_REMEMBERED = 2000
# No restore is over sooner. Lines this close are only out of order.
_QUICKEST = timedelta(seconds=2)
# A watch that began with a stale list has caught up by then.
_PATIENCE = timedelta(seconds=10)
_MOST_HELD = 50_000
_TIMED = ("watch", "audit", "list")


class _Sighting(msgspec.Struct, gc=False):
    epoch: int
    version: int
    generation: int
    observed_at: datetime
    # Replaced by its entry's bytes once it has one, since keeping thousands of objects slows all reading.
    whole: Observation | bytes

    def state(self) -> State:
        whole = self.whole
        return cast("State", (codec.from_json(whole) if isinstance(whole, bytes) else whole).object)


class _Doubt(NamedTuple):
    """Objects have gone back to older versions, which a stale list does too."""

    not_before: datetime
    at: datetime
    # By UID, the newest sighting before that.
    newest: dict[str, _Sighting]
    held: list[tuple[int, Observation]]


class FileEpochs:
    def __init__(
        self,
        add: Callable[[int, Observation], bytes | None],
        restores: Sequence[Restore],
        covered_until: Mapping[str, datetime],
        on_restore: Callable[[int, Restore], None],
    ) -> None:
        """`restores` and `covered_until`, by kind, are what was on record before this file.

        `add` may return the observation's entry.
        """
        self._add, self._on_restore = add, on_restore
        self._restores, self._covered_until = list(restores), covered_until
        # By UID, with the one that changed last at the end.
        self._newest: dict[str, _Sighting] = {}
        self._last_change = EPOCH
        self._doubt: _Doubt | None = None

    def add(self, line: int, observation: Observation) -> None:
        state, at = observation.object, observation.observed_at
        if isinstance(state, STATES):
            if self._restores and (restore := restore_before(self._restores, state.kind, at)):
                observation.epoch = restore.epoch
            if observation.source == "watch" and (verdict := self._weigh(observation, state)) is not None:
                assert self._doubt
                self._doubt.held.append((line, observation))
                self._settle(restored=verdict)
                return
        if (doubt := self._doubt) is None:
            entry = self._add(line, observation)
            newest = self._newest.get(state.metadata.uid) if isinstance(state, STATES) else None
            if entry and newest and newest.whole is observation:
                newest.whole = entry
            return
        doubt.held.append((line, observation))
        if observation.source in _TIMED and at - doubt.at >= _PATIENCE:
            self._settle(restored=self._was_listed(doubt))
        elif len(doubt.held) >= _MOST_HELD:
            self._settle(restored=False)

    def finish(self) -> None:
        self._settle(restored=False)

    def _weigh(self, observation: Observation, state: State) -> bool | None:
        """Whether etcd was restored, if this line settles a doubt. None if it raises one or says nothing."""
        uid, at = state.metadata.uid, observation.observed_at
        newest, version = self._newest.get(uid), version_of(state)
        if newest and newest.epoch == observation.epoch:
            ahead = version - newest.version
            if self._doubt and uid in self._doubt.newest and ahead >= 0:
                return self._after_doubt(self._doubt, observation, state)
            is_late = at - newest.observed_at >= _QUICKEST and at >= self._last_change
            if is_late and version and (ahead < 0 or _diverged(newest, observation)):
                self._doubt = self._doubt or _Doubt(self._last_change, at, {}, [])
                self._doubt.newest[uid] = newest
                return _diverged(newest, observation) or None
            if ahead < 0 or (ahead == 0 and observation.type != "DELETED"):
                return None
        self._remember(state, observation)
        return None

    def _after_doubt(self, doubt: _Doubt, observation: Observation, state: State) -> bool | None:
        """An object that went back has reached its newest version again, or a higher one."""
        uid = state.metadata.uid
        before = doubt.newest[uid]
        if version_of(state) == before.version:
            return _diverged(before, observation)
        if went_back(before.state(), state):
            return True
        self._remember(state, observation)
        if len(doubt.newest) == 1:
            return False
        del doubt.newest[uid]
        return None

    def _remember(self, state: State, observation: Observation) -> None:
        metadata = state.metadata
        self._newest.pop(metadata.uid, None)
        self._newest[metadata.uid] = _Sighting(
            observation.epoch, version_of(state), metadata.generation, observation.observed_at, observation
        )
        if observation.type != "ADDED" and observation.observed_at > self._last_change:
            self._last_change = observation.observed_at
        if len(self._newest) > 2 * _REMEMBERED:
            self._newest = dict(list(self._newest.items())[_REMEMBERED:])

    def _was_listed(self, doubt: _Doubt) -> bool:
        """Whether an old version came in a list. In any other line, it may only have been delivered twice."""
        states = (each.object for _, each in doubt.held if each.type == "ADDED")
        return any(isinstance(each, STATES) and each.metadata.uid in doubt.newest for each in states)

    def _settle(self, *, restored: bool) -> None:
        doubt, self._doubt = self._doubt, None
        if doubt is None:
            return
        restore = self._restore_in(doubt) if restored else None
        if restore:
            self._newest = {}
        for line, observation in doubt.held:
            state = observation.object
            if restore and isinstance(state, STATES):
                if state.kind not in restore.except_kinds:
                    observation.epoch = max(observation.epoch, restore.epoch)
                self._remember(state, observation)
            self._add(line, observation)

    def _restore_in(self, doubt: _Doubt) -> Restore:
        """The restore on record, if a watcher noticed the same one later, or else a new one."""
        epoch = max(each.epoch for each in doubt.newest.values())
        later = [each for each in self._restores if each.epoch > epoch and each.not_before <= doubt.at]
        if later:
            known = min(later, key=lambda each: each.epoch)
            restore = Restore(known.epoch, doubt.not_before, doubt.at, known.except_kinds)
        else:
            restore = restore_between(doubt.not_before, doubt.at, epoch)
            restore.except_kinds = sorted(kind for kind, end in self._covered_until.items() if end > doubt.at)
            self._add(doubt.held[0][0], restore.observation("watch"))
        self._restores.append(restore)
        self._on_restore(doubt.held[0][0], restore)
        return restore


def _diverged(newest: _Sighting, observation: Observation) -> bool:
    """Whether it is no state that the object had up to `newest`, and none that can have followed."""
    state = cast("State", observation.object)
    ahead = version_of(state) - newest.version
    if ahead > 0:
        return 0 < state.metadata.generation < newest.generation
    before = newest.state()
    if ahead < 0:
        return _written_at(state) > _written_at(before)
    # A deletion can repeat the last version, and two API versions show one state differently.
    comparable = observation.type != "DELETED" and state.api_version == before.api_version
    return comparable and not same_content(before, state)


def _written_at(state: State) -> datetime:
    return max(own_times(state), default=EPOCH)
