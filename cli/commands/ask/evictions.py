"""`evictions` and `preemptions`."""

from typing import Any, get_args

import click

from cli import options
from cli.options import option, together
from cli.output.terminal import abridged, note, table
from cli.wiring.session import Session, asking
from history.contract.decisions.evictions import EVICTIONS, PREEMPTIONS, EvictedBy, Eviction
from history.contract.wire import Page, Reference
from history.reports.wording.amounts import format_lost

_eviction_filters = together(
    options.namespace,
    option("--cluster-queue", metavar="NAME", help="Only victims in this ClusterQueue."),
    options.preemptor_cluster_queue,
    options.node,
    option("--by", type=click.Choice(get_args(EvictedBy))),
    option("--reason", help="Such as PodsReadyTimeout or InCohortReclamation."),
    option("--victim", metavar="NAME", help="A name, namespace/name or UID."),
    option("--preemptor", metavar="NAME", help="A name, namespace/name or UID."),
    options.verdict,
    option(
        "-l", "--selector", "label_selector", metavar="SELECTOR", help="On the labels of the victim's job."
    ),
    options.window,
    options.limit,
)


@click.command()
@_eviction_filters
@asking()
def evictions(session: Session, limit: int | None, **filters: Any) -> None:
    """List Kueue's evictions and the disruptions of Pods, newest first."""
    session.show_page(session.pages(EVICTIONS, limit, **filters), Eviction, _evictions_table)


@click.command()
@_eviction_filters
@asking()
def preemptions(session: Session, limit: int | None, **filters: Any) -> None:
    """List who preempted whom, in Kueue and in kube-scheduler, newest first."""
    session.show_page(session.pages(PREEMPTIONS, limit, **filters), Eviction, _preemptions_table)


def _evictions_table(session: Session, page: Page[Eviction]) -> None:
    if not page.items:
        note("No evictions match.")
        return
    table(
        ("CLUSTER", session.time_header(), "VICTIM", "BY", "REASON", "NODES", "LOST", "DETAIL"),
        (
            (
                *_lead(session, each),
                each.by,
                each.reason,
                abridged(each.nodes),
                format_lost(each.lost),
                _detail(each),
            )
            for each in page.items
        ),
        spare=("NODES", "BY", "LOST", "REASON"),
    )


def _preemptions_table(session: Session, page: Page[Eviction]) -> None:
    if not page.items:
        note("No preemptions match.")
        return
    doubtful = any(each.verdict not in (None, "consistent") for each in page.items)
    table(
        (
            "CLUSTER",
            session.time_header(),
            "VICTIM",
            "PREEMPTOR",
            "REASON",
            "QUEUES",
            "PRIORITIES",
            "VERDICT",
        ),
        (
            (
                *_lead(session, each),
                _name(each.preemptor),
                each.preemption_reason,
                _versus(each.victim.cluster_queue, each.preemptor.cluster_queue),
                _versus(each.victim.priority, each.preemptor.priority),
                each.verdict,
            )
            for each in page.items
            if each.preemptor
        ),
        spare=("QUEUES", "PRIORITIES", "REASON", *(() if doubtful else ("VERDICT",))),
    )


def _lead(session: Session, eviction: Eviction) -> tuple[str | None, str, str]:
    when = ("by " if eviction.not_before else "") + session.time(eviction.at)
    victim = _name(eviction.victim) + (" (inferred)" if eviction.inferred else "")
    return session.cluster_cell(eviction.cluster), when, victim


def _name(reference: Reference) -> str:
    return f"Pod {reference.label}" if reference.kind == "Pod" and reference.name else reference.label


def _versus(victim: object, preemptor: object) -> str:
    if victim is None and preemptor is None:
        return ""
    return " by ".join("-" if each is None else str(each) for each in (victim, preemptor))


def _detail(eviction: Eviction) -> str:
    if eviction.preemptor:
        return f"Preempted by {_name(eviction.preemptor)}"
    return eviction.message + (f" (by {eviction.actor})" if eviction.actor else "")
