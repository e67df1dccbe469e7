"""`why`: a few sentences, then the evidence, then what to do."""

import re
from collections.abc import Iterable
from itertools import groupby

import click

from cli.output.terminal import say, table
from cli.wiring import options
from cli.wiring.session import Session, asking
from history.contract.tabular import to_csv
from history.contract.why import Cause, Explanation, why_question
from history.times import format_duration

_EVICTIONS_SHOWN = 10
_WAITED = {
    "quota": "for quota",
    "exceeds-quota": "too large for its quota",
    "preemption": "for its victims to stop",
    "no-flavor": "for a flavor that suits it",
    "topology": "for room in the topology",
    "missing-queue": "for a missing queue",
    "stopped-queue": "in a stopped queue",
    "admission-check": "for an admission check",
    "backoff": "in backoff",
    "pods-ready": "for another workload's Pods",
    "unevaluated": "with no reason on record",
    "unschedulable": "for a node",
    "unscheduled": "for the scheduler",
    "starting": "for Pods to start",
}
_CSV_COLUMNS = ("kind", "stage", "current", "at", "resource", "flavor", "short", "nodes", "summary", "advice")


@click.command()
@click.argument("name")
@options.namespace
@options.at
@asking()
def why(session: Session, name: str, namespace: str | None, at: str | None) -> None:
    """Explain why a job or Pod waited, was evicted or failed.

    NAME is a Workload's, its job's or a Pod's name, kind/name, namespace/name or a UID.
    """
    subject = session.find(name, namespace, at)
    answer = session.ask(why_question(subject.kind), uid=subject.uid, cluster=subject.cluster, at=at)
    session.show(answer, _as_text, _as_csv)


def _as_csv(answer: Explanation) -> str:
    return to_csv(_CSV_COLUMNS, ([getattr(each, name) for name in _CSV_COLUMNS] for each in answer.causes))


def _as_text(session: Session, answer: Explanation) -> None:
    say(answer.summary)
    say()
    say(f"Stage: {answer.stage}, as of {session.time(answer.at)} ({session.zone})")
    if spells := [
        f"{format_duration(each.seconds)} {_WAITED.get(each.cause, f'({each.cause})')}"
        for each in answer.waited
        if each.seconds >= 1
    ]:
        say(f"Waited: {', '.join(spells)}")
    if answer.causes:
        _heading("Evidence")
    # What still applies, then the past as it happened.
    in_order = sorted(answer.causes, key=lambda each: (not each.current, each.since or each.at))
    for _, causes in groupby(in_order, key=lambda each: (each.at, each.stage)):
        _evidence(session, list(causes))
    if answer.eviction_count > sum(each.interruption is not None for each in answer.causes):
        _evictions(session, answer)
    if answer.unknowns:
        _heading("Not known")
        for each in answer.unknowns:
            say(each, indent=2)
    _advice(answer)


def _heading(text: str) -> None:
    say()
    say(text, bold=True)


def _period(session: Session, cause: Cause) -> str:
    if cause.since and cause.until:
        return f"{session.time(cause.since)} to {session.time(cause.until)}"
    return f"Since {session.time(cause.since or cause.at)}" if cause.current else session.time(cause.at)


def _evidence(session: Session, causes: list[Cause]) -> None:
    """Of one moment."""
    say(_period(session, causes[0]), indent=2)
    for cause in causes:
        say(cause.summary, indent=4)
        for line in cause.evidence:
            say(line, indent=6)
    for cause in causes:
        if cause.message and cause.message not in cause.summary and cause.kind != "preempted":
            say(f"Message: {cause.message}", indent=4)


def _evictions(session: Session, answer: Explanation) -> None:
    shown = answer.evictions[-_EVICTIONS_SHOWN:]
    more = answer.eviction_count > len(shown)
    _heading(f"The last {len(shown)} of {answer.eviction_count:,} evictions" if more else "Evictions")
    rows = (
        (
            session.time(each.at),
            each.by,
            each.reason,
            each.victim.label,
            each.preemptor and each.preemptor.label,
        )
        for each in shown
    )
    table((session.time_header(), "BY", "REASON", "VICTIM", "FOR"), rows, indent=2)


def _advice(answer: Explanation) -> None:
    """For what still applies. Failing that, for what happened."""
    current = [each for each in answer.causes if each.current]
    # A timeout or a backoff only follows from what held the Pods.
    roots = (
        [each for each in answer.causes if each.stage == "scheduling"] if answer.stage != "running" else []
    )
    advice = _without_repeats(each.advice for each in (current + roots if current else answer.causes))
    if advice:
        _heading("What to do" if current else "For next time")
    for each in advice:
        say(each, indent=2, bullet="- ")


def _without_repeats(paragraphs: Iterable[str]) -> list[str]:
    """The advice for two causes can share a sentence."""
    said: set[str] = set()
    kept = []
    for paragraph in paragraphs:
        if new := [each for each in re.split(r"(?<=\.) (?=[A-Z])", paragraph) if each not in said]:
            said.update(new)
            kept.append(" ".join(new))
    return kept
