"""Finds Workloads by any part of their name, without reading every name."""

from sqlalchemy import ARRAY, ColumnElement, Text, and_, literal, literal_column, or_, select

from store.postgres.schema import NAME_PIECES, objects
from store.queries.reading.reader import Reader, among

_PIECE = 3
# Wherever a text this long stands in a name, it covers a whole piece.
_SHORTEST_INDEXED = 2 * _PIECE - 1
# With more matches than this, reading the newest Workloads fills a page soon enough.
_MOST_MATCHES = 2000


def name_contains(reader: Reader, text: str) -> ColumnElement[bool]:
    """A condition on `objects`."""
    contains = and_(objects.c.kind == "Workload", objects.c.name.icontains(text, autoescape=True))
    if len(text) < _SHORTEST_INDEXED or not text.isascii() or " " in text:
        return contains
    indexed = literal_column(NAME_PIECES, ARRAY(Text))
    ways = (literal(_pieces(text.lower()[offset:]), ARRAY(Text)) for offset in range(_PIECE))
    matches = select(objects.c.uid).where(contains, or_(*map(indexed.bool_op("@>"), ways)))
    uids = reader.connection.scalars(matches.limit(_MOST_MATCHES + 1)).all()
    return and_(contains, among(objects.c.uid, uids)) if len(uids) <= _MOST_MATCHES else contains


def _pieces(text: str) -> list[str]:
    return [text[end - _PIECE : end] for end in range(_PIECE, len(text) + 1, _PIECE)]
