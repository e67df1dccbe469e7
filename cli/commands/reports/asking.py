"""The options that the reports share, and how a report is asked for."""

from collections.abc import Sequence
from typing import Any, get_args

import click
from click.core import ParameterSource

from cli import options
from cli.options import option, together
from cli.wiring.session import Session
from history.contract.question import A, Question
from history.contract.reports.report import ReportQuery
from history.contract.reports.steps import Step
from history.errors import UsageError

flavor_option = option("--flavor", metavar="NAME", help="Only this ResourceFlavor.")
resource_option = option("--resource", metavar="NAME", help="Only this resource, such as nvidia.com/gpu.")
cohort_option = option("--cohort", metavar="NAME", help="Only the queues in or below this cohort.")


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
    zone = session.zone_name
    if given["step"] and not zone:
        raise UsageError("--step: the local time zone has no name; give one with --timezone")
    return session.ask(question, group_by=groups if group_by else None, timezone=zone, **given)
