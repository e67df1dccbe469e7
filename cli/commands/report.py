"""`report`, and what its commands share."""

from collections.abc import Sequence
from datetime import datetime
from importlib import import_module
from typing import Any, get_args

import click
from click.core import ParameterSource

from cli import options
from cli.options import option, together
from cli.session import Session
from cli.terminal import say
from history.answers.reports import Report, Row
from history.errors import UsageError
from history.questions.common import A, Question
from history.questions.reports import ReportQuery
from history.reports.steps import Step
from history.times import parse_zone

# Each is the command of that name in the module report_NAME.
REPORTS: tuple[str, ...] = ()

_STEP_FORMATS = {"hour": "%Y-%m-%d %H:%M %Z", "day": "%Y-%m-%d", "month": "%Y-%m"}


class _Reports(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(REPORTS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in REPORTS:
            return None
        command: click.Command = getattr(import_module(f"cli.commands.report_{cmd_name}"), cmd_name)
        return command


@click.group(cls=_Reports)
def report() -> None:
    """Account for quota, and audit how it was shared."""


def report_options(query: type[ReportQuery]) -> options.Decorator:
    groups = f"{', '.join(query.GROUPS)}. By default {','.join(query.DEFAULT_GROUPS)}."
    return together(
        options.window,
        option("--group-by", metavar="KEY,...", multiple=True, help=f"Any of {groups}"),
        option("--step", type=click.Choice(get_args(Step)), help="A row for each, in --timezone."),
    )


def ask_report(session: Session, question: Question[Any, A], group_by: Sequence[str], **given: object) -> A:
    """`given` has the other options of `report_options`, and any filters."""
    groups = ",".join(group_by)
    cluster_is_chosen = click.get_current_context().get_parameter_source("cluster") != ParameterSource.DEFAULT
    if "cluster" in map(str.strip, groups.split(",")) and not cluster_is_chosen:
        session.cluster = None
    zone = _zone_name(session)
    if given["step"] and not zone:
        raise UsageError("--step: the local time zone has no name; give one with --timezone")
    return session.ask(question, group_by=groups if group_by else None, timezone=zone, **given)


def _zone_name(session: Session) -> str | None:
    try:
        return str(parse_zone(str(session.zone)))
    except ValueError:
        return None


def say_window(session: Session, title: str, answer: Report) -> None:
    """The line above a table, so that a printed report says what it covers."""
    coverage = "fully watched" if answer.coverage.complete else "NOT fully watched"
    window = f"{session.time(answer.since)} to {session.time(answer.until)} ({session.zone})"
    say(f"{title}, {window}, {coverage}")
    say()


def step_name(session: Session, answer: Report, row: Row) -> str | None:
    if not answer.step:
        return None
    start = datetime.fromisoformat(row["from"]).astimezone(session.zone)
    return (start.replace(minute=0) if answer.step == "hour" else start).strftime(_STEP_FORMATS[answer.step])
