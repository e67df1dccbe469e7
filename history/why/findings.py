"""The parts from which an explanation is put together."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from history.contract.why import Cause, Scheduling
from history.why.records import Records


@dataclass
class Inquiry:
    records: Records
    at: datetime
    unknowns: list[str] = field(default_factory=list)

    def note_unknown(self, unknown: str) -> None:
        """Owns up to something that the record cannot tell."""
        if unknown not in self.unknowns:
            self.unknowns.append(unknown)


class When(NamedTuple):
    """The moment that some causes describe. Those that still apply are told in the present tense."""

    stage: str
    current: bool
    at: datetime
    since: datetime | None = None
    until: datetime | None = None

    def tense(self, present: str, past: str) -> str:
        return present if self.current else past

    @property
    def be(self) -> str:
        return self.tense("is", "was")

    @property
    def have(self) -> str:
        return self.tense("has", "had")

    def cause(self, kind: str, summary: str, evidence: list[str], advice: str, **figures: Any) -> Cause:
        evidence = [each for each in evidence if each]
        return Cause(
            kind=kind, summary=summary, evidence=evidence, advice=advice, **self._asdict(), **figures
        )


class Finding(NamedTuple):
    """Causes that belong together, with what the summary says of them."""

    headline: str
    causes: list[Cause]
    scheduling: Scheduling | None = None

    @classmethod
    def of(cls, cause: Cause) -> "Finding":
        return cls(cause.summary, [cause])

    @property
    def current(self) -> bool:
        return self.causes[0].current

    @property
    def began_at(self) -> datetime:
        return self.causes[0].since or self.causes[0].at
