"""Puts entries into blocks, and takes them out. The caller holds the cluster's write lock."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import Connection

from history.lifecycle.retention.kinds import is_lasting
from store.journal import blocks, changes, codec, pages
from store.journal.blocks import Block, StoredEntry
from store.journal.entries import COUNTED, END, TAIL, blocks_holding, from_tail
from store.postgres import bulk, tables

# An object that has been quiet for so long, or for so many of the cluster's entries, is sealed.
QUIET = timedelta(minutes=5)
QUIET_ENTRIES = 20_000
# Rows of the tail.
STEP = 4000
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


class SealingStep(NamedTuple):
    sealed: int
    # Where the next step begins. None at the tail's end.
    seq: int | None


def seal_step(
    connection: Connection, cluster: str, seq: int, quiet_since: datetime, quiet_from: int, size: int
) -> SealingStep:
    """Seals the subjects that are due among the next `size` rows of the tail after a position.

    One is due if it has a block's worth of rows, or none later than a time or a position.
    """
    sql = """SELECT min(seq), max(seq), count(*) FROM (
                 SELECT seq FROM journal WHERE cluster = %(cluster)s AND seq > %(seq)s
                 ORDER BY seq LIMIT %(size)s
             ) next"""
    [(first, last, count)] = bulk.execute(connection, sql, cluster=cluster, seq=seq, size=size)
    if not count:
        return SealingStep(0, None)
    bounds = {"cluster": cluster, "first": first, "last": last}
    limits = {"most": blocks.MOST_ENTRIES, "quiet_since": quiet_since, "quiet_from": quiet_from}
    due = bulk.execute(connection, _DUE, **bounds, **limits)
    # A short life is taken whole, but paging may not run far ahead, or this step would be a long one.
    reach = max(last, pages.written_through(connection, cluster)) + _REACH
    whole = _within_budget([row for row in due if not row.long and row.last_seq <= reach], 2 * size)
    sql = f"""SELECT {TAIL} FROM journal WHERE cluster = %(cluster)s AND seq BETWEEN %(first)s AND %(last)s
              AND subject + 0 = ANY(%(subjects)s::bigint[]) AND {COUNTED}"""
    rows = bulk.execute(connection, sql, subjects={row.subject for row in due} - whole, **bounds)
    entries = [*map(from_tail, rows), *tail_of(connection, whole)]
    if entries:
        pages.write_through(connection, cluster, max(each.seq for each in entries))
    return SealingStep(
        _seal(connection, cluster, _by_subject(_sound(entries))), last if count == size else None
    )


def _within_budget(due: Sequence[Any], budget: int) -> set[int]:
    """The rest are sealed as far as the step reaches, and their blocks are added to later."""
    whole, size = set(), 0
    for row in sorted(due, key=lambda row: row.last_seq):
        size += row.size
        if size <= budget:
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
    by_subject = _by_subject(batch)
    positions, subjects, _, links, _, times = zip(*batch, strict=True)
    quiet_since = max(times) - QUIET
    due = {
        subject
        for subject, own in by_subject.items()
        if subject in ended or len(own) >= blocks.MOST_ENTRIES or own[-1].observed_at < quiet_since
    }
    earlier = _by_subject(_sound(tail_of(connection, due, blocks.MOST_ENTRIES + 1)))
    # Their rows are left to the steps, and must be sealed first.
    due -= {subject for subject, own in earlier.items() if len(own) > blocks.MOST_ENTRIES}
    pages.write_through(
        connection, cluster, positions[0], zip(positions, subjects, times, links, strict=True)
    )
    # In the journal's order, so that blocks that are read and pruned together lie together.
    whole = {subject: earlier[subject] + own for subject, own in by_subject.items() if subject in due}
    _seal(connection, cluster, whole, positions[0])
    return due


def _by_subject(entries: Iterable[StoredEntry]) -> dict[int, list[StoredEntry]]:
    by_subject = defaultdict(list)
    for entry in entries:
        by_subject[entry.subject].append(entry)
    return by_subject


def _sound(rows: Iterable[StoredEntry]) -> list[StoredEntry]:
    """In order. What is damaged stays in the tail as it is, for `verify` to tell of."""
    return sorted(each for each in rows if each.text and b"\0" not in each.text)


def _seal(
    connection: Connection, cluster: str, by_subject: dict[int, list[StoredEntry]], unwritten_from: int = END
) -> int:
    """Adds entries that are on pages to their subjects' blocks. Returns how many rows left the tail."""
    if not by_subject:
        return 0
    newest = {row.subject: row for row in bulk.execute(connection, _NEWEST_BLOCKS, subjects=by_subject)}
    rows: list[int] = []
    replaced: list[Any] = []
    earlier: list[Any] = []
    written: list[Block] = []
    for subject, offered in by_subject.items():
        block, held = newest.get(subject), []
        # Blocks must not overlap, so a row that sealing once passed over stays in the tail.
        entries = [each for each in offered if each.seq > block.last_seq] if block else offered
        if not entries:
            continue
        if entries[0].seq < unwritten_from:
            rows += [each.seq for each in entries if each.seq < unwritten_from]
        if block and _has_room(held := blocks.entries_of(block)):
            replaced.append(block)
        elif block:
            earlier.append(block)
            held = []
        *full, last = (_sealed(cluster, part) for part in blocks.cut(held + entries))
        written += [*full, last]
        earlier += full
    _delete(connection, cluster, rows, replaced)
    bulk.copy_tuples(connection, tables.blocks, written)
    changes.index(connection, earlier)
    return len(rows)


def _has_room(held: Sequence[StoredEntry]) -> bool:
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
