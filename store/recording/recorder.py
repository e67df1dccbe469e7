"""The one way into the journal, for the watch and for imports alike."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from history.journal.chain import Head, next_link
from history.journal.observations import Observation, subject_of
from history.kubernetes.events import Event
from history.lifecycle.retention.outlines import Retirement
from store.journal import sealing
from store.journal.blocks import StoredEntry, change_key
from store.journal.changes import Journalled, Keys
from store.journal.entries import JournalEntry, lock_head, move_head, write_to_tail
from store.postgres import bulk, tables
from store.postgres.database import Database
from store.recording.offers import Offer, offer_of
from store.recording.projecting import catch_up, project_at_once

# What each batch may spend on projections that are behind, beyond its own entries.
_CATCH_UP_ENTRIES = 2000
_CATCH_UP_SECONDS = 0.5
# A batch of so many seals as it goes.
_BULK_ENTRIES = 1000

_News = dict[Keys, Offer]


class BatchCounts(NamedTuple):
    new: int
    known: int


def record(
    database: Database,
    cluster: str,
    observations: Sequence[Observation],
    within: Callable[[Connection], None] | None = None,
) -> BatchCounts:
    return record_offers(cluster, database, [offer_of(cluster, each) for each in observations], within)


def record_offers(
    cluster: str,
    database: Database,
    offers: Sequence[Offer],
    within: Callable[[Connection], None] | None = None,
) -> BatchCounts:
    """Commit a batch with its projections. Recording it again changes nothing.

    `within` runs in the same transaction, once the cluster's write lock is held. It saves a watch
    cursor, or raises to stop the write.
    """
    with database.writing() as connection:
        head = lock_head(connection, cluster)
        if within:
            within(connection)
        new = _append(connection, cluster, head, offers)
    return BatchCounts(new, len(offers) - new)


def append(connection: Connection, cluster: str, head: Head, observations: Sequence[Observation]) -> int:
    """Chain what is new after `head`, which the caller has locked. Returns how many that was."""
    return _append(connection, cluster, head, [offer_of(cluster, each) for each in observations])


def _append(connection: Connection, cluster: str, head: Head, offers: Sequence[Offer]) -> int:
    news = _news(connection, offers)
    if not news:
        return 0
    seq, link = head
    entries, stored, misdated = [], [], []
    for offer in news.values():
        seq, link, at = seq + 1, next_link(link, offer.digest), offer.observed_at
        stored.append(StoredEntry(seq, offer.subject, change_key(offer.change), link, offer.text, at))
        observation = offer.observation()
        if observation.set_aside:
            misdated.append(stored[-1])
        else:
            entries.append(JournalEntry(seq, subject_of(observation), observation))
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
        connection,
        cluster,
        0,
        last.observed_at - sealing.QUIET,
        last.seq - sealing.QUIET_ENTRIES,
        sealing.STEP,
    )


def _news(connection: Connection, offers: Sequence[Offer]) -> _News:
    """Those that are new, or that tell better than the journal when a change happened."""
    news: _News = {}
    for offer in offers:
        keys = offer.subject, offer.change
        if keys not in news or offer.rank < news[keys].rank:
            news[keys] = offer
    if not news:
        return news
    journalled = Journalled(connection, news)
    for keys, known in journalled.sightings():
        if keys in news and known.rank <= news[keys].rank:
            del news[keys]
    if echoes := _echoes(connection, news, journalled.unknown):
        return {keys: offer for keys, offer in news.items() if offer.subject not in echoes}
    return news


def _echoes(connection: Connection, news: _News, without_entries: set[int]) -> set[int]:
    """The subjects that were pruned while the cluster still had them, and of which this tells nothing new."""
    sql = "SELECT subject, before, finished FROM retired WHERE subject = ANY(%(subjects)s::bigint[])"
    rows = bulk.execute(connection, sql, subjects=without_entries) if without_entries else []
    retired = {subject: Retirement(*rest) for subject, *rest in rows}
    if retired:
        for (subject, _), offer in news.items():
            if subject in retired and retired[subject].is_undone_by(offer.observation()):
                del retired[subject]
    return set(retired)
