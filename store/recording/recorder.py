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
from history.kubernetes.objects import Ref
from history.times import EPOCH, LATEST, is_misdated
from store.journal import codec
from store.journal.entries import JournalEntry, lock_head, move_head
from store.postgres import bulk, tables
from store.postgres.database import Database
from store.recording.projecting import catch_up, project_at_once

# What each batch may spend on projections that are behind, beyond its own entries.
_CATCH_UP_ENTRIES = 2000
_CATCH_UP_SECONDS = 0.5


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
    entries, rows, misdated = [], [], []
    for (subject, change), (about, observation) in news.items():
        encoded = codec.to_json(observation)
        seq, link = seq + 1, next_link(link, digest(observation.observed_at, encoded))
        if is_misdated(observation.observed_at, now):
            misdated.append((seq, observation.observed_at, cluster))
        else:
            entries.append(JournalEntry(seq, about, observation))
        rows.append((seq, subject, change, observation.observed_at, cluster, link, codec.pack(encoded)))
    # Projecting first spares it reading back the entries that it has in hand.
    projected = project_at_once(connection, cluster, entries, head.seq, seq)
    bulk.copy_tuples(connection, tables.journal, rows)
    bulk.copy_checked(connection, tables.set_aside, misdated)
    move_head(connection, cluster, Head(seq, link))
    if not projected:
        catch_up(connection, cluster, len(rows) + _CATCH_UP_ENTRIES, _CATCH_UP_SECONDS)
    return len(rows)


def _news(
    connection: Connection, cluster: str, observations: Sequence[Observation]
) -> dict[tuple[int, int], tuple[Ref, Observation]]:
    """The observations that are new, or that tell better than the journal when a change happened."""
    subjects: dict[str, int] = {}
    news: dict[tuple[int, int], tuple[Ref, Observation]] = {}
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
    stored = bulk.execute(
        connection,
        """SELECT subject, change, body FROM unnest(%(subjects)s::bigint[], %(changes)s::bigint[])
           AS offered (subject, change) JOIN journal USING (subject, change)""",
        subjects=[subject for subject, _ in news],
        changes=[change for _, change in news],
    )
    for subject, change, body in stored:
        offered = news.get((subject, change))
        if offered and codec.read(body).rank <= offered[1].rank:
            del news[subject, change]
    return news
