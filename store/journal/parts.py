"""Reads a cluster's whole chain: its entries, with the digests of those that were pruned."""

import heapq
from collections.abc import Iterator

from sqlalchemy import Connection

from history.journal.chain import LeftOut
from store.journal.entries import END, StoredEntry, batches
from store.postgres import bulk

# A run's digests are one value in the database and one line in an export.
LONGEST_RUN = 1000


def chain_parts(connection: Connection, cluster: str) -> Iterator[StoredEntry | LeftOut]:
    entries = (entry for batch in batches(connection, cluster) for entry in batch)
    return heapq.merge(_pruned_runs(connection, cluster), entries, key=lambda part: part.seq)


def _pruned_runs(connection: Connection, cluster: str) -> Iterator[LeftOut]:
    sql = """SELECT first_seq, digests, pruned_by FROM pruned
             WHERE cluster = %(cluster)s AND first_seq > %(seq)s ORDER BY first_seq LIMIT 200"""
    seq = -END
    while rows := bulk.execute(connection, sql, cluster=cluster, seq=seq):
        yield from (LeftOut(*row) for row in rows)
        seq = rows[-1].first_seq


class Runs:
    """Gathers the digests of entries that are left out, in order, into runs."""

    def __init__(self, pruned_by: int | None = None) -> None:
        self._pruned_by = pruned_by
        self._first_seq = 0
        self._digests: list[bytes] = []

    def add(self, seq: int, digest: bytes) -> list[LeftOut]:
        """Returns the run that this entry could not join, if there was one."""
        joins = seq == self._first_seq + len(self._digests) and len(self._digests) < LONGEST_RUN
        ended = [] if joins else self.end()
        if not self._digests:
            self._first_seq = seq
        self._digests.append(digest)
        return ended

    def end(self) -> list[LeftOut]:
        digests, self._digests = self._digests, []
        return [LeftOut(self._first_seq, b"".join(digests), self._pruned_by)] if digests else []
