"""The one way into the journal, for the watch and for imports alike."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from sqlalchemy import Connection

from history.journal.chain import Head, digest, next_link
from history.journal.observations import Observation, change_id, fingerprint, identity, subject_of
from history.kubernetes.decoding import convert
from history.kubernetes.events import Event
from history.kubernetes.objects import Ref
from history.lifecycle.retention.outlines import Retirement
from history.times import EPOCH, LATEST, is_misdated
from store.journal import codec, sealing
from store.journal.blocks import StoredEntry, change_key
from store.journal.changes import Journalled, Keys
from store.journal.entries import JournalEntry, lock_head, move_head, write_to_tail
from store.postgres import bulk, tables
from store.postgres.database import Database
from store.recording.projecting import catch_up, project_at_once

# What each batch may spend on projections that are behind, beyond its own entries.
_CATCH_UP_ENTRIES = 2000
_CATCH_UP_SECONDS = 0.5
# A batch of so many seals as it goes.
_BULK_ENTRIES = 1000

_News = dict[Keys, tuple[Ref, Observation]]


class Tally(NamedTuple):
    new: int
    known: int


def record(
    database: Database,
    cluster: str,
    observations: Sequence[Observation],
    within: Callable[[Connection], None] | None = None,
) -> Tally:
    """Commit a batch with its projections. Recording it again changes nothing.

    `within` runs in the same transaction, once the cluster's write lock is held. It saves a watch
    cursor, or raises to stop the write.
    """
    with database.writing() as connection:
        head = lock_head(connection, cluster)
        if within:
            within(connection)
        try:
            new = append(connection, cluster, head, observations)
        except UnicodeEncodeError:
            # A lone surrogate, which is met while the entries are encoded and so before any is written.
            mended = [convert(msgspec.to_builtins(each), Observation) for each in observations]
            new = append(connection, cluster, head, mended)
    return Tally(new, len(observations) - new)


def append(connection: Connection, cluster: str, head: Head, observations: Sequence[Observation]) -> int:
    """Chain what is new after `head`, which the caller has locked. Returns how many that was."""
    news = _news(connection, cluster, observations)
    if not news:
        return 0
    seq, link = head
    now = datetime.now(UTC)
    entries, stored, misdated = [], [], []
    for (subject, change), (about, observation) in news.items():
        text, at = codec.to_json(observation), observation.observed_at
        seq, link = seq + 1, next_link(link, digest(at, text))
        stored.append(StoredEntry(seq, subject, change_key(change), link, text, at))
        if is_misdated(at, now):
            misdated.append(stored[-1])
        else:
            entries.append(JournalEntry(seq, about, observation))
    # Projecting first spares it reading back the entries that it has in hand.
    projected = project_at_once(connection, cluster, entries, head.seq, seq)
    if len(entries) >= _BULK_ENTRIES and not misdated:
        _write_in_bulk(connection, cluster, stored, entries)
    else:
        write_to_tail(connection, cluster, stored)
    bulk.copy_checked(connection, tables.set_aside, [(each.seq, each.dated, cluster) for each in misdated])
    move_head(connection, cluster, Head(seq, link))
    if not projected:
        catch_up(connection, cluster, len(stored) + _CATCH_UP_ENTRIES, _CATCH_UP_SECONDS)
    return len(stored)


def _write_in_bulk(
    connection: Connection, cluster: str, stored: list[StoredEntry], entries: list[JournalEntry]
) -> None:
    """Most objects end within such a batch, and go straight into blocks."""
    ended = {
        each.subject
        for each, (_, _, observation) in zip(stored, entries, strict=True)
        if observation.type == "DELETED" and not isinstance(observation.object, Event)
    }
    sealed, last = sealing.seal_at_once(connection, cluster, stored, ended), stored[-1]
    write_to_tail(connection, cluster, [each for each in stored if each.subject not in sealed])
    sealing.seal_step(
        connection, cluster, 0, last.observed_at - sealing.QUIET, last.seq - sealing.QUIET_ENTRIES
    )


def _news(connection: Connection, cluster: str, observations: Sequence[Observation]) -> _News:
    """The observations that are new, or that tell better than the journal when a change happened."""
    subjects: dict[str, int] = {}
    news: _News = {}
    for observation in observations:
        if not EPOCH <= observation.observed_at <= LATEST:
            observation = replace(observation, observed_at=min(max(observation.observed_at, EPOCH), LATEST))
        about = subject_of(observation)
        who = identity(about)
        if who not in subjects:
            subjects[who] = codec.subject_key(cluster, who)
        keys = subjects[who], fingerprint(change_id(observation))
        if keys not in news or observation.rank < news[keys][1].rank:
            news[keys] = about, observation
    if not news:
        return news
    journalled = Journalled(connection, news)
    for keys, known in journalled.sightings():
        if keys in news and known.rank <= news[keys][1].rank:
            del news[keys]
    if echoes := _echoes(connection, news, {*subjects.values()} - journalled.subjects):
        return {keys: offered for keys, offered in news.items() if keys[0] not in echoes}
    return news


def _echoes(connection: Connection, news: _News, without_entries: set[int]) -> set[int]:
    """The subjects that were pruned while the cluster still had them, and of which this tells nothing new."""
    sql = "SELECT subject, before, finished FROM retired WHERE subject = ANY(%(subjects)s::bigint[])"
    rows = bulk.execute(connection, sql, subjects=without_entries) if without_entries else []
    retired = {subject: Retirement(*rest) for subject, *rest in rows}
    if retired:
        for (subject, _), (_, observation) in news.items():
            if subject in retired and retired[subject].is_undone_by(observation):
                del retired[subject]
    return set(retired)
