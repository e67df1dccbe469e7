"""`ls`."""

from typing import Any, get_args

import click

from cli import options
from cli.options import option
from cli.output.terminal import note, table
from cli.wiring.session import Session, asking
from history.contract.caveats import unknown_bounds
from history.contract.objects.workloads import WORKLOADS, WorkloadState, WorkloadSummary
from history.contract.wire import Page


@click.command()
@click.argument("name", required=False)
@options.namespace
@option("--search", metavar="TEXT", help="Only names that contain this.")
@option("--state", type=click.Choice(get_args(WorkloadState), case_sensitive=False))
@option("-l", "--selector", "label_selector", metavar="SELECTOR", help="On the labels of it or its owner.")
@options.cluster_queue
@options.node
@options.window
@options.at
@option(
    "--jobs/--workloads",
    default=None,
    help="A row for each job (as tables have), or for each slice, variant and copy too (JSON and CSV).",
)
@options.limit
@asking()
def ls(session: Session, limit: int | None, jobs: bool | None, **filters: Any) -> None:
    """List workloads, newest first. NAME is a Workload's or its job's."""
    by_job = session.output == "table" if jobs is None else jobs
    page = session.pages(WORKLOADS, limit, jobs=by_job or None, **filters)
    session.show_page(page, WorkloadSummary, _workloads_table)


def _workloads_table(session: Session, page: Page[WorkloadSummary]) -> None:
    if not page.items:
        note("No workloads match.")
        return
    columns = "CLUSTER", "NAMESPACE", "NAME", "KIND", "QUEUE", "PRIORITY", "ATTEMPTS", "EVICTIONS"
    table(
        (*columns, session.time_header("CREATED"), "LINE", "STATE"),
        (
            (
                session.cluster_cell(each.cluster),
                each.namespace,
                each.owner.name if each.owner else each.name,
                each.owner.kind if each.owner else each.kind,
                each.cluster_queue,
                each.priority,
                each.attempt_count,
                each.eviction_count,
                session.time(each.created_at),
                each.line and f"{each.line.position}/{each.line.length}",
                state_of(session, each),
            )
            for each in page.items
        ),
        spare=("ATTEMPTS", "KIND", "PRIORITY", "QUEUE", "EVICTIONS"),
    )


def state_of(session: Session, workload: WorkloadSummary) -> str:
    if bounds := unknown_bounds(workload, session.time):
        return f"{workload.state} ({bounds})"
    detail = workload.cause or workload.outcome
    if workload.can_ever_fit is False and detail != "exceeds-quota":
        detail = f"{detail}, can never fit"
    state = "waits to grow" if workload.grows else workload.state
    return f"{state} ({detail})" if detail and detail != workload.state else state
