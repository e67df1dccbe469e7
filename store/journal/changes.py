"""Finds the entries that the journal has of a change, at a cost that a long history does not raise.

The tail has an index of changes. A subject's newest block is searched, and most subjects have no other.
Its earlier ones are indexed in `sealed_changes`. Both only point the way: the entry itself decides.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from sqlalchemy import Connection

from history.journal.observations import Observation, change_id, fingerprint
from store.journal import blocks, codec
from store.journal.entries import blocks_holding
from store.postgres import bulk, tables

# A subject, and one of its changes.
Keys = tuple[int, int]

_SUBJECTS = """
    SELECT * FROM (
        SELECT wanted AS subject, first_seq, steps, changes,
               EXISTS (SELECT FROM journal WHERE subject = wanted OFFSET 0) AS in_tail,
               (SELECT last_seq FROM blocks WHERE subject = wanted ORDER BY last_seq LIMIT 1)
                   < last_seq AS has_earlier
        FROM unnest(%(subjects)s::bigint[]) AS wanted LEFT JOIN LATERAL (
            SELECT * FROM blocks WHERE subject = wanted ORDER BY last_seq DESC LIMIT 1
        ) newest ON true OFFSET 0
    ) found WHERE in_tail OR steps IS NOT NULL"""
_IN_TAIL = """
    SELECT subject, change, body FROM unnest(%(subjects)s::bigint[], %(changes)s::bigint[]) AS offered (s, c),
    LATERAL (SELECT * FROM journal WHERE subject = s AND change = c OFFSET 0) journal"""
_IN_EARLIER_BLOCKS = """
    SELECT subject, seq FROM unnest(%(subjects)s::bigint[], %(keys)s::bigint[]) AS offered (subject, wanted),
    LATERAL (SELECT seq FROM sealed_changes WHERE key = wanted OFFSET 0) found"""


class Journalled:
    """What the journal has of some changes."""

    def __init__(self, connection: Connection, offered: Collection[Keys]) -> None:
        self._connection = connection
        self._offered: dict[int, list[int]] = defaultdict(list)
        for subject, change in offered:
            self._offered[subject].append(change)
        self._found = bulk.execute(connection, _SUBJECTS, subjects=self._offered)
        # The subjects that have no entry.
        self.unknown = self._offered.keys() - {row.subject for row in self._found}

    def sightings(self) -> Iterator[tuple[Keys, Observation]]:
        if in_tail := self._keys(row for row in self._found if row.in_tail):
            subjects, changes = zip(*in_tail, strict=True)
            for subject, change, body in bulk.execute(
                self._connection, _IN_TAIL, subjects=subjects, changes=changes
            ):
                yield (subject, change), codec.parse(codec.unpack(body))
        places = {*self._in_newest_blocks(), *self._in_earlier_blocks()}
        for block in blocks_holding(self._connection, places):
            for entry in blocks.entries_of(block):
                if (entry.subject, entry.seq) in places:
                    observation = codec.parse(entry.text)
                    yield (entry.subject, fingerprint(change_id(observation))), observation

    def _keys(self, rows: Iterable[Any]) -> list[Keys]:
        return [(row.subject, change) for row in rows for change in self._offered[row.subject]]

    def _in_newest_blocks(self) -> Iterator[tuple[int, int]]:
        for row in self._found:
            marks = {blocks.change_mark(change) for change in self._offered[row.subject]} if row.steps else ()
            if any(mark in row.changes for mark in marks):
                yield from ((row.subject, seq) for mark, seq in _marked(row) if mark in marks)

    def _in_earlier_blocks(self) -> list[tuple[int, int]]:
        offered = self._keys(row for row in self._found if row.has_earlier)
        if not offered:
            return []
        keys = [_key(subject, blocks.change_mark(change)) for subject, change in offered]
        subjects = [subject for subject, _ in offered]
        return list(
            map(tuple, bulk.execute(self._connection, _IN_EARLIER_BLOCKS, subjects=subjects, keys=keys))
        )


def index(connection: Connection, earlier: Iterable[Any]) -> None:
    """For blocks that are no longer their subject's newest."""
    if rows := _index_rows(earlier):
        bulk.copy_tuples(connection, tables.sealed_changes, rows)


def unindex(connection: Connection, removed: Iterable[Any]) -> None:
    rows = _index_rows(removed)
    bulk.execute(
        connection,
        """DELETE FROM sealed_changes USING unnest(%(keys)s::bigint[], %(positions)s::bigint[]) AS gone (k, s)
           WHERE key = k AND seq = s""",
        keys=[key for key, _ in rows],
        positions=[seq for _, seq in rows],
    )


def _index_rows(of: Iterable[Any]) -> list[tuple[int, int]]:
    return [(_key(block.subject, mark), seq) for block in of for mark, seq in _marked(block)]


def _marked(block: Any) -> Iterator[tuple[bytes, int]]:
    return zip(
        blocks.marks_in(block.changes), blocks.positions_from(block.first_seq, block.steps), strict=False
    )


def _key(subject: int, mark: bytes) -> int:
    return subject ^ int.from_bytes(mark)
