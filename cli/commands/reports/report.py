"""`report`, and what its commands share."""

import re
from collections.abc import Sequence
from datetime import datetime
from importlib import import_module
from typing import Any, get_args

import click
from click.core import ParameterSource

from cli import options
from cli.options import option, together
from cli.output.terminal import say, table
from cli.wiring.session import Session
from history.contract.question import A, Question
from history.contract.reports.report import Report, ReportQuery, Row
from history.contract.reports.starvation import Starvation
from history.contract.reports.steps import Step
from history.errors import UsageError
from history.times import parse_zone

# Each is the command of that name in the module of that name.
REPORTS = (
    "usage",
    "goodput",
    "cost",
    "waits",
    "fairness",
    "starvation",
    "preemptions",
)

_STEP_FORMATS = {"hour": "%Y-%m-%d %H:%M %Z", "day": "%Y-%m-%d", "month": "%Y-%m"}
# The other columns of a group are too much for a table.
_NOT_IN_TABLES = ("from", "to", "resource", "workloadUid", "ownerKind", "ownerName")

flavor_option = option("--flavor", metavar="NAME", help="Only this ResourceFlavor.")
resource_option = option("--resource", metavar="NAME", help="Only this resource, such as nvidia.com/gpu.")
cohort_option = option("--cohort", metavar="NAME", help="Only the queues in or below this cohort.")


class _Reports(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(REPORTS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in REPORTS:
            return None
        command: click.Command = getattr(import_module(f"cli.commands.reports.{cmd_name}"), cmd_name)
        return command


@click.group(cls=_Reports)
def report() -> None:
    """Account for quota, and audit how it was shared."""


def report_options(query: type[ReportQuery]) -> options.Decorator:
    groups = f"{', '.join(query.GROUPS)}. By default {','.join(query.DEFAULT_GROUPS)}."
    return together(
        options.window,
        option("--group-by", metavar="KEY,...", multiple=True, help=f"Any of {groups}"),
        option("--merge-clusters", is_flag=True, help="Let equal names in different clusters share a row."),
        option("--step", type=click.Choice(get_args(Step)), help="A row for each, in --timezone."),
    )


def ask_report(session: Session, question: Question[Any, A], group_by: Sequence[str], **given: object) -> A:
    """`given` has the other options of `report_options`, and any filters."""
    groups = ",".join(group_by)
    cluster_is_chosen = click.get_current_context().get_parameter_source("cluster") != ParameterSource.DEFAULT
    if "cluster" in map(str.strip, groups.split(",")) and not cluster_is_chosen:
        session.cluster = None
    zone = zone_name(session)
    if given["step"] and not zone:
        raise UsageError("--step: the local time zone has no name; give one with --timezone")
    return session.ask(question, group_by=groups if group_by else None, timezone=zone, **given)


def zone_name(session: Session) -> str | None:
    try:
        return str(parse_zone(str(session.zone)))
    except ValueError:
        return None


def say_window(session: Session, title: str, answer: Report | Starvation) -> None:
    """The line above a table, so that a printed report says what it covers."""
    caveats, whole = session.caveats(answer.coverage), answer.coverage.is_whole_before(answer.until)
    where = f" in {caveats.scope}" if caveats.has_several_clusters else ""
    window = f"{session.time(answer.since)} to {session.time(answer.until)} ({session.zone})"
    watched = "fully watched" if whole else "NOT fully watched"
    if caveats.filters:
        watched = "watched only in some namespaces" if whole else f"{watched}, and only in some namespaces"
    if whole and not answer.coverage.complete:
        watched += ", but the record ends there"
    say(f"{title}{where}, {window}, {watched}")
    say()


def step_name(session: Session, answer: Report, row: Row) -> str | None:
    if not answer.step:
        return None
    start = datetime.fromisoformat(row["from"]).astimezone(session.zone)
    return (start.replace(minute=0) if answer.step == "hour" else start).strftime(_STEP_FORMATS[answer.step])


class GroupColumns:
    """The columns that a table begins with: the step, and whatever precedes the report's first figure."""

    def __init__(self, session: Session, answer: Report, first_figure: str) -> None:
        self._session, self._answer = session, answer
        self._fields = [
            name for name in answer.columns[: answer.columns.index(first_figure)] if name != "resource"
        ]
        cluster_is_known = session.cluster and len(answer.group_by) > 1
        hidden = (*_NOT_IN_TABLES, "cluster") if cluster_is_known else _NOT_IN_TABLES
        self._shown = [name for name in self._fields if name not in hidden]
        self.headers = [(answer.step or "").upper(), *map(_header, self._shown)]
        # An empty column is left out, so the word goes in the first that is shown.
        lead: list[str | None] = [] if answer.step else [None]
        self.total = [*lead, "TOTAL", *[" "] * len(self.headers)][: len(self.headers)]

    def key(self, row: Row) -> tuple[Any, ...]:
        return tuple(row[name] for name in self._fields)

    def cells(self, row: Row) -> list[str | None]:
        named = row | {"workload": row.get("ownerName") or row.get("workload")}
        return [
            step_name(self._session, self._answer, row),
            *(named[name] or "(none)" for name in self._shown),
        ]


def _header(name: str) -> str:
    return name if ":" in name else re.sub("(?=[A-Z])", " ", name).upper()


def figures_table(
    headers: Sequence[str],
    names: Sequence[Sequence[str | None]],
    figures: Sequence[tuple[str, Sequence[str]]],
    spare: Sequence[str] = (),
) -> None:
    """`names` are rows, and `figures` are columns with their headers. Figures line up on the right."""
    columns = []
    for header, cells in figures:
        if any(cells):
            width = max(map(len, (header, *cells)))
            columns.append([(cell or "-").rjust(width) for cell in (header, *cells)])
    figure_headers, *rows = zip(*columns, strict=True)
    table(
        [*headers, *figure_headers],
        ([*lead, *row] for lead, row in zip(names, rows, strict=True)),
        spare=spare,
    )
