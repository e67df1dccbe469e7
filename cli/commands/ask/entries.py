"""A timeline's entries, as a table or as they come."""

from collections.abc import Iterable

import click

from cli.output.terminal import abridged, print_csv, print_json, printable, say, table
from cli.wiring.session import Session
from history.contract.objects.places import PlaceEntry
from history.contract.objects.timelines import Entry
from history.contract.tabular import items_to_csv
from history.contract.wire import Reference
from history.reports.wording.amounts import format_lost
from history.times import format_duration


def entries_table(
    session: Session, subject: Reference, entries: Iterable[Entry], *, routine: bool, windowed: bool
) -> None:
    rows = [
        (each.object.cluster, *_row(session, subject, each))
        for each in entries
        if routine or not each.routine
    ]
    if not rows:
        say(f"Nothing is on record of it{' in this window' if windowed else ''}.")
        return
    spans = any(cluster != subject.cluster for cluster, *_ in rows)
    table(
        (session.time_header(), "CLUSTER", "WHAT", "DETAIL"),
        ((at, cluster if spans else None, what, detail) for cluster, at, what, detail in rows),
    )


def print_as_they_come(session: Session, subject: Reference, entries: Iterable[Entry], routine: bool) -> None:
    """With -o json, one entry a line."""
    for index, entry in enumerate(entries):
        if session.output == "json":
            print_json(entry, indent=-1)
        elif session.output == "csv":
            print_csv(items_to_csv(type(entry), [entry]), header=not index)
        elif routine or not entry.routine:
            at, what, detail = _row(session, subject, entry)
            where = f"[{entry.object.cluster}] " * (entry.object.cluster != subject.cluster)
            click.echo(printable(f"{at}  {what:18}  {where}{detail}".rstrip()))


def _row(session: Session, subject: Reference, entry: Entry) -> tuple[str, str, str]:
    what = entry.type + (f" x{entry.count}" if entry.count else "")
    detail = _detail(entry)
    remarks = []
    if isinstance(entry, PlaceEntry):
        if (entry.object.kind, entry.object.name) != (subject.kind, subject.name):
            job = f" of {entry.workload.label}" if entry.workload else ""
            kind = "" if entry.object.kind == "Workload" else f"{entry.object.kind} "
            detail = f"{kind}{entry.object.label}{job}" + (f": {detail}" if detail else "")
        if entry.lost and entry.lost.resource_seconds:
            remarks.append(f"lost {format_lost(entry.lost)}")
    elif not entry.is_of_the_job(subject):
        others = " and others" if entry.count and entry.node_count else ""
        detail = f"{entry.object.kind} {entry.object.name}{others}" + (f": {detail}" if detail else "")
    if entry.node and (subject.kind != "Node" or entry.nodes):
        remarks.append(f"on {abridged(entry.nodes or [entry.node], entry.node_count)}")
    if entry.actor:
        remarks.append(f"by {entry.actor}")
    if entry.last_at and (seconds := (entry.last_at - entry.at).total_seconds()) >= 1:
        remarks.append(f"over {format_duration(seconds)}")
    if entry.not_before:
        remarks.append(f"some time after {session.time(entry.not_before)}")
    if entry.inferred:
        remarks.append("inferred")
    return session.time(entry.at), what, f"{detail} ({', '.join(remarks)})".strip() if remarks else detail


def _detail(entry: Entry) -> str:
    if entry.preemptor and entry.type == "evicted":
        return entry.reason
    if preemptor := entry.preemptor:
        kind = (preemptor.job or preemptor).kind
        facts = [entry.preemption_reason or entry.reason]
        if preemptor.cluster_queue:
            facts.append(f"ClusterQueue {preemptor.cluster_queue}")
        if preemptor.priority is not None:
            facts.append(f"priority {preemptor.priority}")
        if preemptor.deleted_at:
            facts.append("since deleted")
        if preemptor.resolution == "hidden":
            facts.append("ask an administrator who")
        who = f"{kind} {preemptor.label}" if preemptor.name else preemptor.label
        return f"{'by' if entry.type == 'preempted' else 'preempted by'} {who}: {', '.join(facts)}"
    tells_more = entry.type in ("event", "evicted", "pod-disrupted", "pod-failed", "finished", "deactivated")
    if entry.reason and tells_more and not entry.victim:
        return f"{entry.reason}: {entry.message}" if entry.message else entry.reason
    return entry.message
