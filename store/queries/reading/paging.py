"""Pages by keyset, so that a deep page costs what the first does and new rows shift nothing."""

import base64
from collections.abc import Callable, Sequence
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Row, Select, SelectBase, Table, any_, func, literal, tuple_

from history.contract.question import MOST_ITEMS, ListQuery
from history.contract.reports.report import Report, RowsQuery
from history.contract.reports.starvation import Starvation
from history.errors import UsageError
from history.kubernetes.objects import Instant
from history.times import EPOCH, NEVER
from history.verdicts.verdict import Judgement
from store.queries.reading.reader import Reader, among

T = TypeVar("T")
J = TypeVar("J", bound=Judgement | None)

_SAMPLE, _LARGEST_SAMPLE = 500, 3000
_LARGEST_BATCH = 5000


def encode_cursor(position: object) -> str:
    return base64.urlsafe_b64encode(msgspec.json.encode(position)).decode().rstrip("=")


def decode_cursor(cursor: str, shape: type[T]) -> T:
    try:
        text = base64.urlsafe_b64decode(cursor + "==")
        if b"\\u0000" not in text:
            return msgspec.json.decode(text, type=shape)
    except ValueError:
        pass
    raise UsageError("cursor: not one that this route gave; pass the cursor of the last answer as it came")


def cut_to_page(report: Report | Starvation, query: RowsQuery) -> None:
    """A report is worked out whole, so its pages go by position."""
    position: Any = Annotated[int, msgspec.Meta(ge=0)]
    start = decode_cursor(query.cursor, position) if query.cursor else 0
    end = start + (query.limit or len(report.items))
    report.next_cursor = encode_cursor(end) if end < len(report.items) else None
    del report.items[end:]
    del report.items[:start]


def newest_matching(
    reader: Reader,
    statement: Select[Any],
    query: ListQuery,
    table: Table,
    costly: Sequence[ColumnElement[bool]],
    candidates: Callable[[], Sequence[SelectBase]],
) -> tuple[Sequence[Row[Any]], str | None]:
    """As `newest_first`, for objects and conditions that take a lookup for each.

    What matches much fills a page from the newest few. For the rest, each of `candidates` gives the UIDs of
    all that match, and perhaps of more. The planner cannot tell the two cases apart.
    """
    order = table.c.created_at, table.c.uid, table.c.cluster
    if not costly:
        return newest_first(reader, statement, query, *order)
    keys = statement.with_only_columns(table.c.uid, maintain_column_froms=True)

    def first_page(
        *narrowing: ColumnElement[bool], size: int = min(MOST_ITEMS, max(_SAMPLE, 2 * query.limit))
    ) -> tuple[Sequence[Row[Any]], str | None] | None:
        newest, more = newest_first(reader, keys.where(*narrowing), replace(query, limit=size), *order)
        sampled = statement.where(among(table.c.uid, (row.uid for row in newest)), *costly)
        if more:
            # Another cluster can have an older object of the same UID.
            sampled = sampled.where(tuple_(*order) >= tuple_(*map(literal, newest[-1][-len(order) :])))
        rows, cursor = newest_first(reader, sampled, query, *order)
        if cursor or not more:
            return rows, cursor
        # At this rate, so many would fill the page.
        enough = 3 * size * (query.limit + 1) // (2 * len(rows) + 1)
        return first_page(size=enough) if rows and not narrowing and enough <= _LARGEST_SAMPLE else None

    if page := first_page():
        return page
    narrowing = [table.c.uid == any_(func.array(each.scalar_subquery())) for each in candidates()]
    page = first_page(*narrowing) if narrowing else None
    return page or newest_first(reader, statement.where(*narrowing, *costly), query, *order)


def newest_first(
    reader: Reader,
    statement: Select[Any],
    query: ListQuery,
    time: ColumnElement[Any],
    *ties: ColumnElement[Any],
) -> tuple[Sequence[Row[Any]], str | None]:
    """One page of rows, and the next cursor. `time` and `ties` together must be unique."""
    keys = [time, *ties]
    if query.cursor:
        shape: Any = tuple[(Instant, *(each.type.python_type for each in ties))]  # type: ignore[misc]
        last = decode_cursor(query.cursor, shape)
        too_wide = any(isinstance(each, int) and each.bit_length() > 63 for each in last)
        if too_wide or not EPOCH <= last[0] <= NEVER:
            raise UsageError("cursor: out of range")
        bounds = [literal(value) for value in last]
        statement = statement.where(time <= last[0], tuple_(*keys) < tuple_(*bounds))
    labelled = [key.label(f"key{index}") for index, key in enumerate(keys)]
    statement = statement.add_columns(*labelled).order_by(*(key.desc() for key in keys))
    rows = reader.rows(statement.limit(query.limit + 1))
    if len(rows) <= query.limit:
        return rows, None
    page = rows[: query.limit]
    return page, encode_cursor(page[-1][-len(keys) :])


def newest_first_with_verdict(
    reader: Reader,
    statement: Select[Any],
    query: ListQuery,
    verdict: str | None,
    judge: Callable[[Sequence[Row[Any]]], list[J]],
    *keys: ColumnElement[Any],
) -> tuple[Sequence[Row[Any]], list[J], str | None]:
    """For one `verdict` this judges batch after batch until the page is full."""
    if verdict is None:
        page, cursor = newest_first(reader, statement, query, *keys)
        return page, judge(page), cursor
    rows: list[Row[Any]] = []
    judgements: list[J] = []
    batch = replace(query, limit=2 * query.limit)
    while True:
        candidates, cursor = newest_first(reader, statement, batch, *keys)
        for row, judgement in zip(candidates, judge(candidates), strict=True):
            if judgement is not None and judgement.verdict == verdict:
                if len(rows) == query.limit:
                    return rows, judgements, encode_cursor(rows[-1][-len(keys) :])
                rows.append(row)
                judgements.append(judgement)
        if cursor is None:
            return rows, judgements, None
        batch = replace(batch, cursor=cursor, limit=min(4 * batch.limit, _LARGEST_BATCH))
