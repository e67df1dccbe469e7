"""`queues`."""

from collections.abc import Iterable

import click
import msgspec

from cli import options
from cli.output.terminal import note, say, table
from cli.wiring.session import Session, asking
from history.contract.objects.queues import (
    CLUSTER_QUEUE,
    CLUSTER_QUEUES,
    ClusterQueue,
    ClusterQueueDetail,
    QuotaUse,
)
from history.contract.tabular import to_csv
from history.contract.wire import Page
from history.kubernetes.quantities import format_quantity

_QUOTA_HEADERS = "FLAVOR", "RESOURCE", "NOMINAL", "USED", "BORROWED", "AVAILABLE"


@click.command()
@click.argument("name", required=False)
@options.at
@asking()
def queues(session: Session, name: str | None, at: str | None) -> None:
    """Show ClusterQueues with their quota and usage, now or at any time. NAME shows one in full."""
    if name:
        queue = session.ask(CLUSTER_QUEUE, name=name, at=at)
        session.show(queue, _show_queue, lambda queue: _quotas_to_csv([queue]))
    else:
        page = session.pages(CLUSTER_QUEUES, 0, at=at)
        session.show(page, _queues_table, lambda page: _quotas_to_csv(page.items))


def _quotas_to_csv(items: Iterable[ClusterQueue]) -> str:
    """A line for each flavor and resource of each queue."""
    columns = [field.encode_name for field in msgspec.structs.fields(QuotaUse)]
    rows = (
        (queue.cluster, queue.at, queue.name, queue.cohort, *msgspec.structs.astuple(use))
        for queue in items
        for use in queue.quotas
    )
    return to_csv(["cluster", "at", "clusterQueue", "cohort", *columns], rows)


def _amounts(use: QuotaUse, *amounts: float | None) -> list[str | None]:
    return [None if each is None else format_quantity(use.resource, each) for each in amounts]


def _quota_cells(use: QuotaUse) -> list[str | None]:
    return [
        use.flavor,
        use.resource,
        *_amounts(use, use.nominal_quota, use.used, use.borrowed, use.available),
    ]


def _queues_table(session: Session, page: Page[ClusterQueue]) -> None:
    if not page.items:
        note("No ClusterQueue is on record for that time.")
        return
    moments = {each.cluster: session.time(each.at) for each in page.items}
    if len(set(moments.values())) > 1:
        moments = {cluster: f"{at} in {cluster}" for cluster, at in moments.items()}
    say(f"As of {', '.join(dict.fromkeys(moments.values()))} ({session.zone})")
    say()
    table(
        ("CLUSTER", "QUEUE", "COHORT", "PENDING", "RESERVING", *_QUOTA_HEADERS, "STOP POLICY"),
        (
            (
                session.cluster_cell(queue.cluster),
                queue.name,
                queue.cohort,
                queue.pending_workloads,
                queue.reserving_workloads,
                *cells,
                None if queue.stop_policy == "None" else queue.stop_policy,
            )
            for queue in page.items
            for cells in [*map(_quota_cells, queue.quotas)] or [[None] * len(_QUOTA_HEADERS)]
        ),
        spare=("RESERVING", "COHORT", "BORROWED", "PENDING"),
    )


def _show_queue(session: Session, queue: ClusterQueueDetail) -> None:
    say(f"ClusterQueue {queue.name}, as of {session.time(queue.at)} ({session.zone})", bold=True)
    policy, active = queue.preemption, queue.conditions.get("Active", {})
    threshold = policy.max_priority_threshold
    share = "infinite" if queue.weighted_share is None else f"{queue.weighted_share:.0f}"
    facts = {
        "Path": queue.path,
        "Not active": active.get("message") if active.get("status") == "False" else None,
        "Workloads": f"{queue.pending_workloads} pending, {queue.reserving_workloads} holding quota",
        "Queueing": queue.queueing_strategy,
        "Stop policy": queue.stop_policy,
        "Admission checks": ", ".join(queue.admission_checks),
        "Within the queue": f"preempts {policy.within_cluster_queue}",
        "To reclaim": f"preempts {policy.reclaim_within_cohort}",
        "To borrow": f"preempts {policy.borrow_within_cohort}"
        + ("" if threshold is None else f", up to priority {threshold}"),
        "Fair sharing": f"weight {queue.weight:g}, weighted share {share}" if queue.cohort else None,
    }
    for label, fact in facts.items():
        if fact:
            say(f"{label + ':':<19}{fact}", indent=2)
    say()
    table(
        (*_QUOTA_HEADERS, "BORROWING LIMIT", "LENDING LIMIT", "MAXIMUM"),
        (
            (*_quota_cells(use), *_amounts(use, use.borrowing_limit, use.lending_limit, use.maximum_capacity))
            for use in queue.quotas
        ),
        indent=2,
        spare=("MAXIMUM", "BORROWED", "AVAILABLE"),
    )
    if queue.inferred:
        note("This spec was found later, so it may have been different then.")
