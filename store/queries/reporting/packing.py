"""Brings many rows from Postgres as one string of bytes, ten times quicker than as Python objects."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, Executable, LargeBinary, Row, func, literal

from history.reports.step_functions import Times, Values, micros

_POSTGRES_EPOCH = micros(datetime(2000, 1, 1, tzinfo=UTC))


def packed(*times: ColumnElement[Any], amount: ColumnElement[Any]) -> ColumnElement[bytes]:
    """An aggregate. No value may be null."""
    fields = [*(func.timestamptz_send(each) for each in times), func.float8send(amount)]
    row = reduce(func.byteacat, fields)
    return func.string_agg(row, literal(b"", LargeBinary), type_=LargeBinary)


def grouped(connection: Connection, statement: Executable, *, by_hash: bool = False) -> Sequence[Row[Any]]:
    """With the memory to group by hash. Given many keys, Postgres expects a group for each row, and must be
    told to: it would sort them on disk."""
    # A hash table that workers share could outgrow a container's shared memory.
    settings = {"work_mem": "'32MB'", "enable_parallel_hash": "off"} | (
        {"enable_sort": "off"} if by_hash else {}
    )
    connection.exec_driver_sql("; ".join(f"SET LOCAL {name} = {value}" for name, value in settings.items()))
    rows = connection.execute(statement).all()
    connection.exec_driver_sql("; ".join(f"SET LOCAL {name} = DEFAULT" for name in settings))
    return rows


def unpack(strings: Iterable[bytes], time_count: int) -> tuple[list[Times], Values]:
    rows = np.frombuffer(b"".join(strings), [("times", ">i8", (time_count,)), ("amount", ">f8")])
    times = [rows["times"][:, index].astype(np.int64) + _POSTGRES_EPOCH for index in range(time_count)]
    return times, rows["amount"].astype(np.float64)


def row_counts(strings: Iterable[bytes], time_count: int) -> NDArray[np.intp]:
    return np.array([len(each) // (8 * time_count + 8) for each in strings], np.intp)
