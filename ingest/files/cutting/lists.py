"""Gives the items of a List such as PodList, which have no kind of their own, that of the List."""

import struct
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import IO

import msgspec
from msgspec import Raw

from ingest.files.records import Damage, ListEdge, Piece, Record, record_of

_HELD_IN_MEMORY = 16 * 2**20
_LINE_AND_SIZE = struct.Struct("QQ")
_items_of = msgspec.json.Decoder(list[Raw]).decode


def with_kinds(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Where a List's kind follows its items, they wait in a temporary file that has no name."""
    within: ListEdge | None = None
    with SpooledTemporaryFile(_HELD_IN_MEMORY) as waiting:
        for piece in pieces:
            if isinstance(piece, ListEdge):
                within = None if piece.is_end else piece
                if piece.is_end:
                    yield from _release(waiting, piece)
                yield piece
            elif not isinstance(piece, Record):
                yield piece
            elif piece.outline.items and bytes(piece.outline.items).startswith(b"["):
                yield from with_kinds(_unpacked(piece))
            elif not within or not _lacks_kind(piece):
                yield piece
            elif within.kind and within.api_version:
                yield _typed(piece, within)
            else:
                waiting.write(_LINE_AND_SIZE.pack(piece.line, len(piece.text)) + piece.text)


def _unpacked(whole: Record) -> Iterator[Piece]:
    """A List that was read as one record: on one line, or inside another."""
    outline = whole.outline
    yield ListEdge(outline.api_version, outline.kind, is_end=False)
    for item in _items_of(outline.items):
        yield record_of(whole.line, bytes(item))
    yield ListEdge(outline.api_version, outline.kind, is_end=True)


def _lacks_kind(record: Record) -> bool:
    outline = record.outline
    return not (outline.kind and outline.api_version) and not (outline.object or outline.audit_id)


def _typed(record: Record, edge: ListEdge) -> Record:
    outline = record.outline
    if isinstance(edge.kind, str) and edge.kind != "List":
        outline.kind = outline.kind or edge.kind.removesuffix("List")
        outline.api_version = outline.api_version or edge.api_version
    return record


def _release(waiting: IO[bytes], edge: ListEdge) -> Iterator[Record | Damage]:
    end = waiting.tell()
    waiting.seek(0)
    while waiting.tell() < end:
        line, size = _LINE_AND_SIZE.unpack(waiting.read(_LINE_AND_SIZE.size))
        record = record_of(line, waiting.read(size))
        yield _typed(record, edge) if isinstance(record, Record) else record
    waiting.seek(0)
    waiting.truncate()
