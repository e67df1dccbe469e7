"""`report cost`."""

from typing import Any

import click

from cli.commands.reports.asking import (
    ask_report,
)
from cli.commands.reports.tables import NO_USE, GroupColumns, say_window
from cli.commands.reports.usage import usage_options
from cli.options import inputs
from cli.output.terminal import figures_table, note, say
from cli.wiring.session import Session, asking
from history.contract.reports.cost import COST, Cost
from history.contract.reports.report import report_to_csv
from history.errors import UsageError
from history.reports.wording.amounts import format_hours, hours_name
from history.reports.wording.money import format_cost, format_money, unpriced_text


@click.command()
@inputs.rates
@usage_options
@asking()
def cost(session: Session, **given: Any) -> None:
    """Price the quota that was held. With --server, the rates are by default the server's."""
    answer = ask_report(session, COST, **given)
    if not answer.currency:
        raise UsageError("there are no rates: give a file of them with --rates")
    session.show(answer, _cost_table, report_to_csv)
    if answer.unpriced:
        note(unpriced_text(answer.unpriced))
    used = {(each.resource, each.flavor) for each in answer.rates if each.used}
    idle = {each.flavor for each in answer.rates if each.flavor and (each.resource, each.flavor) not in used}
    if idle and answer.items:
        note(f"Nothing was priced by the rates for flavor {', '.join(sorted(idle))}.")


def _cost_table(session: Session, answer: Cost) -> None:
    if not (rows := answer.items):
        note(NO_USE)
        return
    groups = GroupColumns(session, answer, "resourceSeconds")
    resources = {row["resource"] for row in rows}
    names = [[*groups.cells(row), hours_name(row["resource"], resources)] for row in rows]

    def hours(name: str) -> list[str]:
        return [*(format_hours(row["resource"], [row[name] or None])[0] for row in rows), ""]

    figures = [
        ("HELD", hours("resourceSeconds")),
        ("BORROWED", hours("borrowedResourceSeconds")),
        ("UNPRICED", hours("unpricedResourceSeconds")),
        ("UNKNOWN", hours("unknownResourceSeconds")),
        (f"COST ({answer.currency})", [*map(format_cost, rows), format_money(answer.total)]),
    ]
    say_window(session, "Cost", answer)
    figures_table([*groups.headers, "UNIT"], [*names, [*groups.total, " "]], figures)
    if any(row["unknownResourceSeconds"] for row in rows):
        say()
        say("UNKNOWN is the most that may have been held besides, in gaps of the record. It is not billed.")
