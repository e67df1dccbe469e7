"""Words a narrative as the answer, and owns up to what the record and the caller's rights leave out."""

from collections.abc import Sequence
from datetime import datetime

from history.contract.decisions.evictions import Eviction
from history.contract.decisions.why import Explanation, UnknownPeriod
from history.contract.wire import Coverage, Reference
from history.lifecycle.facts import endings
from history.lifecycle.view import LifeView
from history.lifecycle.workload.rows import Phase
from history.times import SECOND
from history.why.parts.records import Inquiry
from history.why.subjects.narrative import Narrative
from history.words import between, listed


def not_yet(subject: Reference, at: datetime, created_at: datetime) -> Narrative:
    later = between(at, created_at)
    if subject.resolution == "resolved":
        return Narrative(
            "unknown", "not-created", [subject, " did not exist yet"], closing=f"it was created {later} later"
        )
    closing = f"the first word of it came {later} later"
    return Narrative("unknown", "not-created", [subject, " had not been heard of yet"], closing=closing)


def ended_at(view: LifeView) -> datetime | None:
    return min((each.at for each in endings(view.facts)), default=None)


def unknown_periods(view: LifeView, phases: Sequence[Phase]) -> list[UnknownPeriod]:
    """A Pod has no phases, and is lost from sight at most once."""
    if view.reference.kind == "Pod" and (lost := view.last("lost")):
        return [UnknownPeriod(lost.at, None)]
    return [UnknownPeriod(each.started_at, each.ended_at) for each in phases if each.state == "unknown"]


def explain(
    inquiry: Inquiry,
    subject: Reference,
    narrative: Narrative,
    *,
    asked_at: datetime | None,
    evictions: Sequence[Eviction],
    eviction_count: int,
    unknown_periods: Sequence[UnknownPeriod],
    coverage: Coverage,
) -> Explanation:
    _note_limits(inquiry, subject, asked_at if narrative.stage != "ended" else None, coverage)
    parts = narrative.summary(subject)
    return Explanation(
        subject=subject,
        at=inquiry.at,
        stage=narrative.stage,
        state=narrative.state,
        summary="".join(each.text for each in parts),
        summary_parts=parts,
        advice=narrative.advice(),
        wait_seconds=narrative.wait_seconds,
        line=narrative.prospects.line,
        can_ever_fit=narrative.prospects.can_ever_fit,
        causes=narrative.causes(),
        scheduling=next((each.scheduling for each in narrative.chapters if each.scheduling), None),
        waited=narrative.waited,
        evictions=list(evictions),
        eviction_count=eviction_count,
        unknowns=inquiry.unknowns,
        unknown_periods=list(unknown_periods),
        coverage=coverage,
    )


def _note_limits(inquiry: Inquiry, subject: Reference, asked_at: datetime | None, coverage: Coverage) -> None:
    records, kind = inquiry.records, "Pod" if subject.kind == "Pod" else "Workload"
    if asked_at and asked_at - inquiry.at >= SECOND and not records.watched(kind, asked_at):
        inquiry.note_unknown("The record ends before the time asked about. This is how things stood then.")
    if missed := sorted(
        {f"{kind}s" for gap in coverage.gaps if gap.start < inquiry.at for kind in gap.kinds}
    ):
        inquiry.note_unknown(
            f"For part of its life, {listed(missed)} were not watched. Causes may be missing."
        )
    if not records.may_list("Pod", subject.namespace or ""):
        inquiry.note_unknown("You may not see Pods in this namespace, so what happened to them is left out.")
    if not records.may_list("Event", subject.namespace or ""):
        inquiry.note_unknown("You may not see Events in this namespace, so what only they tell is left out.")
