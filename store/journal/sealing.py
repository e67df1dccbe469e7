"""Puts entries into blocks, and takes them out. The caller holds the cluster's write lock."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Connection

from history.lifecycle.retention.kinds import is_lasting
from store.journal import blocks, changes, codec, pages
from store.journal.blocks import Block, StoredEntry
from store.journal.entries import COUNTED, TAIL, blocks_holding, from_tail
from store.postgres import bulk, tables

# An object that has been quiet for so long, or for so many of the cluster's entries, is sealed.
QUIET = timedelta(minutes=5)
QUIET_ENTRIES = 20_000
_STEP = 4000
# So many rows of the tail can be put on pages in one step.
_REACH = 20_000

# The LIMIT bounds the cost for a subject that has much in the tail.
_DUE = f"""
    SELECT subject, size, size > %(most)s AS long, own.last_seq FROM (
        SELECT DISTINCT subject FROM journal
        WHERE cluster = %(cluster)s AND seq BETWEEN %(first)s AND %(last)s
    ) here, LATERAL (
        SELECT count(*) AS size, max(seq) AS last_seq, max(observed_at) AS last_at FROM (
            SELECT seq, observed_at FROM journal WHERE subject = here.subject AND {COUNTED} LIMIT %(most)s + 1
        ) some_of
    ) own WHERE size > %(most)s OR last_at < %(quiet_since)s OR own.last_seq <= %(quiet_from)s"""
_NEWEST_BLOCKS = f"""
    SELECT {blocks.CONTENT} FROM unnest(%(subjects)s::bigint[]) AS wanted,
    LATERAL (SELECT * FROM blocks WHERE subject = wanted ORDER BY last_seq DESC LIMIT 1) blocks"""


class Step(NamedTuple):
    sealed: int
    # Where the next step begins. None at the tail's end.
    seq: int | None


def seal_step(connection: Connection, cluster: str, seq: int, quiet_since: datetime, quiet_from: int) -> Step:
    """Seals the subjects that are due among the next rows of the tail after a position.

    One is due if it has a block's worth of rows, or none later than a time or a position.
    """
    sql = """SELECT min(seq), max(seq), count(*) FROM (
                 SELECT seq FROM journal WHERE cluster = %(cluster)s AND seq > %(seq)s
                 ORDER BY seq LIMIT %(size)s
             ) next"""
    [(first, last, count)] = bulk.execute(connection, sql, cluster=cluster, seq=seq, size=_STEP)
    if not count:
        return Step(0, None)
    bounds = {"cluster": cluster, "first": first, "last": last}
    limits = {"most": blocks.MOST_ENTRIES, "quiet_since": quiet_since, "quiet_from": quiet_from}
    due = bulk.execute(connection, _DUE, **bounds, **limits)
    # A short life is taken whole, but paging may not run far ahead, or this step would be a long one.
    reach = max(last, pages.written_through(connection, cluster)) + _REACH
    whole = _within_budget([row for row in due if not row.long and row.last_seq <= reach])
    sql = f"""SELECT {TAIL} FROM journal WHERE cluster = %(cluster)s AND seq BETWEEN %(first)s AND %(last)s
              AND subject + 0 = ANY(%(subjects)s::bigint[]) AND {COUNTED}"""
    rows = bulk.execute(connection, sql, subjects={row.subject for row in due} - whole, **bounds)
    entries = [*map(from_tail, rows), *tail_of(connection, whole)]
    if entries:
        pages.write_through(connection, cluster, max(each.seq for each in entries))
    return Step(seal(connection, cluster, entries), last if count == _STEP else None)


def _within_budget(due: Sequence[Any]) -> set[int]:
    """The rest are sealed as far as the step reaches, and their blocks are added to later."""
    whole, size = set(), 0
    for row in sorted(due, key=lambda row: row.last_seq):
        size += row.size
        if size <= 2 * _STEP:
            whole.add(row.subject)
    return whole


def tail_of(connection: Connection, subjects: Collection[int], most: int | None = None) -> list[StoredEntry]:
    """Their rows in the tail, or any `most` of each one's."""
    sql = f"""SELECT {TAIL} FROM unnest(%(subjects)s::bigint[]) AS wanted,
              LATERAL (SELECT * FROM journal WHERE subject = wanted AND {COUNTED} LIMIT %(most)s) journal"""
    return (
        list(map(from_tail, bulk.execute(connection, sql, subjects=subjects, most=most))) if subjects else []
    )


def seal_at_once(
    connection: Connection, cluster: str, batch: Sequence[StoredEntry], ended: set[int]
) -> set[int]:
    """Seals what is due of a batch that is not yet written. Returns the subjects that need no rows.

    `ended` are those that it deletes.
    """
    if batch[0].seq - pages.written_through(connection, cluster) > _REACH:
        return set()
    sizes = Counter(each.subject for each in batch)
    quiet_since = max(each.observed_at for each in batch) - QUIET
    lively = {each.subject for each in batch if each.observed_at >= quiet_since} - ended
    due = {each for each, size in sizes.items() if each not in lively or size >= blocks.MOST_ENTRIES}
    earlier = tail_of(connection, due, blocks.MOST_ENTRIES + 1)
    # Their rows are left to the steps, and must be sealed first.
    due -= {
        each for each, size in Counter(row.subject for row in earlier).items() if size > blocks.MOST_ENTRIES
    }
    lines = ((each.seq, each.subject, each.observed_at, each.link) for each in batch)
    pages.write_through(connection, cluster, batch[0].seq, lines)
    seal(connection, cluster, *([each for each in part if each.subject in due] for part in (earlier, batch)))
    return due


def seal(
    connection: Connection,
    cluster: str,
    from_the_tail: Sequence[StoredEntry],
    fresh: Sequence[StoredEntry] = (),
) -> int:
    """Adds entries that are on pages to their subjects' blocks. Returns how many it took."""
    by_subject: dict[int, list[StoredEntry]] = defaultdict(list)
    # What is damaged stays as it is, for `verify` to tell of.
    from_the_tail = sorted(each for each in from_the_tail if each.text and b"\0" not in each.text)
    for entry in (*from_the_tail, *fresh):
        by_subject[entry.subject].append(entry)
    if not by_subject:
        return 0
    newest = {row.subject: row for row in bulk.execute(connection, _NEWEST_BLOCKS, subjects=by_subject)}
    replaced: list[Any] = []
    earlier: list[Any] = []
    written: list[Block] = []
    for subject, entries in by_subject.items():
        block, held = newest.get(subject), []
        if block and block.last_seq >= entries[0].seq:
            # Rows that sealing once passed over. Blocks must not overlap, so they stay in the tail.
            entries[:] = [each for each in entries if each.seq > block.last_seq]
            if not entries:
                continue
        if block and _has_room(block, held := blocks.entries_of(block)):
            replaced.append(block)
        elif block:
            earlier.append(block)
            held = []
        *full, last = (_sealed(cluster, part) for part in blocks.cut(held + entries))
        written += [*full, last]
        earlier += full
    taken = {each.seq for entries in by_subject.values() for each in entries}
    _delete(connection, cluster, [each.seq for each in from_the_tail if each.seq in taken], replaced)
    bulk.copy_tuples(connection, tables.blocks, written)
    changes.index(connection, earlier)
    return len(taken)


def _has_room(block: Any, held: Sequence[StoredEntry]) -> bool:
    size = sum(len(each.text) for each in held)
    return (
        all(each.text for each in held) and size < blocks.MOST_BYTES / 2 and len(held) < blocks.MOST_ENTRIES
    )


def _sealed(cluster: str, entries: Sequence[StoredEntry]) -> Block:
    try:
        lasting = all(is_lasting(codec.parse(each.text)) for each in reversed(entries))
    except codec.DamagedEntryError:
        lasting = False
    return blocks.seal(cluster, entries, lasting=lasting)


def remove(
    connection: Connection, cluster: str, positions: Mapping[int, Collection[int]]
) -> tuple[list[StoredEntry], list[StoredEntry]]:
    """Takes out entries, given by subject. Returns them, and those that shared a block with any."""
    places = {(subject, seq) for subject, own in positions.items() for seq in own}
    sql = f"SELECT {TAIL} FROM journal WHERE cluster = %(cluster)s AND seq = ANY(%(positions)s::bigint[])"
    rows = bulk.execute(connection, sql, cluster=cluster, positions=[seq for _, seq in places])
    removed, remaining, thinned = list(map(from_tail, rows)), [], []
    touched = blocks_holding(connection, places - {(row.subject, row.seq) for row in rows})
    for block in touched:
        entries = blocks.entries_of(block)
        removed += [each for each in entries if (each.subject, each.seq) in places]
        if kept := [each for each in entries if (each.subject, each.seq) not in places]:
            remaining += kept
            thinned.append(_sealed(cluster, kept))
    if len(removed) != len(places):
        raise codec.DamagedEntryError
    _delete(connection, cluster, [row.seq for row in rows], touched)
    changes.unindex(connection, touched)
    bulk.copy_tuples(connection, tables.blocks, thinned)
    subjects = {block.subject for block in thinned}
    newest = {
        (row.subject, row.last_seq) for row in bulk.execute(connection, _NEWEST_BLOCKS, subjects=subjects)
    }
    changes.index(connection, (each for each in thinned if (each.subject, each.last_seq) not in newest))
    pages.strike(connection, cluster, places)
    return sorted(removed), sorted(remaining)


def _delete(connection: Connection, cluster: str, in_tail: list[int], sealed: Sequence[Any]) -> None:
    connection.exec_driver_sql("SET LOCAL kueue_history.maintaining = on")
    bulk.execute(
        connection,
        """WITH tail AS (DELETE FROM journal WHERE cluster = %(cluster)s AND seq = ANY(%(in_tail)s::bigint[]))
           DELETE FROM blocks USING unnest(%(subjects)s::bigint[], %(ends)s::bigint[]) AS gone (s, e)
           WHERE subject = s AND last_seq = e""",
        cluster=cluster,
        in_tail=in_tail,
        subjects=[block.subject for block in sealed],
        ends=[block.last_seq for block in sealed],
    )
