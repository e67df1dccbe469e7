"""Joins the observed versions of each Event into one sighting, with the times at which it occurred."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple, cast

from history.journal.observations import Observation
from history.kubernetes.events import Event
from history.kubernetes.messages.eviction import COMBINED, parse_created_workload, parse_victim
from history.kubernetes.objects import Ref
from history.times import credible, refine


class Occurrence(NamedTuple):
    at: datetime
    repeats: int
    message: str


class Sighting(NamedTuple):
    """An Event as last seen, with the time of each occurrence whose time is known."""

    event: Event
    times: list[datetime]
    logged: bool
    # First seen as a repeat, by a watch that did not see it begin.
    joined_late: bool
    # The message at each of `times`. They differ where the Event aggregator overwrote it.
    texts: list[str]

    @property
    def at(self) -> datetime:
        return self.times[0]

    def occurrences(self) -> list[Occurrence]:
        """Those whose time is known, the last standing for the rest. A series is one: its texts are lost."""
        known = 1 if self.event.series else len(self.times)
        counts = [1] * (known - 1) + [max(1, self.event.count - known + 1)]
        return list(map(Occurrence, self.times, counts, self.texts))


def first_sightings(observations: Iterable[Observation]) -> list[Sighting]:
    """Each Event at the time that it gives itself, which is the same in all its versions."""
    return [
        each._replace(times=[credible(each.event.first_at, each.times[-1])], texts=[each.event.message])
        for each in sightings(observations)
    ]


def sightings(observations: Iterable[Observation]) -> list[Sighting]:
    by_event: dict[tuple[object, ...], list[Observation]] = {}
    for observation in observations:
        event = cast("Event", observation.object)
        # An Event that repeats after it has expired is made again, with a new UID and its old count.
        by_event.setdefault((event.name or event.uid, event.reason, event.first_at), []).append(observation)
    found = [_sighting(group) for group in by_event.values()]
    found.sort(key=lambda each: (each.times[0], each.event.uid))
    return found


def _sighting(observations: list[Observation]) -> Sighting:
    best: dict[int, Observation] = {}
    for observation in observations:
        count = cast("Event", observation.object).count
        if count not in best or observation.rank < best[count].rank:
            best[count] = observation
    versions = [(cast("Event", each.object), each) for _, each in sorted(best.items())]
    times = [refine(event.last_at, each.observed_at) for event, each in versions]
    texts = [event.message for event, _ in versions]
    first, first_seen = versions[0]
    if first.count > 1:
        times.insert(0, min(first.first_at, times[0]))
        texts.insert(0, first.message)
    joined_late = first.count > 1 and first_seen.type == "MODIFIED"
    return Sighting(versions[-1][0], times, first_seen.source == "log", joined_late, texts)


def mentioned_by(event: Event) -> Ref | None:
    """The Workload that an Event about some other object names."""
    # The aggregator overwrites one victim's name with the next, so its Event cannot be filed under any.
    if event.reason == "PreemptedWorkload" and not event.message.startswith(COMBINED):
        victim = parse_victim(event.message)
        return victim.workload if victim else None
    return parse_created_workload(event.message) if event.reason == "CreatedWorkload" else None


def without_logged_repeats(events: list[Sighting]) -> Iterator[Sighting]:
    """Kueue logs each Event too. Its log counts only for what the Events themselves do not say."""
    if not any(each.logged for each in events):
        return iter(events)
    real = {(each.event.reason, each.event.message) for each in events if not each.logged}
    return (each for each in events if not each.logged or (each.event.reason, each.event.message) not in real)
