"""`timeline`: one life, oldest first."""

from collections.abc import Iterable
from functools import partial

import click

from cli.commands.evictions import abridged
from cli.commands.workloads import state_of
from cli.output.terminal import note, print_json, printable, say, table
from cli.wiring import options
from cli.wiring.follow import follow
from cli.wiring.options import option
from cli.wiring.session import Session, asking
from history.contract.caveats import held, waited
from history.contract.jobs import AttemptOfJob, attempts_of_job, placement
from history.contract.tabular import items_to_csv
from history.contract.timelines import Entry, Timeline, timeline_question
from history.contract.wire import Reference
from history.contract.workloads import WORKLOAD, WorkloadDetail
from history.kubernetes.quantities import format_amounts
from history.times import format_duration


@click.command()
@click.argument("name")
@options.namespace
@options.window
@option("--at", metavar="TIME", help="Of several lives of the name, take the one of this moment.")
@option("--all", "routine", is_flag=True, help="In a table, show routine Events too.")
@option("-f", "--follow", "following", is_flag=True, help="Keep printing new entries, until it is deleted.")
@asking()
def timeline(
    session: Session,
    name: str,
    namespace: str | None,
    since: str | None,
    until: str | None,
    at: str | None,
    routine: bool,
    following: bool,
) -> None:
    """Show the whole life of a job or Pod.

    NAME is a Workload's, its job's or a Pod's name, kind/name, namespace/name or a UID.
    """
    subject = session.find(name, namespace, at)
    which = {"uid": subject.uid, "cluster": subject.cluster}
    read = partial(session.pages, timeline_question(subject.kind), 0, since=since, until=until, **which)
    if following:
        _print_as_they_come(session, subject, follow(session, subject.cluster, read), routine)
        return

    def as_table(session: Session, life: Timeline) -> None:
        workload = session.ask(WORKLOAD, **which) if subject.kind == "Workload" else None
        _heading(session, subject, workload)
        if entries := [each for each in life.items if routine or not each.routine]:
            entries_table(session, subject, entries)
        else:
            say(f"Nothing is on record of it{' in this window' if since or until else ''}.")
        if workload and (attempts := attempts_of_job(workload)):
            say()
            _attempts_table(session, attempts)
        for each in life.unknowns:
            note(each)

    session.show_page(read(), Entry, as_table)


def _print_as_they_come(
    session: Session, subject: Reference, entries: Iterable[Entry], routine: bool
) -> None:
    """With -o json, one entry a line."""
    for index, entry in enumerate(entries):
        if session.output == "json":
            print_json(entry, indent=-1)
        elif session.output == "csv":
            text = items_to_csv(Entry, [entry])
            click.echo(text.partition("\n")[2] if index else text, nl=False)
        elif routine or not entry.routine:
            at, what, detail = entry_row(session, subject, entry)
            where = f"[{entry.object.cluster}] " * (entry.object.cluster != subject.cluster)
            click.echo(printable(f"{at}  {what:18}  {where}{detail}".rstrip()))


def _heading(session: Session, subject: Reference, workload: WorkloadDetail | None) -> None:
    job = subject.owner if workload and subject.owner else subject
    say(f"{job.kind} {subject.label}" + (f": {state_of(session, workload)}" if workload else ""), bold=True)
    if subject.root_owner:
        say(f"Part of {subject.root_owner.kind} {subject.root_owner.name}")
    say(f"UID {subject.uid}" if job is subject else f"{subject.kind} {subject.name}, UID {subject.uid}")
    if workload and workload.resolution == "resolved":
        queues = (
            f"LocalQueue {workload.local_queue or 'none'}, ClusterQueue {workload.cluster_queue or 'unknown'}"
        )
        requests = format_amounts(workload.requests) or "nothing"
        say(f"{queues}, priority {workload.priority}, requests {requests}")
    say()


def entries_table(session: Session, subject: Reference, entries: Iterable[Entry]) -> None:
    rows = [(entry.object.cluster, *entry_row(session, subject, entry)) for entry in entries]
    spans = any(cluster != subject.cluster for cluster, *_ in rows)
    table(
        (session.time_header(), "CLUSTER", "WHAT", "DETAIL"),
        ((at, cluster if spans else None, what, detail) for cluster, at, what, detail in rows),
    )


def entry_row(session: Session, subject: Reference, entry: Entry) -> tuple[str, str, str]:
    what = entry.type + (f" x{entry.count}" if entry.count else "")
    detail = _story(entry)
    if not entry.is_of_the_job(subject):
        others = " and others" if entry.count and entry.node_count else ""
        detail = f"{entry.object.kind} {entry.object.name}{others}" + (f": {detail}" if detail else "")
    remarks = []
    if entry.node:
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


def _story(entry: Entry) -> str:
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


def _attempts_table(session: Session, attempts: list[AttemptOfJob]) -> None:
    rows = []
    for where, _, each, phases in attempts:
        ending = f"evicted ({each.reason})" if each.ending == "evicted" else each.ending
        times = session.time(each.reserved_at), waited(each), held(each, phases)
        placed = ",".join(each.flavors), abridged(each.nodes), placement(each)
        rows.append((each.number, where, *times, *placed, ending))
    table(
        ("ATTEMPT", "OF", "RESERVED", "WAITED", "HELD", "FLAVORS", "NODES", "TOPOLOGY", "ENDED"),
        rows,
        spare=("NODES", "FLAVORS", "TOPOLOGY"),
    )
