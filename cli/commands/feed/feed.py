"""`feed`: every life's steps, as they were published."""

import time
from collections.abc import Iterator
from typing import Any

import click
from msgspec.structs import replace

from cli import options
from cli.options import option, together
from cli.output.terminal import note, print_csv, print_json, printable
from cli.wiring.session import Session, asking
from history.contract.question import MOST_ITEMS
from history.contract.record.feed import FEED, CloudEvent, CloudEvents, FeedQuery
from history.contract.tabular import items_to_csv
from history.errors import UnavailableError
from history.feed.sentences import happening

_POLL_SECONDS = 1

feed_filters = together(
    options.namespace,
    options.cluster_queue,
    option("--local-queue", metavar="NAME", help="Only this LocalQueue."),
    option("--type", metavar="TYPES", help="Only these types of step, such as evicted,finished."),
    option("-l", "--selector", "label_selector", metavar="SELECTOR", help="On the job's labels."),
    option("--kind", type=click.Choice(["Workload", "Pod"], case_sensitive=False), help="Whose lives."),
    option("--routine/--no-routine", default=None, help="Whether to include routine steps."),
)


@click.command()
@feed_filters
@options.window
@option("--after", metavar="CURSOR", help="An event's cursor, or now. By default the feed's start.")
@option("--limit", type=click.IntRange(min=0), default=0, metavar="N", help="The first N. By default all.")
@option("-f", "--follow", "following", is_flag=True, help="Keep printing new events.")
@asking()
def feed(session: Session, limit: int, following: bool, routine: bool | None, **filters: Any) -> None:
    """Print the steps of every life, in the order of the feed.

    With -o json they are CloudEvents: in a list, or with --follow one a line.
    """
    # As for a timeline, only a table leaves them out.
    routine = session.output != "table" if routine is None else routine
    if session.output == "json" and not following:
        print_json(_as_one_page(session, limit, routine=routine, **filters))
        return
    if session.output == "csv":
        print_csv(items_to_csv(CloudEvent, []))
    printed = 0
    for page in _pages(session, session.query(FEED, routine=routine, **filters), limit, following):
        printed += len(page.items)
        _print(session, page.items)
    if not printed:
        note("No events match.")
    session.note_caveats(page.coverage)
    note(f"To go on from here: --after {page.last_cursor}")


def _as_one_page(session: Session, limit: int, **given: Any) -> CloudEvents:
    pages = list(_pages(session, session.query(FEED, **given), limit, following=False))
    return replace(pages[-1], items=[event for page in pages for event in page.items])


def _pages(session: Session, query: FeedQuery, limit: int, following: bool) -> Iterator[CloudEvents]:
    count, has_begun = 0, False
    while not limit or count < limit:
        try:
            size = min(limit - count, MOST_ITEMS) if limit else MOST_ITEMS
            page = session.asker.ask(FEED, replace(query, limit=size))
        except UnavailableError as error:
            if not (following and has_begun):
                raise
            note(f"{error} (still trying)")
            time.sleep(5 * _POLL_SECONDS)
            continue
        yield page
        query, count, has_begun = replace(query, after=page.last_cursor), count + len(page.items), True
        if not page.next_cursor:
            if not following:
                return
            time.sleep(_POLL_SECONDS)


def _print(session: Session, events: list[CloudEvent]) -> None:
    if session.output == "csv":
        print_csv(items_to_csv(CloudEvent, events), header=False)
        return
    for event in events:
        if session.output == "json":
            print_json(event, indent=-1)
        else:
            click.echo(printable(_line(session, event)))


def _line(session: Session, event: CloudEvent) -> str:
    step = event.data
    what = step.type + (f" x{step.count}" if step.count else "")
    job = f"{'' if session.cluster else step.cluster + ' '}{step.namespace}/{step.job}"
    detail = happening(step) if step.preemptor or step.victim or not step.message else step.message
    remark = "[retracted] " if event.retracts else "[corrected] " if event.replaces else ""
    return f"{session.time(step.at)}  {what:18}  {job}  {remark}{detail}"
