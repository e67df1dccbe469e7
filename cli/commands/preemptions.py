"""`report preemptions`."""

import re
from typing import Any

import click

from cli.commands.report import ask_report, figures_table, report_options, say_window, step_name
from cli.output.terminal import note, say, table
from cli.wiring import options
from cli.wiring.options import option
from cli.wiring.session import Session, asking
from history.contract.preemptions import (
    INTERRUPTED,
    PREEMPTION_REPORT,
    PreemptionReport,
    PreemptionReportQuery,
    preemptions_to_csv,
)
from history.kubernetes.quantities import Amounts, is_bytes
from history.reports.amounts import format_hours, hours_name, scarcest_first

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
        note("No preemption by Kueue is on record in this window.")
        return
    say_window(session, "Kueue's preemptions", report)
    headers = [_HEADERS.get(name) or re.sub("(?=[A-Z])", " ", name).upper() for name in report.group_by]
    rows, totals = report.items, report.totals
    names = [
        [step_name(session, report, row), *(row[name] or "?" for name in report.group_by)] for row in rows
    ]
    counts = [(name.upper(), [str(row[name]) for row in rows]) for name in _COUNTS]
    hours = _hours([row[INTERRUPTED] for row in rows])
    # The totals and the violations follow anyway.
    lesser = (header for header, _ in reversed(hours[1:]))
    spare = "CONSISTENT", *lesser, "VICTIMS", "UNDETERMINED", "VIOLATIONS"
    figures_table([(report.step or "").upper(), *headers], names, counts + hours, spare)
    say()
    if hours:
        say("The hours are the quota that victims had held in the attempts that were cut short.")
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
        victims = report.repeat_victims[:_LISTED]
        times = "TIMES", [str(each.preemptions) for each in victims]
        figures_table(
            ("VICTIM", session.time_header("LAST")),
            [(each.victim.label, session.time(each.last_at)) for each in victims],
            [times, *_hours([each.interrupted_resource_seconds for each in victims])],
        )
    if report.loops:
        _heading("Preempting one another", report.totals.loops)
        loops = (
            (each.preemptions, session.time(each.last_at), ", ".join(one.label for one in each.workloads))
            for each in report.loops[:_LISTED]
        )
        table(("TIMES", session.time_header("LAST"), "WORKLOADS"), loops)


def _show_violations(session: Session, report: PreemptionReport) -> None:
    if report.violations:
        _heading("Violations", report.totals.violations)
    for each in report.violations[:_LISTED]:
        preemptor = each.preemptor.label if each.preemptor else "?"
        say(f"{session.time(each.at)}  {each.victim.label}, preempted by {preemptor}", indent=2)
        for check in each.checks:
            if check.result == "failed":
                say(f"{check.name}: {check.evidence}", indent=4)


def _hours(rows: list[Amounts]) -> list[tuple[str, list[str]]]:
    """A column for each resource. Memory and storage are left to JSON and CSV."""
    names = scarcest_first(name for row in rows for name in row if not is_bytes(name))
    return [
        (hours_name(name, names), format_hours(name, [row.get(name, 0) for row in rows])) for name in names
    ]
