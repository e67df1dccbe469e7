"""`report fairness`."""

from functools import partial
from typing import Any

import click

from cli import options
from cli.commands.reports.asking import (
    ask_report,
    cohort_option,
    flavor_option,
    report_options,
    resource_option,
)
from cli.commands.reports.starvation import episodes_table, no_starvation
from cli.commands.reports.tables import GroupColumns, say_window
from cli.output.terminal import figures_table, note, say, table
from cli.wiring.session import Session, asking
from history.contract.reports.fairness import FAIRNESS, Fairness, FairnessQuery, QuotaChange
from history.contract.reports.report import Row, report_to_csv
from history.kubernetes.quantities import format_quantity
from history.reports.wording.amounts import format_hours, format_share, hours_name, scarcest_first
from history.times import format_duration

_EPISODES_SHOWN = 20


@click.command()
@report_options(FairnessQuery)
@cohort_option
@options.cluster_queue
@flavor_option
@resource_option
@asking()
def fairness(session: Session, **given: Any) -> None:
    """Show whether each queue got the quota that it was promised."""
    answer = ask_report(session, FAIRNESS, **given)
    asked = FairnessQuery(group_by=",".join(answer.group_by), cluster_queue=given["cluster_queue"])
    session.show(answer, partial(_fairness_tables, whole_cohorts=asked.whole_cohorts), report_to_csv)


def _fairness_tables(session: Session, answer: Fairness, *, whole_cohorts: bool) -> None:
    if not answer.items:
        note("No quota of a queue that matches is on record in this window.")
        return
    say_window(session, "Fairness", answer)
    groups = GroupColumns(session, answer, "nominalMin")
    spare = "COHORT", "NOMINAL", "BY WEIGHT", "SHARE"
    for resource in scarcest_first(row["resource"] for row in answer.items):
        rows = [row for row in answer.items if row["resource"] == resource]
        say(f"{resource}, in {hours_name(resource).removeprefix(resource + ' ')}:")
        figures_table(groups.headers, [groups.cells(row) for row in rows], _figures(resource, rows), spare)
        say()
    if whole_cohorts:
        say("A cohort's row has all queues in or below it, so a parent's includes its children's.")
        say("BORROWED and LENT are between it and its parent, not among its members.")
        say()
    if any(row["borrowingShare"] is not None for row in answer.items):
        whose = "a cohort's part of its parent's" if whole_cohorts else "a queue's part of its cohort's"
        say(f"SHARE is {whose} borrowing. BY WEIGHT is its part of the weights.")
        say()
    if answer.quota_changes:
        say("Changes of nominal quota:")
        _changes_table(session, answer.quota_changes)
        say()
    longest = sorted(answer.episodes, key=lambda each: -each.seconds)[:_EPISODES_SHOWN]
    if not longest:
        say(no_starvation(answer))
        return
    more = f", the {len(longest)} longest of {answer.episode_count:,} (`report starvation` lists all)"
    say(f"Starvation{more if answer.episode_count > len(longest) else ''}:")
    episodes_table(session, sorted(longest, key=lambda each: each.start))


def _figures(resource: str, rows: list[Row]) -> list[tuple[str, list[str]]]:
    names = ("nominal", "used", "borrowed", "lent")
    # Formatted together, so that all four have the same decimals.
    hours = format_hours(resource, [row[f"{name}Seconds"] for row in rows for name in names])
    shares = [row["weightShare"] if row["borrowingShare"] is not None else None for row in rows]
    return [
        ("QUOTA", [_quota(row) for row in rows]),
        *((name.upper(), hours[index :: len(names)]) for index, name in enumerate(names)),
        ("SHARE", [format_share(row["borrowingShare"]) for row in rows]),
        ("BY WEIGHT", [format_share(share) for share in shares]),
        (
            "STARVED",
            [format_duration(row["starvedSeconds"]) if row["starvedSeconds"] else "" for row in rows],
        ),
    ]


def _quota(row: Row) -> str:
    if row["nominalMin"] is None:
        return "unknown"
    amounts = dict.fromkeys(
        format_quantity(row["resource"], row[name]) for name in ("nominalMin", "nominalMax")
    )
    return "..".join(amounts)


def _changes_table(session: Session, changes: list[QuotaChange]) -> None:
    table(
        ("CLUSTER", session.time_header(), "CLUSTER QUEUE", "FLAVOR", "RESOURCE", "FROM", "TO"),
        (
            (
                session.cluster_cell(each.cluster),
                session.time(each.at),
                each.cluster_queue,
                each.flavor,
                each.resource,
                *(
                    "none" if amount is None else format_quantity(each.resource, amount)
                    for amount in (each.before, each.after)
                ),
            )
            for each in changes
        ),
    )
