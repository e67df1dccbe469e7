"""`admissions`."""

from typing import Any

import click

from cli import options
from cli.options import option
from cli.output.terminal import note, table
from cli.wiring.session import Session, asking
from history.contract.decisions.admissions import ADMISSIONS, Admission
from history.contract.wire import Page


@click.command()
@options.namespace
@options.cluster_queue
@option("--flavor", metavar="NAME", help="A ResourceFlavor that it was given.")
@options.node
@option("--workload", metavar="NAME", help="A name, namespace/name or UID, of a Workload or its job.")
@options.verdict
@options.window
@options.limit
@asking()
def admissions(session: Session, limit: int | None, **filters: Any) -> None:
    """List Kueue's reservations of quota, newest first.

    Each has a verdict: was it within quota, in its turn, and on a flavor that it may use?
    """
    session.show_page(session.pages(ADMISSIONS, limit, **filters), Admission, _table)


def _table(session: Session, page: Page[Admission]) -> None:
    if not page.items:
        note("No admissions match.")
        return
    table(
        (
            "CLUSTER",
            session.time_header(),
            "WORKLOAD",
            "QUEUE",
            "FLAVORS",
            "PRIORITY",
            "VERDICT",
            "NOT PASSED",
        ),
        (
            (
                session.cluster_cell(each.cluster),
                session.time(each.at),
                each.workload.label + (" (inferred)" if each.inferred else ""),
                each.cluster_queue,
                ",".join(each.flavors),
                each.workload.priority,
                each.verdict,
                ",".join(check.name for check in each.checks if check.result != "passed") or None,
            )
            for each in page.items
        ),
        spare=("PRIORITY", "FLAVORS"),
    )
