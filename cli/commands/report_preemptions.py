"""`report preemptions`."""

import re
from typing import Any

import click

from cli import options
from cli.commands.report import ask_report, report_options, say_window, step_name
from cli.options import option
from cli.session import Session, asking
from cli.terminal import note, say, table
from history.answers.preemptions import INTERRUPTED, PreemptionReport, preemptions_to_csv
from history.quantities import Amounts, is_bytes
from history.questions.preemptions import PREEMPTION_REPORT, PreemptionReportQuery

_FINDING = 3
_LISTED = 10
_COUNTS = ("preemptions", "victims", "consistent", "undetermined", "violations")
_HEADERS = {
    "preemptorClusterQueue": "PREEMPTOR QUEUE",
    "victimClusterQueue": "VICTIM QUEUE",
    "preemptionReason": "REASON",
}


@click.command()
@report_options(PreemptionReportQuery)
@option("-n", "--namespace", metavar="NAME", help="Only victims in this namespace.")
@options.cluster_queue
@option("--fail-on-violation", is_flag=True, help="Exit with 3 if any preemption broke Kueue's rules.")
@asking()
def preemptions(session: Session, fail_on_violation: bool, **given: Any) -> None:
    """Who preempts whom in Kueue, at what cost, and whether its rules allowed it."""
    report = ask_report(session, PREEMPTION_REPORT, **given)
    session.show(report, _show, preemptions_to_csv)
    if fail_on_violation and report.totals.violations:
        note(f"Violations: {report.totals.violations}.")
        click.get_current_context().exit(_FINDING)


def _show(session: Session, report: PreemptionReport) -> None:
    if not report.items:
        note("Kueue made no preemptions in this window.")
        return
    say_window(session, "Kueue's preemptions", report)
    headers = [_HEADERS.get(name) or re.sub("(?=[A-Z])", " ", name).upper() for name in report.group_by]
    table(
        ((report.step or "").upper(), *headers, *(name.upper() for name in _COUNTS), "INTERRUPTED"),
        (
            (
                step_name(session, report, row),
                *(row[name] or "?" for name in report.group_by),
                *(row[name] for name in _COUNTS),
                _hours(row[INTERRUPTED]),
            )
            for row in report.items
        ),
    )
    totals = report.totals
    say()
    say(
        f"In all {totals.preemptions}: {totals.consistent} consistent with Kueue's rules, "
        f"{totals.undetermined} undetermined, {totals.violations} in violation."
    )
    if totals.undetermined:
        say("For the reasons: kueue-history preemptions --verdict undetermined -o json")
    _show_repeats(session, report)
    _show_violations(session, report)


def _heading(title: str, total: int) -> None:
    say()
    say(f"{title} ({_LISTED} of {total})" if total > _LISTED else title, bold=True)


def _show_repeats(session: Session, report: PreemptionReport) -> None:
    if report.repeat_victims:
        _heading("Preempted more than once", report.totals.repeat_victims)
        rows = (
            (
                each.victim.label,
                each.preemptions,
                session.time(each.last_at),
                _hours(each.interrupted_resource_seconds),
            )
            for each in report.repeat_victims[:_LISTED]
        )
        table(("VICTIM", "TIMES", session.time_header("LAST"), "INTERRUPTED"), rows, indent=2)
    if report.loops:
        _heading("Preempting one another", report.totals.loops)
        loops = (
            (each.preemptions, session.time(each.last_at), ", ".join(one.label for one in each.workloads))
            for each in report.loops[:_LISTED]
        )
        table(("TIMES", session.time_header("LAST"), "WORKLOADS"), loops, indent=2)


def _show_violations(session: Session, report: PreemptionReport) -> None:
    if report.violations:
        _heading("Violations", report.totals.violations)
    for each in report.violations[:_LISTED]:
        preemptor = each.preemptor.label if each.preemptor else "?"
        say(f"{session.time(each.at)}  {each.victim.label}, preempted by {preemptor}", indent=2)
        for check in each.checks:
            if check.result == "failed":
                say(f"{check.name}: {check.evidence}", indent=4)


def _hours(resource_seconds: Amounts) -> str:
    """Accelerators first. Memory and storage are left to JSON and CSV."""
    names = sorted((name for name in resource_seconds if not is_bytes(name)), key=lambda n: ("/" not in n, n))
    return ", ".join(f"{_figure(resource_seconds[name] / 3600)} {name}-hours" for name in names)


def _figure(hours: float) -> str:
    return f"{hours:,.1f}" if hours >= 1 else f"{hours:.2g}" if hours >= 0.001 else f"{hours:.3f}"
