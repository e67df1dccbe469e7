"""A cause that has been found, and the chapter of the summary in which it is told."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec.structs import replace

from history.contract.decisions.why import Cause, Scheduling
from history.why.parts.phrases import Phrase, as_text


@dataclass
class Diagnosis:
    # Its figures and evidence. `worded` adds the summary and the advice.
    cause: Cause
    # Fit to follow "because".
    clause: Phrase
    # Further sentences, the most telling first.
    details: list[Phrase]
    advice: list[str]
    # Beside the point while another cause of its chapter stands, so its advice is not put forward.
    minor: bool = False
    # A lack of quota or room that ends when others finish.
    curable: bool = False

    def worded(self) -> Cause:
        return replace(self.cause, summary=as_text(self.clause, *self.details), advice=" ".join(self.advice))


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

    @property
    def do(self) -> str:
        return self.tense("does", "did")

    def diagnose(
        self,
        kind: str,
        clause: Phrase,
        *advice: str,
        details: Sequence[Phrase] = (),
        evidence: Sequence[str] = (),
        **figures: Any,
    ) -> Diagnosis:
        """Empty sentences are left out."""
        lines = [each for each in evidence if each]
        cause = Cause(kind=kind, summary="", evidence=lines, advice="", **self._asdict(), **figures)
        return Diagnosis(cause, clause, [each for each in details if each], [each for each in advice if each])


@dataclass(eq=False)
class Chapter:
    """Causes that belong together, with what the summary says of them. With no clause it says nothing."""

    clause: Phrase
    diagnoses: list[Diagnosis]
    details: list[Phrase] = field(default_factory=list)
    sort: Literal["wait", "interruption", "setback", "other"] = "other"
    # What follows the subject's status if this opens the summary, where the usual link would mislead.
    sequel: Phrase = ""
    # As in "it was preempted": opens the summary if this matters most, but something else came first.
    gist: Phrase = ""
    # Why a Pod has no node, for a sentence that has already said that it has none.
    bare: Phrase = ""
    since: datetime | None = None
    scheduling: Scheduling | None = None

    @classmethod
    def of(cls, first: Diagnosis, *others: Diagnosis, **options: Any) -> "Chapter":
        return cls(first.clause, [first, *others], list(first.details), **options)

    @property
    def cause(self) -> Cause:
        return self.diagnoses[0].cause

    @property
    def current(self) -> bool:
        return self.cause.current

    @property
    def began_at(self) -> datetime:
        return self.since or self.cause.since or self.cause.at
