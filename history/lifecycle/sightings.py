"""Joins the observed versions of each Event into one sighting, with the times at which it occurred."""

from collections.abc import Iterable
from datetime import datetime
from typing import cast

from msgspec import Struct
from msgspec.structs import replace

from history.journal.observations import Observation
from history.kubernetes.events import Event
from history.kubernetes.messages.eviction import COMBINED, parse_created_workload, parse_victim
from history.kubernetes.objects import Ref
from history.times import credible, refine


class Sighting(Struct, gc=False):
    """An Event as last seen, with the time of each occurrence whose time is known."""

    event: Event
    times: list[datetime]
    # It is a line of Kueue's log.
    logged: bool
    # First seen as a repeat, by a watch that did not see it begin.
    joined_late: bool
    # The message at each of `times`. They differ where the Event aggregator overwrote it.
    texts: list[str]

    @property
    def at(self) -> datetime:
        return self.times[0]

    def occurrences(self) -> list[tuple[datetime, int, str]]:
        """The time, count and message of each whose time is known. The last counts the rest too.

        A series is one occurrence, since the texts of its repeats are lost.
        """
        known = 1 if self.event.series else len(self.times)
        counts = [1] * (known - 1) + [max(1, self.event.count - known + 1)]
        return list(zip(self.times, counts, self.texts, strict=False))


def first_sightings(observations: Iterable[Observation]) -> list[Sighting]:
    """Each Event at the time that it gives itself, which is the same in all its versions."""
    return [
        replace(each, times=[credible(each.event.first_at, each.times[-1])], texts=[each.event.message])
        for each in sightings(observations)
    ]


def sightings(observations: Iterable[Observation]) -> list[Sighting]:
    # By Event, and then by its count: the best observation of that version.
    by_event: dict[tuple[object, ...], dict[int, Observation]] = {}
    for observation in observations:
        event = cast("Event", observation.object)
        # An Event that repeats after it has expired is made again, with a new UID and its old count.
        best = by_event.setdefault((event.name or event.uid, event.reason, event.first_at), {})
        if event.count not in best or observation.rank < best[event.count].rank:
            best[event.count] = observation
    found = [_sighting(each) for each in by_event.values()]
    found.sort(key=lambda each: (each.times[0], each.event.uid))
    return found


def _sighting(by_count: dict[int, Observation]) -> Sighting:
    counts = sorted(by_count)
    times: list[datetime] = []
    texts: list[str] = []
    for count in counts:
        observation = by_count[count]
        event = cast("Event", observation.object)
        at = refine(event.last_at, observation.observed_at)
        if count > 1 and not times:
            # First seen as a repeat, which still tells when the Event began.
            times, texts = [min(event.first_at, at)], [event.message]
        times.append(at)
        texts.append(event.message)
    first = by_count[counts[0]]
    return Sighting(event, times, first.source == "log", counts[0] > 1 and first.type == "MODIFIED", texts)


def mentioned_by(event: Event) -> Ref | None:
    """The Workload that an Event about some other object names."""
    # The aggregator overwrites one victim's name with the next, so its Event cannot be filed under any.
    if event.reason == "PreemptedWorkload" and not event.message.startswith(COMBINED):
        victim = parse_victim(event.message)
        return victim.workload if victim else None
    return parse_created_workload(event.message) if event.reason == "CreatedWorkload" else None


def without_logged_repeats(events: list[Sighting]) -> list[Sighting]:
    """Kueue logs each Event too. Its log counts only for what the Events themselves do not say."""
    if not any(each.logged for each in events):
        return events
    real = {(each.event.reason, each.event.message) for each in events if not each.logged}
    return [each for each in events if not each.logged or (each.event.reason, each.event.message) not in real]
