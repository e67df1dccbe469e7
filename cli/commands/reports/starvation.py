"""`report starvation`."""

from typing import Any

import click

from cli import options
from cli.commands.reports.asking import (
    cohort_option,
    flavor_option,
    resource_option,
)
from cli.commands.reports.tables import say_window
from cli.output.terminal import abridged, say, table
from cli.wiring.session import Session, asking
from history.contract.reports.report import Report
from history.contract.reports.starvation import STARVATION, Episode, Starvation, starvation_to_csv
from history.times import format_duration


@click.command()
@options.window
@cohort_option
@options.cluster_queue
@flavor_option
@resource_option
@asking()
def starvation(session: Session, **given: Any) -> None:
    """List when queues waited for quota that others had borrowed."""
    session.show(session.ask(STARVATION, **given), _starvation_table, starvation_to_csv)


def _starvation_table(session: Session, answer: Starvation) -> None:
    if answer.since is None:
        return
    say_window(session, "Starvation", answer)
    if answer.items:
        episodes_table(session, answer.items)
    else:
        say(no_starvation(answer))


def no_starvation(answer: Report | Starvation) -> str:
    whole = answer.coverage.is_whole_before(answer.until) and not answer.coverage.filters
    return "No starvation was found." if whole else "No starvation was found in the watched time."


def episodes_table(session: Session, episodes: list[Episode]) -> None:
    columns = "FOR", "CLUSTER QUEUE", "FLAVOR", "RESOURCE", "WAITING", "BORROWED BY"
    table(
        ("CLUSTER", session.time_header("FROM"), *columns),
        (
            (
                session.cluster_cell(each.cluster),
                session.time(each.start),
                format_duration(each.seconds) + ("+" if each.ongoing else ""),
                each.cluster_queue,
                each.flavor,
                each.resource,
                abridged([starved.workload.label for starved in each.workloads], each.workload_count),
                abridged([borrower.cluster_queue for borrower in each.borrowers]),
            )
            for each in episodes
        ),
        spare=("RESOURCE", "FLAVOR", "WAITING"),
    )
    say()
    for cluster, queue, why in sorted({(e.cluster, e.cluster_queue, e.explanation) for e in episodes}):
        say(f"{queue}{'' if session.cluster else f' in {cluster}'}: {why}")
    if any(each.ongoing for each in episodes):
        say("+ It had not ended where the window or the record does.")
