"""Follows a timeline as it grows."""

import time
from collections import Counter
from collections.abc import Callable, Iterator

from cli.output.terminal import note
from cli.wiring.session import Session
from history.contract.objects.places import PlaceTimeline
from history.contract.objects.timelines import Entry, Timeline
from history.contract.record.journal import JOURNAL, NOW
from history.errors import ForbiddenError, UnavailableError

_POLL_SECONDS = 1


def follow(session: Session, cluster: str, read: Callable[[], Timeline | PlaceTimeline]) -> Iterator[Entry]:
    """Each entry once, and again when more repeats fold into it. Ends when the subject has been deleted."""
    told: Counter[tuple[object, ...]] = Counter()
    position, unavailable = None, False
    while True:
        try:
            # Before the timeline is read, so that no change can fall between the two.
            latest = _end_of_journal(session, cluster)
            timeline = read() if latest is None or latest != position else None
            position, unavailable = latest, False
        except UnavailableError as error:
            if not told:
                raise
            if not unavailable:
                note(f"{error} (still trying)")
            timeline, unavailable = None, True
        if timeline:
            yield from _untold(timeline, told)
            if timeline.subject.deleted_at:
                return
        time.sleep(_POLL_SECONDS)


def _end_of_journal(session: Session, cluster: str) -> str | None:
    """None for a tenant, who may not read the journal and so asks for the timeline each time."""
    try:
        journal = session.ask(JOURNAL, cluster=cluster, after=NOW)
    except ForbiddenError:
        return None
    # A job can go on in another cluster, of which this journal tells nothing.
    return None if journal.coverage.other_clusters else journal.last_cursor


def _untold(timeline: Timeline | PlaceTimeline, told: Counter[tuple[object, ...]]) -> Iterator[Entry]:
    seen: Counter[tuple[object, ...]] = Counter()
    for entry in timeline.items:
        # Not its time or its message, which later evidence can refine.
        key = entry.type, entry.reason, entry.object.kind, entry.count
        seen[key] += 1
        if seen[key] > told[key]:
            yield entry
    told.clear()
    told.update(seen)
