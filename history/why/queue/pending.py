"""Why Kueue had not admitted a Workload at one moment: the model's answer, held against Kueue's own word."""

from history.admission import results
from history.admission.setup.settings import RELEASES
from history.kubernetes.messages.pending import preemption_failed
from history.why.parts.diagnoses import Chapter, Diagnosis
from history.why.parts.phrases import Phrase
from history.why.queue import flavors, holds, kueues_word, quota, topology, turn
from history.why.queue.hearing import Hearing
from history.words import listed

_LACKS = ("quota", "exceeds-quota", "no-flavor", "topology", "preemption")


def explain_pending(hearing: Hearing) -> Chapter:
    """For a Workload that holds no quota."""
    chapter = _explain(hearing)
    chapter.cause.message = chapter.cause.message or hearing.message or None
    return chapter


def _explain(hearing: Hearing) -> Chapter:
    # 1. Its own state, or its queue's, keeps it out of line.
    if held := holds.out_of_line(hearing):
        return Chapter.of(*held)
    # 2. Kueue gives a reason that the model does not have.
    if hearing.told_cause not in (None, "unevaluated", "missing-queue", "stopped-queue", *_LACKS):
        return Chapter.of(turn.blocked(hearing) or kueues_word.plainly(hearing))
    # 3. It is making room for itself.
    if preemption_failed(hearing.message):
        return Chapter.of(turn.failed_preemption(hearing))
    if hearing.told_cause == "preemption" and (stopping := turn.victims_stopping(hearing)):
        return Chapter.of(_with_shortage(stopping, _lacks(hearing)))
    # 4. The model says otherwise than Kueue, or has too little to go on.
    if not hearing.trusts_model:
        return _by_kueues_word(hearing)
    # 5. It is not its turn, or it does not fit.
    lacks, waiting = _lacks(hearing), turn.not_its_turn(hearing)
    if lacks or waiting:
        return _by_the_model(hearing, waiting, lacks)
    if hearing.told and hearing.assessment.outcome in ("fits", "preempts"):
        return Chapter.of(kueues_word.outdated(hearing))
    return _by_kueues_word(hearing)


def _lacks(hearing: Hearing) -> list[Diagnosis]:
    """First comes what decides whether waiting helps, in the flavor that it is nearest to fitting."""
    # If only those ahead of it are in its way, it lacks nothing as things stand.
    if not hearing.on_record or hearing.obstacles(results.TakenByThoseAhead):
        return []
    found = [*topology.no_room(hearing), *quota.shortages(hearing), *flavors.unsuited(hearing)]
    if (can_ever_fit := hearing.assessment.can_ever_fit) is not None:
        found.sort(key=lambda each: each.curable != can_ever_fit)
    return found


def _by_kueues_word(hearing: Hearing) -> Chapter:
    told = kueues_word.lacks(hearing)
    if not told:
        return Chapter.of(kueues_word.silence(hearing))
    first, assessment, lacks = told[0], hearing.assessment, _lacks(hearing) if hearing.sees_queues else []
    for each in lacks:
        if (each.cause.flavor, each.cause.resource) == (first.cause.flavor, first.cause.resource):
            first.cause.holders, first.cause.holder_count = each.cause.holders, each.cause.holder_count
            first.cause.quota, first.cause.evidence = each.cause.quota, each.cause.evidence
    if hearing.told and hearing.sees_queues and hearing.on_record and not hearing.too_fresh_to_check:
        how = " by preempting" * bool(assessment.victims)
        shown: Phrase = lacks[0].clause if lacks else f"there {hearing.when.be} room for it{how}"
        if lacks or not assessment.unrecorded:
            first.details.append(["the record disagrees, and may lack something: by it, ", shown])
    for each in told[1:]:
        each.minor = True
    return Chapter.of(*told)


def _with_shortage(stopping: Diagnosis, lacks: list[Diagnosis]) -> Diagnosis:
    for each in lacks[:1]:
        cause, lack = stopping.cause, each.worded()
        cause.resource, cause.flavor, cause.short = lack.resource, lack.flavor, lack.short
        cause.holders, cause.holder_count = lack.holders, lack.holder_count
        cause.evidence += [lack.summary, *lack.evidence]
    return stopping


def _by_the_model(hearing: Hearing, waiting: list[Diagnosis], lacks: list[Diagnosis]) -> Chapter:
    hopeless = hearing.assessment.can_ever_fit is False
    lack_leads = bool(lacks) and (hopeless or not turn.is_lasting(hearing))
    chapter = Chapter.of(*(lacks + waiting if lack_leads else waiting + lacks))
    for each in chapter.diagnoses[1:]:
        each.minor = True
    if lack_leads:
        chapter.details += [
            *quota.besides(hearing, lacks),
            *(each.clause for each in waiting[:1] if hearing.when.current),
        ]
    else:
        chapter.details += [["besides, ", each.clause] for each in [*waiting[1:2], *lacks[:1]]]
    if hearing.assessment.assumed.keys() & RELEASES.keys():
        hearing.inquiry.note_unknown(
            "Kueue's release is not on record, and would change this. The newest that has this API "
            "version as its own is assumed."
        )
    if assumed := sorted(hearing.assessment.assumed.keys() - RELEASES.keys()):
        hearing.inquiry.note_unknown(
            f"Kueue's setting of {listed(assumed)} is not on record, and would change this. Its "
            "default is assumed."
        )
    if hearing.told and not hearing.agrees:
        chapter.cause.evidence.append(
            "Kueue's last message was right when it was written, and is now out of date."
        )
    return chapter
