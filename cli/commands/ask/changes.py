"""`changes`."""

from typing import Any

import click

from cli import options
from cli.options import option
from cli.output.terminal import note, table
from cli.wiring.session import Session, asking
from history.contract.objects.changes import CONFIG_CHANGES, ConfigChange
from history.contract.wire import Page
from history.lifecycle.changes import describe_change


@click.command()
@click.argument("name", required=False)
@option(
    "--kind",
    help="Such as ClusterQueue or Node. By default all with a NAME, else Kueue's own and PriorityClass.",
)
@options.namespace
@options.window
@options.limit
@asking()
def changes(session: Session, limit: int | None, **filters: Any) -> None:
    """List edits to queues, quotas and settings, newest first. NAME is the object's."""
    session.show_page(session.pages(CONFIG_CHANGES, limit, **filters), ConfigChange, _changes_table)


def _changes_table(session: Session, page: Page[ConfigChange]) -> None:
    if not page.items:
        note("No changes match.")
        return
    table(
        ("CLUSTER", session.time_header(), "KIND", "NAME", "USER", "MANAGER", "CHANGE"),
        (
            (
                session.cluster_cell(each.cluster),
                session.time(each.at) + (" (inferred)" if each.inferred else ""),
                each.kind,
                f"{each.namespace}/{each.name}" if each.namespace else each.name,
                each.actor,
                each.manager,
                line,
            )
            for each in page.items
            for line in _lines(each)
        ),
        spare=("MANAGER",),
    )


def _lines(change: ConfigChange) -> list[str]:
    lines = [describe_change(each) for each in change.changes]
    return lines or [change.type]
