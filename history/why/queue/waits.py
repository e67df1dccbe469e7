"""A Workload's waits, as `history.lifecycle.workload.intervals.waits` defines them. Each is told once."""

from bisect import bisect_left
from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import islice
from typing import NamedTuple

from history.admission import results
from history.contract.decisions.evictions import Eviction
from history.contract.decisions.why import Waited
from history.contract.wire import Reference
from history.kubernetes.specs import Quota, Spec, quotas_of
from history.lifecycle.workload.rows import Phase, Wait
from history.times import NEVER, SECOND
from history.why.parts.amounts import amount
from history.why.parts.diagnoses import Chapter, When
from history.why.parts.phrases import IT, Name, Phrase
from history.why.parts.records import Inquiry, Queued
from history.why.prospects import Prospects, prospects_in
from history.why.queue.checks import explain_reservation
from history.why.queue.hearing import Hearing
from history.why.queue.pending import explain_pending
from history.why.queue.remedies import add_remedies
from history.why.queue.turn import is_lasting
from history.why.queue.workers import explain_at_the_workers
from history.words import between, ordinal

MOST_WAITS = 2

_MOST_AHEAD = 100
# Kueue can take a moment to get round to a Workload.
_WORTH_A_WORD = timedelta(seconds=5)
# Causes that Kueue goes back and forth between while a Workload waits for others to finish.
_FOR_OTHERS = ("quota", "unevaluated", "preemption", "strict-fifo", "in-line", "kept-for-head", "set-aside")
# These causes only follow from the eviction before them, which says more.
_AFTER_EVICTION = {"ClusterQueueStopped": "stopped-queue", "LocalQueueStopped": "stopped-queue"}


class OpenWait(NamedTuple):
    seconds: float
    # As in "has waited 5s".
    status: Phrase
    # None while it is being evicted, which is then its cause.
    chapter: Chapter | None
    # Other causes that this wait has had.
    before: list[Chapter]
    prospects: Prospects


def open_wait(inquiry: Inquiry, queued: Queued) -> OpenWait | None:
    wait = queued.waits[-1] if queued.waits else None
    if not wait or wait.ended_at or not (phases := _phases_of(queued, wait)):
        return None
    at, phase = inquiry.at, phases[-1]
    until, uid = inquiry.records.counted_until(wait.started_at), queued.view.reference.uid or ""
    length, chapter, prospects = until - wait.started_at, None, Prospects()
    hearing = None
    if phase.state != "evicted":
        chapter, hearing = _explain(inquiry, queued, phase, When("admission", True, at, phase.started_at))
        if hearing:
            add_remedies(hearing, chapter)
            prospects = prospects_in(hearing.snapshot, inquiry.records, [uid], _MOST_AHEAD).get(
                uid, prospects
            )
    before = []
    other = [each for each in phases[:-1] if _family(each.cause) not in (_family(phase.cause), "")]
    if chapter:
        for each in _longest(other, at)[:1]:
            earlier = _past_phase(inquiry, queued, each)[0]
            if earlier.cause.kind not in (chapter.cause.kind, "backoff", "unevaluated"):
                before.append(earlier)
        throughout = sum((_length(each, at) for each in other), timedelta()) <= max(SECOND, length / 10)
        unexplained = chapter.cause.kind == "unevaluated"
        throughout &= not (hearing and _is_passing(hearing, chapter))
        chapter.sequel = [
            ", and " if unexplained else " because " if throughout else ", now because ",
            chapter.clause,
        ]
        if (line := prospects.line) and line.length > 1:
            chapter.details.append([IT, f" is {ordinal(line.position)} of {line.length:,} in line"])
    return OpenWait(length.total_seconds(), _status(inquiry, queued, wait, until), chapter, before, prospects)


def _status(inquiry: Inquiry, queued: Queued, wait: Wait, until: datetime) -> Phrase:
    length = between(wait.started_at, until)
    begun_unseen = any(each.state == "unknown" and each.ended_at == wait.started_at for each in queued.phases)
    # A dump does not say when it was taken, only that this was after all that it holds.
    if not begun_unseen and until == inquiry.at and inquiry.records.watched("Workload", until):
        return f" has waited {length}"
    inquiry.note_unknown("The record does not show the whole of this wait, so it may be longer.")
    return f" has waited at least {length}" if until - wait.started_at >= SECOND else " is waiting"


def past_waits(inquiry: Inquiry, queued: Queued, *, advise: bool, most: int = MOST_WAITS) -> list[Chapter]:
    """The longest first. `advise` asks what would have ended that one. Each costs a snapshot or more."""
    over = [each for each in queued.waits if each.ended_at and _length(each, NEVER) >= SECOND]
    over.sort(key=lambda each: -_length(each, NEVER))
    told = (
        _past_wait(
            inquiry,
            queued,
            each,
            advise=advise and index == 0,
            longest=index == 0 and len(over) > MOST_WAITS,
        )
        for index, each in enumerate(over[:MOST_WAITS])
    )
    return list(islice(filter(None, told), most))


def _past_wait(
    inquiry: Inquiry, queued: Queued, wait: Wait, *, advise: bool, longest: bool
) -> Chapter | None:
    length, phases = _length(wait, NEVER), _longest(_phases_of(queued, wait), NEVER)
    if not phases:
        return None
    main, hearing = _past_phase(inquiry, queued, phases[0])
    if main.cause.kind in ("unevaluated", "dispatch") and length < _WORTH_A_WORD:
        return None
    if hearing and advise:
        add_remedies(hearing, main)
    others = [each for each in phases if _family(each.cause) != _family(phases[0].cause)]
    second = _past_phase(inquiry, queued, others[0])[0] if others else None
    parts = [main, second] if second and second.cause.kind != main.cause.kind else [main]
    diagnoses = [each for part in parts for each in part.diagnoses]
    again = any(each.admitted_at and each.admitted_at <= wait.started_at for each in queued.attempts)
    lead = _waited(
        wait,
        "to be admitted again" if again else "to grow" if queued.grows else "for admission",
        longest=longest,
    )
    chapter = Chapter(lead, diagnoses, [], "wait", since=wait.started_at)
    before = [each for each in queued.evictions if each.at <= wait.started_at][-1:]
    if before and main.cause.kind == _AFTER_EVICTION.get(before[0].reason):
        return chapter
    if again and main.cause.kind == "backoff":
        return chapter if wait.outcome == "admitted" else None
    share = _length(phases[0], NEVER) / length
    if len(parts) > 1 and share < 2 / 3:
        first, last = sorted(parts, key=lambda each: each.began_at)
        chapter.clause = [lead, ", at first because ", first.clause]
        chapter.details = [["later in that wait, ", last.clause]]
    elif main.cause.kind == "unevaluated":
        chapter.clause = [lead, ", and ", main.clause]
    elif (
        share < 1 / 2 or (hearing and _is_passing(hearing, main)) or not _stands_for_its_phase(inquiry, main)
    ):
        chapter.clause, chapter.details = [lead, ", and at one point ", main.clause], list(main.details)
    elif preemptor := _held_by_its_preemptor(before, main):
        chapter.clause = [lead, ", while ", preemptor, " held the quota that it needed"]
    else:
        link = ", mostly because " if share < 0.9 and length * (1 - share) >= SECOND else " because "
        chapter.clause, chapter.details = [lead, link, main.clause], list(main.details)
    if wait.outcome == "admitted":
        chapter.details += filter(None, (_quota_raised(inquiry, each) for each in parts))
    return chapter


def _held_by_its_preemptor(before: list[Eviction], chapter: Chapter) -> Reference | None:
    cause, preemptor = chapter.cause, before[-1].preemptor if before else None
    if cause.kind != "quota" or cause.holder_count != 1 or not preemptor or not preemptor.uid:
        return None
    return next((each.workload for each in cause.holders if each.workload.uid == preemptor.uid), None)


def _waited(wait: Wait, what_for: str, *, longest: bool) -> Phrase:
    length = between(wait.started_at, wait.ended_at or NEVER)
    if wait.outcome == "unknown":
        return [IT, f" waited at least {length}"]
    if longest:
        return f"its longest wait lasted {length}"
    if wait.outcome == "admitted":
        return [IT, f" waited {length} {what_for}"]
    return [IT, f" waited {length} in vain"]


def _explain(inquiry: Inquiry, queued: Queued, phase: Phase, when: When) -> tuple[Chapter, Hearing | None]:
    if phase.state == "quota-reserved":
        own = explain_reservation(inquiry, queued.view, when)
        return explain_at_the_workers(own, queued, when, _explain), None
    hearing = Hearing(inquiry, queued.view, phase, when)
    if results.Held("variants") in hearing.assessment.obstacles:
        # Its variants are queued in its place, and the one that can fit tells how the wait can end.
        variants = inquiry.records.views(inquiry.records.variants(hearing.uid))
        hearings = [Hearing(inquiry, each, phase, when) for each in variants]
        hearings = [each for each in hearings if each.workload and each.workload.spec.active]
        hearing = min(hearings, key=lambda each: each.assessment.can_ever_fit is False, default=hearing)
    return explain_pending(hearing), hearing


def _past_phase(inquiry: Inquiry, queued: Queued, phase: Phase) -> tuple[Chapter, Hearing | None]:
    """As of its middle, unless quota was just changing hands then, which tells nothing of the wait."""
    start, end = phase.started_at, phase.ended_at or inquiry.at
    for part in (1 / 2, 1 / 3, 3 / 4):
        when = When("admission", False, start + (end - start) * part, start, end)
        chapter, hearing = _explain(inquiry, queued, phase, when)
        if not hearing or not _is_passing(hearing, chapter):
            break
    return chapter, hearing


def _is_passing(hearing: Hearing, chapter: Chapter) -> bool:
    """Whether the cause is one that Kueue's next cycle would have ended."""
    if chapter.cause.kind == "unevaluated":
        return hearing.assessment.outcome in ("fits", "preempts")
    return chapter.cause.kind in ("in-line", "kept-for-head") and not is_lasting(hearing)


def _family(cause: str) -> str:
    return "quota" if cause in _FOR_OTHERS else cause


def _length(interval: Phase | Wait, at: datetime) -> timedelta:
    return (interval.ended_at or at) - interval.started_at


def _longest(phases: list[Phase], at: datetime) -> list[Phase]:
    """Those with a cause of their own, the longest first."""
    own = [each for each in phases if each.state != "evicted" and _length(each, at) >= SECOND / 2]
    return sorted(own, key=lambda each: -_length(each, at))


def _phases_of(queued: Queued, wait: Wait) -> list[Phase]:
    first, last = (
        bisect_left(queued.phases, edge, key=lambda each: each.started_at)
        for edge in (wait.started_at, wait.ended_at or NEVER)
    )
    return queued.phases[first:last]


def _stands_for_its_phase(inquiry: Inquiry, chapter: Chapter) -> bool:
    """Whether those in its way at one moment were so throughout. Quota changes hands near each end."""
    cause = chapter.cause
    uids = [each.workload.uid for each in cause.holders if each.workload.uid]
    if cause.kind != "quota" or not uids or not cause.since or not cause.until:
        return True
    margin, attempts = (cause.until - cause.since) / 4, inquiry.records.attempts(uids)
    start, end = cause.since + margin, cause.until - margin
    return all(
        any(each.reserved_at <= start and (each.ended_at or NEVER) >= end for each in attempts.get(uid, ()))
        for uid in uids
    )


def _quota_raised(inquiry: Inquiry, chapter: Chapter) -> Phrase:
    """What ended a wait that waiting could not have ended."""
    cause = chapter.cause
    if cause.kind != "exceeds-quota" or not cause.quota or not cause.resource or not cause.until:
        return ""
    slot = cause.flavor or "", cause.resource

    def nominal(spec: Spec) -> float:
        return quotas_of(spec).get(slot, Quota()).nominal

    queue = inquiry.revision("ClusterQueue", cause.quota.cluster_queue, min(cause.until + SECOND, inquiry.at))
    edit = inquiry.last_edit(queue, nominal) if queue else None
    if not edit or edit.inferred or nominal(edit.spec) <= cause.quota.nominal:
        return ""
    raised = f" raised the queue's quota to {amount(cause.resource, nominal(edit.spec))}"
    return ["then ", Name(edit.actor or "someone"), raised]


def wait_by_hearsay(inquiry: Inquiry, queued: Queued) -> list[Chapter]:
    """For a Workload that is known only from Events or from Kueue's log."""
    inquiry.note_unknown("It is known only from Events or from Kueue's log, which leave much out.")
    said = [each.at for each in queued.view.facts if each.type == "pending"]
    if not said:
        return []
    hearing = Hearing(
        inquiry, queued.view, Phase("pending", "", "", said[-1]), When("admission", False, said[-1])
    )
    return [explain_pending(hearing)] if hearing.said else []


def waited_for_admission(inquiry: Inquiry, queued: Queued) -> Iterator[Waited]:
    """For each phase. They add up to its waits."""
    for wait in queued.waits:
        until = wait.ended_at or inquiry.records.counted_until(wait.started_at)
        for each in _phases_of(queued, wait):
            yield Waited("admission", each.cause or each.state, _length(each, until).total_seconds())
