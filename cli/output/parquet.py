"""Writes the reporting views as Parquet files, from one snapshot and in bounded memory."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as arrow
from pyarrow import parquet

from history.errors import HistoryError
from store.postgres.database import Database
from store.queries.exports.views import View, reporting_views, rows_of

_ROWS_AT_A_TIME = 2000
# In Arrow's memory. Readers do best with large row groups.
_GROUP_BYTES = 2**23
_TIME = arrow.timestamp("us", "UTC")
_TYPES = {
    "boolean": arrow.bool_(),
    "integer": arrow.int32(),
    "bigint": arrow.int64(),
    "double": arrow.float64(),
    "time": _TIME,
    "duration": arrow.duration("us"),
    "text": arrow.string(),
    "texts": arrow.list_(arrow.string()),
    "json": arrow.json_(),
    "period": arrow.struct([("lower", _TIME), ("upper", _TIME)]),
}


def write_views(database: Database, clusters: Sequence[str], folder: Path, *, force: bool) -> dict[str, int]:
    """Returns each file's number of rows. They take their places only once all are whole."""
    with database.reading() as connection:
        views = {f"{view.name}.parquet": view for view in reporting_views(connection)}
        if not force and (taken := [name for name in views if (folder / name).exists()]):
            raise HistoryError(
                f"{folder / taken[0]} exists. Name another folder, or pass --force to replace it."
            )
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".export-", dir=folder) as partial:
            counts = {
                name: _write(Path(partial, name), view, rows_of(connection, view, clusters, _ROWS_AT_A_TIME))
                for name, view in views.items()
            }
            for name in views:
                Path(partial, name).replace(folder / name)
    return counts


def _write(file: Path, view: View, batches: Iterable[list[Any]]) -> int:
    schema = arrow.schema([(name, _TYPES[kind]) for name, kind in view.columns])
    group: list[Any] = []
    count = 0
    file.touch(0o600)
    with parquet.ParquetWriter(file, schema, compression="zstd") as writer:
        for rows in batches:
            count += len(rows)
            group.append(arrow.record_batch(list(zip(*rows, strict=True)), schema=schema))
            if sum(each.nbytes for each in group) >= _GROUP_BYTES:
                writer.write_table(arrow.Table.from_batches(group))
                group.clear()
        if group:
            writer.write_table(arrow.Table.from_batches(group))
    return count
