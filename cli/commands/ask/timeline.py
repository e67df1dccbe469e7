"""`timeline`: one life, or what happened in one place, oldest first."""

from collections.abc import Iterable
from functools import partial

import click

from cli import options
from cli.commands.ask.evictions import abridged
from cli.commands.ask.following import follow
from cli.commands.ask.places import place_heading, place_named
from cli.commands.ask.workloads import state_of
from cli.options import option
from cli.output.terminal import note, print_json, printable, say, table
from cli.wiring.session import Session, asking
from history.contract.caveats import held, waited
from history.contract.objects.jobs import AttemptOfJob, attempts_of_job, placement
from history.contract.objects.lookup import LOOKUP
from history.contract.objects.places import PLACE_TIMELINES, PlaceEntry, PlaceTimeline
from history.contract.objects.timelines import Entry, Timeline, timeline_question
from history.contract.objects.workloads import WORKLOAD, WorkloadDetail
from history.contract.question import MOST_ITEMS
from history.contract.tabular import items_to_csv
from history.contract.wire import Reference
from history.errors import NotFoundError, UsageError
from history.kubernetes.quantities import format_amounts
from history.reports.wording.amounts import format_lost
from history.times import format_duration

_FOLLOWED_SINCE = "1h"


@click.command()
@click.argument("name")
@options.namespace
@options.window
@option("--at", metavar="TIME", help="Of several lives of the name, take the one of this moment.")
@option("--all", "routine", is_flag=True, help="In a table, show routine Events too.")
@option("-f", "--follow", "following", is_flag=True, help="Keep printing new entries, until it is deleted.")
@option("--limit", type=click.IntRange(min=0), metavar="N", help="The first N entries, or 0 for all.")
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
    limit: int | None,
) -> None:
    """Show the whole life of a job or Pod, or what happened on a Node or in a ClusterQueue.

    NAME is a Workload's, its job's or a Pod's name, kind/name, namespace/name or a UID. Or it is
    node/NAME or clusterqueue/NAME.
    """
    if place := place_named(name):
        try:
            if at or namespace:
                raise UsageError(f"a {place[0]} takes a window, such as --since 12h, and no --at or -n")
            _place_timeline(session, *place, since, until, limit, routine, following)
            return
        except (NotFoundError, UsageError) as error:
            # A namespace can be called so too.
            try:
                session.ask(LOOKUP, name=name, namespace=namespace, at=at)
            except NotFoundError:
                raise error from None
    subject = session.find(name, namespace, at)
    which = {"uid": subject.uid, "cluster": subject.cluster}
    read = partial(
        session.pages, timeline_question(subject.kind), limit or 0, since=since, until=until, **which
    )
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


def _place_timeline(
    session: Session,
    kind: str,
    name: str,
    since: str | None,
    until: str | None,
    limit: int | None,
    routine: bool,
    following: bool,
) -> None:
    question = PLACE_TIMELINES[kind]
    if following:
        # The window's start must not move on as it is followed.
        start = session.query(question, name=name, since=since or _FOLLOWED_SINCE).since
        read = partial(session.pages, question, 0, name=name, since=start and start.isoformat(), until=until)
        subject = read().subject
        _print_as_they_come(session, subject, follow(session, subject.cluster, read), routine)
        return

    def as_table(session: Session, place: PlaceTimeline) -> None:
        place_heading(session, place)
        if entries := [each for each in place.items if routine or not each.routine]:
            entries_table(session, place.subject, entries)
        else:
            say(f"Nothing is on record of it{' in this window' if since or until else ''}.")

    if limit is None and session.output == "table":
        limit = MOST_ITEMS
    session.show_page(
        session.pages(question, limit, name=name, since=since, until=until), PlaceEntry, as_table
    )


def _print_as_they_come(
    session: Session, subject: Reference, entries: Iterable[Entry], routine: bool
) -> None:
    """With -o json, one entry a line."""
    for index, entry in enumerate(entries):
        if session.output == "json":
            print_json(entry, indent=-1)
        elif session.output == "csv":
            text = items_to_csv(type(entry), [entry])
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
