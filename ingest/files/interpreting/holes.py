"""Finds the times in which a watch file's own lines show that it missed changes."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple

from history.kubernetes.events import Event
from history.kubernetes.objects import State, Workload
from history.times import EPOCH, NEVER, SECOND, Period
from ingest.files.interpreting.versions import Versions

# An ADDED that comes this long after its object's creation, which is in whole seconds, is from a list.
LISTED_AFTER = timedelta(seconds=5)

_SHORTEST_SILENCE = 2 * SECOND
# The lists that a recorder makes of its kinds as it starts come within this time.
_ONE_START = timedelta(seconds=30)
_FEWEST_BOOKMARKS = 4
_MISSED_BOOKMARKS = 3
# At about 100 bytes each.
_REMEMBERED = 500_000


class Hole(NamedTuple):
    since: datetime
    until: datetime
    # Or empty, for all.
    kinds: frozenset[str] = frozenset()


class _Relist(NamedTuple):
    at: datetime
    # For each kind that was listed again, its last line before that.
    last_lines: dict[str, datetime]


class Holes:
    """Is told of each line in turn: of its time, and then of its bookmark or its object."""

    def __init__(self) -> None:
        self.extent: Period | None = None
        self.previous: datetime | None = None
        self._holes: list[Hole] = []
        self._broken = self._undated = False
        self._in_order = True
        self._silences: list[Period] = []
        # The one that the line at hand ends.
        self._ended: Period | None = None
        self._versions = Versions()
        self._bookmarks: dict[str, list[datetime]] = defaultdict(list)
        self._last_lines: dict[str, datetime] = {}
        self._relists: list[_Relist] = []
        # Every object that the file has shown since `_known_since`, and not deleted.
        self._known: set[int] = set()
        self._known_since = NEVER
        # The creations whose ADDED is missing, and the silences that hold a change that was shown how late.
        self._missed: dict[int, datetime] = {}
        self._late: dict[Period, timedelta] = {}
        # For each Workload, the newest time in its conditions.
        self._transitions: dict[int, datetime] = {}
        # The silences in which the ADDED of an Event is missing.
        self._missed_events: dict[int, Period] = {}
        # The recorder's clock can be ahead of the cluster's, by as much as its promptest ADDED is late.
        self._skew = timedelta(minutes=5)

    def saw(self, moment: datetime) -> None:
        if self.extent is None:
            self._known_since = moment
        first, last = self.extent or (moment, moment)
        self._ended = None
        if moment > last:
            if moment - last >= _SHORTEST_SILENCE and not self._undated:
                self._ended = last, moment
                self._silences.append(self._ended)
            last = moment
        elif last - moment > _ONE_START:
            self._in_order = False
        self.extent = (first if first <= moment else moment), last
        if self._broken and self.previous:
            self.lose(min(self.previous, moment), max(self.previous, moment))
        self.previous, self._broken, self._undated = moment, False, False

    def saw_undated(self) -> None:
        """The time between its neighbours was no silence."""
        self._undated = True

    def saw_bookmark(self, kind: str, at: datetime) -> None:
        self._bookmarks[kind].append(at)
        self._last_lines[kind] = at

    def saw_state(self, change: str, state: State, at: datetime) -> None:
        key, created_at = hash(state.metadata.uid), state.metadata.creation_timestamp or EPOCH
        if change == "ADDED" and at - created_at < LISTED_AFTER:
            # It was only out of its place.
            self._missed.pop(key, None)
        is_first = self._saw_object(
            change, state.kind, key, state.metadata.resource_version, at - created_at, at
        )
        if is_first and self._known_since + LISTED_AFTER < created_at <= at + LISTED_AFTER:
            if change == "ADDED":
                self._saw_creation(created_at, at)
            else:
                self._missed[key] = created_at
        if isinstance(state, Workload):
            self._saw_conditions(change, state, key)

    def saw_event(self, change: str, api_version: str, event: Event, at: datetime) -> None:
        """It can be made long after the time that it gives, and each of the two APIs shows it."""
        key, first_at = hash((api_version, event.uid)), event.first_at
        if change == "ADDED":
            self._missed_events.pop(key, None)
        is_first = self._saw_object(change, "Event", key, event.resource_version, at - first_at, at)
        if is_first and change != "ADDED" and self._known_since + LISTED_AFTER < first_at <= at:
            silence = self._silence_in(first_at, first_at + 2 * SECOND) or self._silence_in(first_at, at)
            if silence:
                self._missed_events[key] = silence

    def lose_next(self) -> None:
        """Something is missing between the last line and the next."""
        self._broken = True

    def lose(self, since: datetime, until: datetime) -> None:
        if self._holes and self._holes[-1].since <= since <= self._holes[-1].until:
            earlier = self._holes.pop()
            since, until = earlier.since, max(until, earlier.until)
        self._holes.append(Hole(since, until))

    def found(self) -> list[Hole]:
        """In order. Only where the lines are in order of time can one be missed from its place."""
        inferred = [*self._relisted(), *self._cut_out(), *self._without_bookmarks()] if self._in_order else []
        # Spans less than a second apart would merge.
        holes = (hole._replace(until=max(hole.until, hole.since + SECOND)) for hole in self._holes + inferred)
        return sorted(holes, key=itemgetter(0))

    def _saw_object(
        self, change: str, kind: str, key: int, version: str, age: timedelta, at: datetime
    ) -> bool:
        """Returns whether it is new to the file."""
        is_first = key not in self._known
        if is_first and len(self._known) >= _REMEMBERED:
            self._known, self._transitions, self._known_since = set(), {}, at
        if change == "DELETED":
            self._known.discard(key)
        else:
            self._known.add(key)
        listed = change == "ADDED" and age >= LISTED_AFTER
        self._versions.saw(version, self._ended, listed=listed)
        if not listed:
            self._last_lines[kind] = at
        elif is_first:
            self._last_lines.setdefault(kind, at)
        else:
            self._saw_again(kind, at)
        return is_first

    def _saw_creation(self, created_at: datetime, at: datetime) -> None:
        self._skew = min(self._skew, max(at - created_at, timedelta()))
        if at - created_at >= LISTED_AFTER:
            self._saw_change(created_at)

    def _saw_conditions(self, change: str, workload: Workload, key: int) -> None:
        """Kueue writes a condition as it dates it. A Pod's are dated by a node, which may report late."""
        times = [each.last_transition_time or EPOCH for each in workload.status.conditions]
        shown = self._transitions.pop(key, None)
        if change != "DELETED":
            self._transitions[key] = max([shown or EPOCH, *times])
        for made_at in times:
            if shown and made_at > shown:
                self._saw_change(made_at)

    def _saw_change(self, made_at: datetime) -> None:
        """One that no earlier line has shown."""
        if silence := self._silence_in(made_at, made_at + SECOND):
            self._late[silence] = max(self._late.get(silence, timedelta()), silence[1] - made_at)

    def _saw_again(self, kind: str, at: datetime) -> None:
        if not self._relists or at - self._relists[-1].at > _ONE_START:
            self._relists.append(_Relist(at, {}))
        self._relists[-1].last_lines.setdefault(kind, self._last_lines.get(kind, at))

    def _relisted(self) -> Iterator[Hole]:
        """A list of objects that the file had shown: the watch of their kinds began anew."""
        listed_at = EPOCH
        for at, last_lines in self._relists:
            since, listed_at = max(*last_lines.values(), listed_at), at
            # A Workload's life is read together with its Pods and Events, so their holes are everyone's.
            kinds = frozenset(() if last_lines.keys() & {"Workload", "Pod"} else last_lines)
            yield Hole(min(since, at), at, kinds)
            if silence := self._silence_in(max(since, at - _ONE_START), at):
                yield Hole(*silence)

    def _cut_out(self) -> Iterator[Hole]:
        for created_at in set(self._missed.values()):
            second = created_at, created_at + SECOND
            yield Hole(*self._silence_in(created_at, created_at + 2 * SECOND) or second)
        yield from (Hole(*silence) for silence in set(self._missed_events.values()))
        yield from (Hole(*each) for each in (self._versions.unexplained(self.extent) if self.extent else ()))
        for silence, delay in self._late.items():
            if delay - self._skew >= LISTED_AFTER:
                yield Hole(*silence)

    def _without_bookmarks(self) -> Iterator[Hole]:
        paces = [
            sorted(later - earlier for earlier, later in pairwise(times))[(len(times) - 1) // 2]
            for times in self._bookmarks.values()
            if len(times) >= _FEWEST_BOOKMARKS
        ]
        if paces:
            longest = max(_MISSED_BOOKMARKS * min(paces), _ONE_START)
            yield from (Hole(since, until) for since, until in self._silences if until - since > longest)

    def _silence_in(self, since: datetime, until: datetime) -> Period | None:
        """The longest that touches this time."""
        first = bisect_left(self._silences, since, key=itemgetter(1))
        last = bisect_left(self._silences, until, key=itemgetter(0))
        return max(self._silences[first:last], key=lambda each: each[1] - each[0], default=None)
