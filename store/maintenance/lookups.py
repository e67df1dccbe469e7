"""Checks what questions find entries by. No hash covers it, and a change to it would hide an entry."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Connection

from history.journal.chain import LINK_SIZE, TamperingError
from history.journal.observations import Observation
from store.journal import blocks, codec, pages
from store.journal.blocks import StoredEntry
from store.journal.entries import between
from store.postgres import bulk

_NOT_AS_CHAINED = "whether it is set aside from answers is not as the chain says"


class LookupCheck:
    def __init__(self, connection: Connection, cluster: str) -> None:
        self._connection, self._cluster = connection, cluster
        self._pages = pages.every(connection, cluster)
        self._page: pages.Page | None = None
        self._subjects: set[int] = set()
        self._set_aside = dict(
            self._rows("SELECT seq, observed_at FROM set_aside WHERE cluster = %(cluster)s")
        )
        self._uncopied: dict[tuple[int, int, datetime], int] = {}
        self._sealed = 0

    def follow(self, stored: StoredEntry, observation: Observation) -> None:
        """Call it for each entry of the chain, in order."""
        at = observation.observed_at
        subject, change = codec.keys_of(self._cluster, observation)
        if stored.dated:
            is_sound = (stored.change, stored.dated, len(stored.link)) == (
                blocks.change_key(change),
                at,
                LINK_SIZE,
            )
        else:
            self._sealed += 1
            is_sound = stored.change == blocks.change_mark(change)
        if not is_sound or stored.subject != subject:
            raise _altered(stored.seq, "its columns do not match its body")
        if not stored.dated and not self._is_on_its_page(stored.seq, subject, at):
            raise _altered(stored.seq, "its page does not match it")
        if observation.set_aside or stored.seq in self._set_aside:
            self._follow_set_aside(stored, observation)

    def _follow_set_aside(self, stored: StoredEntry, observation: Observation) -> None:
        """An entry says so itself. One of format 1 cannot, and `migrate` has appended a copy that does."""
        if self._set_aside.get(stored.seq) != observation.observed_at or not stored.dated:
            raise _altered(stored.seq, _NOT_AS_CHAINED)
        keys = *codec.keys_of(self._cluster, replace(observation, set_aside=True)), observation.observed_at
        if observation.set_aside:
            self._uncopied.pop(keys, None)
        else:
            self._uncopied.setdefault(keys, stored.seq)

    def _is_on_its_page(self, seq: int, subject: int, at: datetime) -> bool:
        while self._page is None or self._page.last_seq < seq:
            if (page := next(self._pages, None)) is None:
                return False
            self._page, self._subjects = page, set(pages.subjects_of(page))
        page = self._page
        return page.first_seq <= seq and subject in self._subjects and page.first_at <= at <= page.last_at

    def finish(self) -> None:
        """Questions read a block by its subject, whether or not a page leads the chain to it."""
        if self._uncopied:
            raise _altered(min(self._uncopied.values()), _NOT_AS_CHAINED)
        count = 0
        for block in self._blocks():
            entries = blocks.entries_of(block)
            count += len(entries)
            if not all(each.text for each in entries):
                raise _inserted(block.first_seq)
            times = [each.observed_at for each in entries]
            if (min(times), max(times)) != (block.first_at, block.last_at):
                raise _altered(block.first_seq, "the times of its block do not match the entries")
        if count != self._sealed:
            raise _inserted(next(self._strays(), 0))

    def _strays(self) -> Iterator[int]:
        for block in self._blocks():
            for entry in blocks.entries_of(block):
                if entry not in between(self._connection, self._cluster, entry.seq, entry.seq):
                    yield entry.seq

    def _blocks(self) -> Iterator[Any]:
        sql = f"SELECT {blocks.CONTENT}, first_at, last_at FROM blocks WHERE cluster = %(cluster)s"
        return bulk.stream(self._connection, sql, cluster=self._cluster)

    def _rows(self, sql: str) -> list[Any]:
        return bulk.execute(self._connection, sql, cluster=self._cluster)


def _altered(seq: int, how: str) -> TamperingError:
    return TamperingError("altered", seq, f"entry {seq} was altered: {how}")


def _inserted(seq: int) -> TamperingError:
    return TamperingError("inserted", seq, f"entry {seq} was inserted: a block has it, and the chain has not")
