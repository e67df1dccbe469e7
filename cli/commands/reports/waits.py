"""`report waits`."""

from typing import Any

import click

from cli import options
from cli.commands.reports.asking import (
    ask_report,
    flavor_option,
    report_options,
)
from cli.commands.reports.tables import GroupColumns, say_window
from cli.options import option
from cli.output.terminal import figures_table, note, say
from cli.wiring.session import Session, asking
from history.contract.reports.report import Report, Row, report_to_csv
from history.contract.reports.waits import WAITS, WaitsQuery
from history.times import format_duration

_QUANTILES = ("Median", "P90", "P99", "Max")


@click.command()
@report_options(WaitsQuery)
@options.namespace
@options.cluster_queue
@flavor_option
@option("--resource", metavar="NAME", help="Only workloads that ask for this, such as nvidia.com/gpu.")
@asking()
def waits(session: Session, **given: Any) -> None:
    """Show how long workloads waited for admission, then to run."""
    session.show(ask_report(session, WAITS, **given), _waits_tables, report_to_csv)


def _waits_tables(session: Session, answer: Report) -> None:
    if not answer.items:
        note("No wait that matches is on record in this window.")
        return
    groups, rows = GroupColumns(session, answer, "count"), answer.items
    say_window(session, "Waits", answer)
    say("From queueing, or requeueing, to admission:")
    unadmitted = [
        ("STILL WAITING", _counts(rows, "waiting")),
        ("LONGEST", _durations(rows, "waitingMaxSeconds")),
        ("WITHDRAWN", _counts(rows, "withdrawn")),
        ("LONGEST", _durations(rows, "withdrawnMaxSeconds")),
        ("DEACTIVATED", _counts(rows, "deactivated")),
        ("UNKNOWN", _counts(rows, "unknown")),
    ]
    figures = _spread(rows, "admitted", "toAdmission") + unadmitted
    figures_table(groups.headers, [groups.cells(row) for row in rows], figures, ("P99", "LONGEST", "P90"))
    if rows := [row for row in rows if row["started"]]:
        say()
        say("From admission to the first running Pod:")
        figures = _spread(rows, "started", "toRunning")
        figures.append(("NO POD SEEN RUNNING", [str(row["admitted"] - row["started"] or "") for row in rows]))
        figures_table(groups.headers, [groups.cells(row) for row in rows], figures)


def _spread(rows: list[Row], count: str, prefix: str) -> list[tuple[str, list[str]]]:
    durations = [(name.upper(), _durations(rows, f"{prefix}{name}Seconds")) for name in _QUANTILES]
    return [(count.upper(), [str(row[count]) for row in rows]), *durations]


def _counts(rows: list[Row], field: str) -> list[str]:
    return [str(row[field] or "") for row in rows]


def _durations(rows: list[Row], field: str) -> list[str]:
    return ["" if row[field] is None else format_duration(row[field]) for row in rows]
