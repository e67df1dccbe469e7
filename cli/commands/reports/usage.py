"""`report usage`."""

from collections import defaultdict
from typing import Any

import click

from cli import options
from cli.commands.reports.asking import (
    ask_report,
    flavor_option,
    report_options,
    resource_option,
)
from cli.commands.reports.tables import NO_USE, GroupColumns, say_window
from cli.output.terminal import figures_table, note, say
from cli.wiring.session import Session, asking
from history.contract.reports.report import Report, Row, report_to_csv
from history.contract.reports.usage import USAGE, UsageQuery
from history.reports.wording.amounts import format_hours, format_share, hours_name, scarcest_first

usage_options = options.together(
    report_options(UsageQuery), options.namespace, options.cluster_queue, flavor_option, resource_option
)


@click.command()
@usage_options
@asking()
def usage(session: Session, **given: Any) -> None:
    """Add up the quota that was held, as Kueue charges it."""
    session.show(ask_report(session, USAGE, **given), _usage_table, report_to_csv)


def _usage_table(session: Session, answer: Report) -> None:
    if not answer.items:
        note(NO_USE)
        return
    groups = GroupColumns(session, answer, "resourceSeconds")
    lines: dict[tuple[Any, ...], dict[str, Row]] = defaultdict(dict)
    for row in answer.items:
        lines[groups.key(row)][row["resource"]] = row
    names = [groups.cells(next(iter(line.values()))) for line in lines.values()]
    if len(lines) > 1:
        names.append(groups.total)
    resources = scarcest_first(row["resource"] for row in answer.items)
    figures: list[tuple[str, list[str]]] = []
    for resource in resources:
        rows = [line.get(resource) for line in lines.values()]
        if len(lines) > 1:
            rows.append(_total([row for row in rows if row]))
        held = format_hours(resource, [row["resourceSeconds"] if row else 0 for row in rows])
        figures.append((hours_name(resource, resources), held))
        unknown = [row["unknownResourceSeconds"] if row else 0 for row in rows]
        if any(unknown):
            cells = zip(unknown, format_hours(resource, unknown), strict=True)
            figures.append(("UNKNOWN", [f"+{text}" if seconds else "" for seconds, text in cells]))
        if resource in (resources[0], "cpu") or "/" in resource:
            figures.append(("IDLE", [format_share(_share(row, "idle")) for row in rows]))
        if (resource == resources[0] or "/" in resource) and any(_share(row, "borrowed") for row in rows):
            figures.append(("BORROWED", [format_share(_share(row, "borrowed")) for row in rows]))
    say_window(session, "Quota held", answer)
    figures_table(groups.headers, names, figures)
    if any(row["idleResourceSeconds"] is not None for row in answer.items):
        say()
        say("IDLE is the part that was held while none of the workload's Pods was running.")
    if any(header == "BORROWED" for header, _ in figures):
        say("BORROWED is the part above the queue's nominal quota. The rest was its own.")
    if any(row["unknownResourceSeconds"] for row in answer.items):
        say()
        say("UNKNOWN is the most that may have been held besides, in gaps of the record. It is not counted.")


def _total(rows: list[Row]) -> Row:
    names = ("resourceSeconds", "unknownResourceSeconds", "idleResourceSeconds", "borrowedResourceSeconds")
    columns = {name: [row[name] for row in rows] for name in names}
    return {name: None if None in figures else sum(figures) for name, figures in columns.items()}


def _share(row: Row | None, part: str) -> float | None:
    if not row or not row["resourceSeconds"] or row[f"{part}ResourceSeconds"] is None:
        return None
    return float(row[f"{part}ResourceSeconds"] / row["resourceSeconds"])
