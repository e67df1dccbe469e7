"""`report goodput`."""

from collections import Counter
from typing import Any

import click

from cli.commands.reports.asking import (
    ask_report,
)
from cli.commands.reports.tables import NO_USE, GroupColumns, say_window
from cli.commands.reports.usage import usage_options
from cli.output.terminal import figures_table, note, say
from cli.wiring.session import Session, asking
from history.contract.reports.goodput import GOODPUT, Goodput, goodput_to_csv
from history.contract.reports.report import Row
from history.reports.wording.amounts import format_hours, format_share, hours_name, scarcest_first


@click.command()
@usage_options
@asking()
def goodput(session: Session, **given: Any) -> None:
    """Split the quota that was held by what became of its work."""
    session.show(ask_report(session, GOODPUT, **given), _goodput_tables, goodput_to_csv)


def _goodput_tables(session: Session, answer: Goodput) -> None:
    if not answer.items:
        note(NO_USE)
        return
    say_window(session, "Goodput", answer)
    groups = GroupColumns(session, answer, "resourceSeconds")
    resources = scarcest_first(row["resource"] for row in answer.items)
    for resource in resources:
        rows = [row for row in answer.items if row["resource"] == resource]
        _table(groups, rows, resource, hours_name(resource, resources))
        say()
    say("IDLE is the part with no Pod running, and the others split the time in which one ran.")
    say(answer.note)


def _table(groups: GroupColumns, rows: list[Row], resource: str, unit: str) -> None:
    names, lines = [groups.cells(row) for row in rows], [_parts(row) for row in rows]
    if len(rows) > 1:
        names.append(groups.total)
        lines.append(sum(lines, Counter()))
    shares = [
        (name, [format_share(line[name] / line["HELD"] if line["HELD"] else None) for line in lines])
        for name in ("COMPLETED", "INTERRUPTED", "FAILED", "DELETED", "IDLE", "OPEN")
        if any(line[name] for line in lines)
    ]
    figures_table(
        groups.headers, names, [(unit, format_hours(resource, [each["HELD"] for each in lines])), *shares]
    )
    lost = sum((Counter(row["lostByCause"]) for row in rows), Counter[str]()).most_common()
    if lost:
        causes = zip(lost, format_hours(resource, [seconds for _, seconds in lost]), strict=True)
        listed = ", ".join(f"{hours} {cause}" for (cause, _), hours in causes)
        say(f"{unit} lost to evictions, idle time included: {listed}.")


def _parts(row: Row) -> Counter[str]:
    names = ("completed", "interrupted", "failed", "idle", "open")
    parts = {name.upper(): row[f"{name}ResourceSeconds"] or 0 for name in names}
    deleted = row["withdrawnResourceSeconds"]
    return Counter(
        parts | {"HELD": row["resourceSeconds"], "FAILED": parts["FAILED"] - deleted, "DELETED": deleted}
    )
