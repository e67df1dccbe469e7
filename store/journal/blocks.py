"""The stored form of a sealed block: some of one subject's entries, compressed together.

A subject's blocks follow one another in the journal's order, and its rows in the tail come after them.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import msgspec

from store.journal import codec

MOST_ENTRIES = 256
MOST_BYTES = 2**20
CHANGE_MARK = 4
# Enough to say which entry was altered. The whole links of the pages and the head prove that none was.
LINK_MARK = 2

# What `entries_of` needs, as a SQL select list.
CONTENT = "blocks.subject, first_seq, blocks.last_seq, steps, changes, links, body"

_decode_steps = msgspec.msgpack.Decoder(list[int]).decode


class StoredEntry(NamedTuple):
    seq: int
    subject: int
    # Its change's key and its link, of which a block keeps only the start.
    change: bytes
    link: bytes
    # Empty if it cannot be read.
    text: bytes
    # Only a row of the tail has a time beside its text.
    dated: datetime | None = None

    @property
    def observed_at(self) -> datetime:
        return self.dated or codec.time_of(self.text)


class Block(NamedTuple):
    """A row of `blocks`."""

    subject: int
    first_seq: int
    last_seq: int
    first_at: datetime
    last_at: datetime
    lasting: bool
    cluster: str
    steps: bytes
    changes: bytes
    links: bytes
    body: bytes


def change_key(change: int) -> bytes:
    return change.to_bytes(8, signed=True)


def change_mark(change: int) -> bytes:
    return change_key(change)[:CHANGE_MARK]


def marks_in(changes: bytes) -> list[bytes]:
    return [changes[start : start + CHANGE_MARK] for start in range(0, len(changes), CHANGE_MARK)]


def steps_between(positions: Sequence[int]) -> bytes:
    return msgspec.msgpack.encode([later - earlier for earlier, later in pairwise(positions)])


def positions_from(first: int, steps: bytes) -> list[int]:
    try:
        return list(accumulate(_decode_steps(steps), initial=first))
    except ValueError:
        return [first]


def cut(entries: Sequence[StoredEntry]) -> Iterator[Sequence[StoredEntry]]:
    """One subject's entries, as many as a block holds at a time."""
    start = size = 0
    for index, entry in enumerate(entries):
        size += len(entry.text)
        if index > start and (index - start == MOST_ENTRIES or size > MOST_BYTES):
            yield entries[start:index]
            start, size = index, len(entry.text)
    yield entries[start:]


def seal(cluster: str, entries: Sequence[StoredEntry], *, lasting: bool) -> Block:
    positions, subjects, changes, links, texts, dates = zip(*entries, strict=True)
    times = dates if all(dates) else [each.observed_at for each in entries]
    return Block(
        subjects[0],
        positions[0],
        positions[-1],
        min(times),
        max(times),
        lasting,
        cluster,
        steps_between(positions),
        b"".join([change[:CHANGE_MARK] for change in changes]),
        b"".join([link[:LINK_MARK] for link in links]),
        codec.pack_many(texts),
    )


def entries_of(block: Any, first: int | None = None, last: int | None = None) -> list[StoredEntry]:
    """All, or those from one position to another. Those of a damaged block have no text."""
    subject, changes, links = block.subject, block.changes, block.links
    positions = positions_from(block.first_seq, block.steps)
    wanted = list(enumerate(positions))
    if first is not None and last is not None:
        wanted = [each for each in wanted if first <= each[1] <= last]
    if not wanted:
        return []
    texts, size = codec.unpack_many(block.body), len(positions)
    sizes = len(texts), len(changes) / CHANGE_MARK, len(links) / LINK_MARK
    if sizes != (size, size, size) or positions[-1] != block.last_seq or positions != sorted(positions):
        texts = [b""] * size
    return [
        StoredEntry(
            seq,
            subject,
            changes[index * CHANGE_MARK : (index + 1) * CHANGE_MARK],
            links[index * LINK_MARK : (index + 1) * LINK_MARK],
            texts[index],
        )
        for index, seq in wanted
    ]


def texts_of(block: Any) -> list[bytes]:
    """Quicker than `entries_of`, for a reader that needs no positions."""
    return codec.unpack_many(block.body)
