"""One object's life as a question sees it."""

from datetime import datetime
from typing import Any, NamedTuple

from msgspec.structs import replace

from history.contract.wire import Reference
from history.lifecycle.facts import Fact
from history.lifecycle.life import Life, Version
from history.lifecycle.sightings import Sighting
from history.times import NEVER


class LifeView(NamedTuple):
    """`facts` and `events` are those that the caller may see, and that bear on the question."""

    reference: Reference
    life: Life[Any]
    facts: list[Fact]
    events: list[Sighting]
    until: datetime = NEVER

    def cut(self, until: datetime) -> "LifeView":
        """The life as it stood then, less the ends that a restore had taken back.

        Its Events are in the order of their last occurrence.
        """
        events = [_so_far(each, until) for each in self.events if each.at <= until]
        events.sort(key=lambda each: each.times[-1])
        facts = [fact for fact in self.facts if fact.at <= until and not _is_undone(fact, until)]
        return self._replace(facts=facts, events=events, until=until)

    @property
    def versions(self) -> list[Version[Any]]:
        return [each for each in self.life.versions if each.observed_at <= self.until]

    def last(self, *types: str) -> Fact | None:
        return next((fact for fact in reversed(self.facts) if fact.type in types), None)

    def sightings(self, *reasons: str) -> list[Sighting]:
        return [each for each in self.events if each.event.reason in reasons]

    def seen(self, moment: datetime) -> Any:
        """Its state then, if one had been observed."""
        return next((each.state for each in reversed(self.versions) if each.observed_at <= moment), None)

    def asked(self, moment: datetime) -> Any:
        """As `seen`, for reading its spec: the first state also stands for the time before it."""
        version = self.life.as_of(moment)
        return version.state if version else None


def _so_far(sighting: Sighting, until: datetime) -> Sighting:
    known = [each for each in zip(sighting.times, sighting.texts, strict=True) if each[0] <= until]
    if len(known) == len(sighting.times):
        return sighting
    times, texts = [at for at, _ in known], [text for _, text in known]
    event = replace(sighting.event, count=len(known), message=texts[-1], repeated_at=times[-1])
    return replace(sighting, event=event, times=times, texts=texts)


def _is_undone(fact: Fact, moment: datetime) -> bool:
    return fact.undone_at is not None and fact.undone_at <= moment
