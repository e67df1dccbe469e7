"""`why`: a few sentences and what to do, and with `-v` the evidence."""

from functools import partial
from itertools import groupby

import click

from cli import options
from cli.output.terminal import say, table
from cli.wiring.session import Session, asking
from history.contract.decisions.why import Cause, Explanation, why_question
from history.contract.tabular import to_csv
from history.times import format_duration

_EVICTIONS_SHOWN = 10
_WAITED = {
    "quota": "for quota",
    "exceeds-quota": "too large for its quota",
    "preemption": "for a preemption",
    "no-flavor": "for a flavor that suits it",
    "topology": "for room in the topology",
    "missing-queue": "for a missing queue",
    "stopped-queue": "in a stopped queue",
    "admission-check": "for an admission check",
    "evicted": "giving up a reservation",
    "backoff": "in backoff",
    "pods-ready": "for another workload's Pods",
    "unevaluated": "with no word from Kueue",
    "unschedulable": "for a node",
    "unscheduled": "for the scheduler",
    "starting": "for Pods to start",
}
_CSV_COLUMNS = ("kind", "stage", "current", "at", "resource", "flavor", "short", "nodes", "summary", "advice")


@click.command()
@click.argument("name")
@options.namespace
@options.at
@options.option("-v", "--verbose", is_flag=True, help="Print the evidence too.")
@asking()
def why(session: Session, name: str, namespace: str | None, at: str | None, verbose: bool) -> None:
    """Explain why a job or Pod waited, was evicted or failed.

    NAME is a Workload's, its job's or a Pod's name, kind/name, namespace/name or a UID.
    """
    subject = session.find(name, namespace, at)
    answer = session.ask(why_question(subject.kind), uid=subject.uid, cluster=subject.cluster, at=at)
    session.show(answer, partial(_as_text, verbose=verbose), _as_csv)


def _as_csv(answer: Explanation) -> str:
    return to_csv(_CSV_COLUMNS, ([getattr(each, name) for name in _CSV_COLUMNS] for each in answer.causes))


def _as_text(session: Session, answer: Explanation, *, verbose: bool) -> None:
    say(answer.summary)
    if verbose:
        _in_full(session, answer)
    periods = [
        f"Its state from {session.time(each.since)} "
        + (f"to {session.time(each.until)}." if each.until else "on.")
        for each in answer.unknown_periods
    ]
    _list("Not known", periods + answer.unknowns)
    _list("What to do" if any(each.current for each in answer.causes) else "For next time", answer.advice)
    say()
    more = " Add -v for the evidence." if answer.causes and not verbose else ""
    say(f"As of {session.time(answer.at)} ({session.zone}).{more}")


def _in_full(session: Session, answer: Explanation) -> None:
    say()
    say(f"Stage: {answer.stage}")
    if spells := [
        f"{format_duration(each.seconds)} {_WAITED.get(each.cause, f'({each.cause})')}"
        for each in answer.waited
        if each.seconds >= 1
    ]:
        say(f"Waited in all: {', '.join(spells)}")
    if (line := answer.line) and line.position > 1:
        unnamed = line.position - 1 - len(line.ahead)
        names = [each.label for each in line.ahead] + [f"{unnamed:,} not named"] * bool(unnamed)
        say(f"Ahead of it: {', '.join(names)}")
    if answer.causes:
        _heading("Evidence")
    # What still applies, then the past as it happened.
    in_order = sorted(answer.causes, key=lambda each: (not each.current, each.since or each.at))
    for _, causes in groupby(in_order, key=lambda each: (each.at, each.stage)):
        _evidence(session, list(causes))
    if answer.eviction_count > sum(each.interruption is not None for each in answer.causes):
        _evictions(session, answer)


def _heading(text: str) -> None:
    say()
    say(text, bold=True)


def _list(heading: str, lines: list[str]) -> None:
    if lines:
        _heading(heading)
    for each in lines:
        say(each, indent=2, bullet="- ")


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
    for message in dict.fromkeys(
        each.message for each in causes if each.message and each.kind != "preempted"
    ):
        say(f"Message: {message}", indent=4)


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
