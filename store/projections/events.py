"""Projects `events`: the newest entry of each Event."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection

from history.journal.observations import fingerprint
from history.kubernetes.events import Event
from history.kubernetes.messages.eviction import parse_scheduler_preemption
from history.lifecycle.sightings import mentioned_by
from store.journal import codec
from store.journal.entries import JournalEntry
from store.postgres import bulk, schema

# Anyone who may write an Event can make up a longer one, which would not fit an index entry.
_LONGEST_KIND = 63


def event_key(cluster: str, event: Event) -> int:
    return fingerprint(f"{cluster} {event.uid}")


def project_events(connection: Connection, cluster: str, entries: Sequence[JournalEntry]) -> None:
    newest: dict[int, tuple[int, Event]] = {}
    for entry in entries:
        if isinstance(entry.observation.object, Event):
            event = entry.observation.object.credible_at(entry.observation.observed_at)
            key = event_key(cluster, event)
            if key not in newest or _progress(event) > _progress(newest[key][1]):
                newest[key] = entry.seq, event
    if not newest:
        return
    outdated = []
    sql = "SELECT id, count, last_at FROM events WHERE id = ANY(%(ids)s::bigint[])"
    for key, count, last_at in bulk.execute(connection, sql, ids=newest):
        if _progress(newest[key][1]) > (count, last_at):
            outdated.append(key)
        else:
            del newest[key]
    if outdated:
        bulk.execute(connection, "DELETE FROM events WHERE id = ANY(%(ids)s::bigint[])", ids=outdated)
    rows = []
    for key, (seq, event) in newest.items():
        about, mentioned = event.regarding, mentioned_by(event)
        mentions = codec.subject_key(cluster, mentioned) if mentioned else None
        texts = cluster, about.kind[:_LONGEST_KIND], about.namespace, about.name, event.reason, _node(event)
        subject = codec.subject_key(cluster, about)
        rows.append((key, subject, seq, mentions, event.first_at, event.last_at, event.count, *texts))
    bulk.copy_checked(connection, schema.events, rows)


def _progress(event: Event) -> tuple[int, datetime]:
    return event.count, event.last_at


def _node(event: Event) -> str:
    if event.regarding.kind == "Node":
        return event.regarding.name
    if event.reason == "Scheduled":
        return event.message.rpartition(" to ")[2]
    if event.reason == "Preempted" and (preemption := parse_scheduler_preemption(event.message)):
        return preemption.node
    return event.host
