"""Why no MultiKueue worker had admitted a Workload that held the manager's quota."""

from collections.abc import Callable, Iterator
from datetime import datetime

from history.lifecycle.workload.rows import Phase
from history.times import NEVER
from history.why.parts.diagnoses import Chapter, Diagnosis, When
from history.why.parts.records import Inquiry, Part, Queued
from history.why.parts.sides import on_worker
from history.why.queue.hearing import Hearing
from history.why.queue.remedies import add_remedies

_MOST_TOLD = 3

Explain = Callable[[Inquiry, Queued, Phase, When], tuple[Chapter, Hearing | None]]


def explain_at_the_workers(own: Diagnosis, queued: Queued, when: When, explain: Explain) -> Chapter:
    """`own` is what the manager's side tells. A worker that it could yet fit comes first."""
    if own.cause.kind != "admission-check":
        return Chapter.of(own)
    if admitted := [copy.cluster for copy, _ in _in_state(queued, when.at, "admitted", "running")]:
        clause = (
            f"worker {admitted[0]} {when.have} admitted it, and the manager {when.have} yet to take that in"
        )
        advice = (
            "If this lasts, check the manager's connection to that worker, and any other admission check."
        )
        return Chapter.of(when.diagnose("dispatch", clause, advice, evidence=own.cause.evidence))
    found = []
    for copy, phase in _in_state(queued, when.at, "pending", "quota-reserved"):
        chapter, hearing = explain(copy.inquiry, copy.queued, phase, when)
        hopeless = bool(hearing and hearing.assessment.can_ever_fit is False)
        found.append((hopeless, copy.cluster, chapter, hearing))
    if not found:
        return Chapter.of(own)
    found.sort(key=lambda each: each[:2])
    if hearing := found[0][3]:
        add_remedies(hearing, found[0][2])
    first, *others = (on_worker(chapter, cluster) for _, cluster, chapter, _ in found)
    for each in (diagnosis for chapter in others for diagnosis in chapter.diagnoses):
        each.minor = True
    own.advice = []
    return Chapter(
        [f"no MultiKueue worker cluster {when.have} admitted it: ", first.clause],
        [own, *(each for chapter in (first, *others) for each in chapter.diagnoses)],
        [*first.details[:1], *(each.clause for each in others[: _MOST_TOLD - 1])],
    )


def _in_state(queued: Queued, at: datetime, *states: str) -> Iterator[tuple[Part, Phase]]:
    for copy in queued.copies:
        for phase in copy.queued.phases:
            if phase.state in states and phase.started_at <= at < (phase.ended_at or NEVER):
                yield copy, phase
