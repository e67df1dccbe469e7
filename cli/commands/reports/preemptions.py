"""`report preemptions`."""

from functools import partial
from typing import Any

import click

from cli import options
from cli.commands.reports.asking import (
    ask_report,
    report_options,
)
from cli.commands.reports.tables import column_header, say_window, step_name
from cli.options import option
from cli.output.exit_codes import FINDING
from cli.output.terminal import figures_table, note, say, table
from cli.wiring.session import Session, asking
from history.contract.reports.preemptions import (
    LOST,
    PREEMPTION_REPORT,
    PreemptionReport,
    PreemptionReportQuery,
    preemptions_to_csv,
)
from history.kubernetes.quantities import Amounts, is_bytes
from history.reports.wording.amounts import format_hours, hours_name, scarcest_first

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
@option("--cluster-queue", metavar="NAME", help="What this ClusterQueue suffered, and what it made.")
@options.preemptor_cluster_queue
@option("--fail-on-violation", is_flag=True, help="Exit with 3 if any preemption broke Kueue's rules.")
@asking()
def preemptions(session: Session, fail_on_violation: bool, **given: Any) -> None:
    """Show who preempts whom, at what cost, and with what verdicts."""
    report = ask_report(session, PREEMPTION_REPORT, **given)
    queue, made = given["cluster_queue"], report.made
    session.show(report, partial(_show_sides, queue=queue), preemptions_to_csv)
    if made and session.output == "csv":
        note(f"These are what {queue} suffered. For what it made, use --preemptor-cluster-queue instead.")
    suffered = report.totals.violations
    if fail_on_violation and (suffered or (made and made.totals.violations)):
        count = f"{suffered} suffered by {queue}, {made.totals.violations} made by it" if made else suffered
        note(f"Violations: {count}.")
        click.get_current_context().exit(FINDING)


def _show_sides(session: Session, report: PreemptionReport, queue: str | None) -> None:
    if not (report.items or (report.made and report.made.items)):
        note("No preemption by Kueue is on record in this window.")
        return
    say_window(session, "Kueue's preemptions", report)
    if report.made is None:
        _show(session, report)
        return
    for title, side in ((f"Suffered by {queue}", report), (f"Made by {queue}", report.made)):
        say(title, bold=True)
        if side.items:
            _show(session, side)
        else:
            say("None.")
        say()
    say(f"A preemption within {queue} is on both sides.")


def _show(session: Session, report: PreemptionReport) -> None:
    headers = [_HEADERS.get(name) or column_header(name) for name in report.group_by]
    rows, totals = report.items, report.totals
    names = [
        [step_name(session, report, row), *(row[name] or "?" for name in report.group_by)] for row in rows
    ]
    counts = [(name.upper(), [str(row[name]) for row in rows]) for name in _COUNTS]
    hours = _hours([row[LOST] for row in rows])
    # The totals and the violations follow anyway.
    lesser = (header for header, _ in reversed(hours[1:]))
    spare = "CONSISTENT", *lesser, "VICTIMS", "UNDETERMINED", "VIOLATIONS"
    figures_table([(report.step or "").upper(), *headers], names, counts + hours, spare)
    say()
    if hours:
        say("The hours are lost time: all the quota that victims held in the attempts that were cut short.")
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
            ("CLUSTER", "VICTIM", session.time_header("LAST")),
            [
                (session.cluster_cell(each.victim.cluster), each.victim.label, session.time(each.last_at))
                for each in victims
            ],
            [times, *_hours([each.lost_resource_seconds for each in victims])],
        )
    if report.loops:
        _heading("Preempting one another", report.totals.loops)
        loops = (
            (
                session.cluster_cell(each.workloads[0].cluster),
                each.preemptions,
                session.time(each.last_at),
                ", ".join(one.label for one in each.workloads),
            )
            for each in report.loops[:_LISTED]
        )
        table(("CLUSTER", "TIMES", session.time_header("LAST"), "WORKLOADS"), loops)


def _show_violations(session: Session, report: PreemptionReport) -> None:
    if report.violations:
        _heading("Violations", report.totals.violations)
    for each in report.violations[:_LISTED]:
        preemptor = each.preemptor.label if each.preemptor else "?"
        where = "" if session.cluster else f" in {each.cluster}"
        say(f"{session.time(each.at)}  {each.victim.label}{where}, preempted by {preemptor}", indent=2)
        for check in each.checks:
            if check.result == "failed":
                say(f"{check.name}: {check.evidence}", indent=4)


def _hours(rows: list[Amounts]) -> list[tuple[str, list[str]]]:
    """A column for each resource. Memory and storage are left to JSON and CSV."""
    names = scarcest_first(name for row in rows for name in row if not is_bytes(name))
    return [
        (hours_name(name, names), format_hours(name, [row.get(name, 0) for row in rows])) for name in names
    ]
