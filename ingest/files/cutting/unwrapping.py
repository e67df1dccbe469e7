"""Takes records out of their envelopes."""

from collections.abc import Iterable, Iterator
from datetime import datetime

import msgspec
from msgspec.structs import replace

from ingest.files.cutting.lists import with_kinds
from ingest.files.cutting.log_records import log_record
from ingest.files.envelopes.contents import Content, Fields
from ingest.files.envelopes.table import envelope_of
from ingest.files.records import Damage, DamagedRecordError, Noise, Piece, Record, decode, record_of

_MOST_ENVELOPES = 8


def _number(text: str) -> int | float:
    """Protocol buffers hold an object's integers as floats."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**63 else number


_FIELDS = msgspec.json.Decoder(Fields, float_hook=_number)


def unwrapped(pieces: Iterable[Piece]) -> Iterator[Piece]:
    for piece in pieces:
        if isinstance(piece, Record) and not piece.outline.is_known:
            yield from _opened(piece, 0)
        else:
            yield piece


def is_envelope(record: Record) -> bool:
    try:
        return envelope_of(decode(_FIELDS, record.text)) is not None
    except DamagedRecordError:
        return False


def _opened(record: Record, depth: int) -> Iterator[Piece]:
    try:
        fields = decode(_FIELDS, record.text)
    except DamagedRecordError as error:
        yield Damage(record.line, str(error))
        return
    envelope = envelope_of(fields)
    if not envelope or depth == _MOST_ENVELOPES:
        # A log store holds the lines of every program.
        yield Noise(record.line) if depth else record
        return
    try:
        contents = list(envelope.contents(fields))
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        yield Damage(record.line, f"the record is not as {envelope.name} writes it")
        return
    if not contents:
        yield Noise(record.line)
    for content in contents:
        for piece in with_kinds([_piece(record.line, content)]):
            if isinstance(piece, Record):
                inner = replace(piece, enveloped=True, shipped_at=_zoned(content) or record.shipped_at)
                yield from [inner] if inner.outline.is_known else _opened(inner, depth + 1)
            else:
                yield piece


def _piece(line: int, content: Content) -> Piece:
    if isinstance(content.value, dict):
        return record_of(line, msgspec.json.encode(content.value))
    return log_record(line, content.value.encode()) if isinstance(content.value, str) else Noise(line)


def _zoned(content: Content) -> datetime | None:
    return content.shipped_at if content.shipped_at and content.shipped_at.tzinfo else None
