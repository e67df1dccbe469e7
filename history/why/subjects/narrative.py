"""From chapters to the summary: the cause first, then what came before, in order."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from history.contract.decisions.why import Cause, SummaryPart, Waited
from history.contract.wire import Reference
from history.why.parts.diagnoses import Chapter
from history.why.parts.phrases import Phrase, write
from history.why.prospects import Prospects

_FOLLOW_FROM_PODS = ("backoff", "pods-ready-timeout", "requeue-limit")
_MOST_LEADING = 3
# Of the past: how many chapters are told if something still applies, and if nothing does.
_MOST_BEFORE, _MOST_ALONE = 2, 4


@dataclass
class Narrative:
    stage: str
    state: str
    # The start of the first sentence, as in "wait/second succeeded".
    status: Phrase
    # What explains the status: those that still apply, or those that ended it.
    leading: list[Chapter] = field(default_factory=list)
    # The others, the most telling first.
    earlier: list[Chapter] = field(default_factory=list)
    # The words between the status and the first chapter, if that is a leading one, and if not.
    link: str = " because "
    link_to_past: str = ", but on the way "
    # As in "it was preempted 5 times". With `abridged`, only the last of those is told.
    tally: Phrase = ""
    abridged: bool = False
    closing: Phrase = ""
    waited: list[Waited] = field(default_factory=list)
    wait_seconds: float | None = None
    prospects: Prospects = field(default_factory=Prospects)
    # Of a Workload: the status without its subject.
    predicate: Phrase = ""

    @property
    def chapters(self) -> list[Chapter]:
        return self.leading + self.earlier

    def causes(self) -> list[Cause]:
        return [each.worded() for chapter in self.chapters for each in chapter.diagnoses]

    def summary(self, subject: Reference) -> list[SummaryPart]:
        leading, past = [each for each in self.leading if each.clause][:_MOST_LEADING], self._past()
        sentences: list[Phrase] = []
        if leading:
            first = leading[0]
            sentences += [[self.status, first.sequel or [self.link, first.clause]], *first.details]
            sentences += (each for chapter in leading[1:] for each in (chapter.clause, *chapter.details[:1]))
        return write([*sentences, *self._told(past, opens=not leading), self.closing], subject)

    def _past(self) -> list[Chapter]:
        chapters = [each for each in self.earlier if each.clause]
        return chapters[: _MOST_BEFORE if say_enough(self.leading) else _MOST_ALONE]

    def _told(self, past: list[Chapter], *, opens: bool) -> list[Phrase]:
        if not past:
            return [self.status] if opens else []
        main, opening = past[0], [self.status, self.link_to_past] if opens else "earlier, "
        sentences: list[Phrase] = []
        if self.abridged:
            sentences, in_order = [[opening, self.tally]], past
            leads: list[Phrase] = ["the last time, " * (main.sort == "interruption"), *[""] * len(past)]
        else:
            in_order = sorted(past, key=lambda each: each.began_at)
            gist = self.tally or (main.gist if main is not in_order[0] else "")
            if opens and gist:
                sentences, opening = [[opening, gist]], "first "
            elif opens and main.sequel and len(past) == 1:
                return [[self.status, main.sequel], *main.details]
            leads = [opening, *map(_lead, in_order, in_order[1:])]
        for lead, chapter in zip(leads, in_order, strict=False):
            in_full = opens and (chapter is main or len(past) == 1)
            sentences += [[lead, chapter.clause], *chapter.details[: None if in_full else 1]]
        return sentences

    def advice(self) -> list[str]:
        """For what still applies. Failing that, for what mattered most. Nothing is said twice."""
        chapters = [each for each in self.leading if each.current] or self.leading or self._past()[:1]
        if chapters and chapters[0].cause.kind in _FOLLOW_FROM_PODS:
            chapters = [*[each for each in self.earlier if each.scheduling or each.cause.pod][:2], *chapters]
        sentences = (
            line
            for chapter in chapters
            for each in chapter.diagnoses
            if not each.minor
            for line in each.advice
        )
        return list(dict.fromkeys(sentences))


def _lead(before: Chapter, chapter: Chapter) -> str:
    if chapter.sort == "setback" and before.sort == "wait":
        return "during that wait, "
    return "then " if (before.sort, chapter.sort) == ("interruption", "wait") else "later, "


def say_enough(leading: Sequence[Chapter]) -> bool:
    """Then the past is told in brief. A backoff says nothing by itself of what went wrong."""
    return any(each.cause.kind != "backoff" for each in leading)


def without(chapters: Iterable[Chapter], others: Sequence[Chapter]) -> list[Chapter]:
    return [each for each in chapters if each not in others]


def by_cause(times: Iterable[Waited]) -> list[Waited]:
    """Added up, the longest first."""
    totals: dict[tuple[str, str], float] = defaultdict(float)
    for each in times:
        totals[each.stage, each.cause] += each.seconds
    rows = [Waited(*key, round(seconds, 3)) for key, seconds in totals.items() if seconds >= 0.001]
    return sorted(rows, key=lambda each: (-each.seconds, each.cause))
