"""`timeline`: one life, or what happened in one place, oldest first."""

from functools import partial

import click

from cli import options
from cli.commands.ask.entries import entries_table, print_as_they_come
from cli.commands.ask.following import follow
from cli.commands.ask.places import place_heading, place_named
from cli.commands.ask.workloads import state_of
from cli.options import moment_of, option
from cli.output.terminal import abridged, note, say, table
from cli.wiring.session import Session, asking
from history.contract.caveats import held, waited
from history.contract.objects.jobs import AttemptOfJob, attempts_of_job, placement
from history.contract.objects.lookup import LOOKUP
from history.contract.objects.places import PLACE_TIMELINES, PlaceEntry, PlaceTimeline
from history.contract.objects.timelines import Entry, Timeline, timeline_question
from history.contract.objects.workloads import WORKLOAD, WorkloadDetail
from history.contract.question import MOST_ITEMS
from history.contract.wire import Reference
from history.errors import NotFoundError, UsageError
from history.kubernetes.quantities import format_amounts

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
    if following and since:
        since = _fixed(session, since)
    if place := place_named(name):
        try:
            if at or namespace:
                raise UsageError(f"a {place[0]} takes a window, such as --since 12h, and no --at or -n")
            _place_timeline(session, *place, since, until, limit, routine, following)
            return
        except (NotFoundError, UsageError) as error:
            # It can also be namespace/name, in a namespace called "node" or "cq".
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
        print_as_they_come(session, subject, follow(session, subject.cluster, read), routine)
        return

    def as_table(session: Session, life: Timeline) -> None:
        workload = session.ask(WORKLOAD, **which) if subject.kind == "Workload" else None
        _heading(session, subject, workload)
        entries_table(session, subject, life.items, routine=routine, windowed=bool(since or until))
        if workload and (attempts := attempts_of_job(workload)):
            say()
            _attempts_table(session, attempts)
        for each in life.unknowns:
            note(each)

    session.show_page(read(), Entry, as_table)


def _fixed(session: Session, since: str) -> str:
    """An age as a moment. If a followed window moved on, a new entry could pass for one that dropped out."""
    return moment_of("--since", since, session.zone).isoformat()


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
        read = partial(
            session.pages,
            question,
            0,
            name=name,
            since=since or _fixed(session, _FOLLOWED_SINCE),
            until=until,
        )
        subject = read().subject
        print_as_they_come(session, subject, follow(session, subject.cluster, read), routine)
        return

    def as_table(session: Session, place: PlaceTimeline) -> None:
        place_heading(session, place)
        entries_table(session, place.subject, place.items, routine=routine, windowed=bool(since or until))

    if limit is None and session.output == "table":
        limit = MOST_ITEMS
    session.show_page(
        session.pages(question, limit, name=name, since=since, until=until), PlaceEntry, as_table
    )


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
