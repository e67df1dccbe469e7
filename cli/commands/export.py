"""`export`."""

import gzip
import lzma
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click

from cli.output.progress import progress_bar
from cli.wiring import options
from cli.wiring.session import moment_of
from cli.wiring.storage import Storage, storage_options
from history.contract.question import WindowQuery
from history.errors import HistoryError
from store.journal.entries import heads
from store.maintenance.export import export as export_lines


@click.command()
@options.output_file
@options.window
@options.timezone
@options.cluster("The cluster to export.")
@storage_options
def export(
    file: Path, since: str | None, until: str | None, timezone: str | None, cluster: str, storage: Storage
) -> None:
    """Print a window of the journal, or write it to FILE (.gz and .xz are compressed).

    `verify FILE` checks it with no database, and `import FILE` reads it.
    """
    window = WindowQuery(
        since=None if since is None else moment_of("--since", since, timezone),
        until=None if until is None else moment_of("--until", until, timezone, end_of_day=True),
    )
    with storage.open() as database:
        with database.reading() as connection:
            length = heads(connection, cluster)[cluster].seq
        with progress_bar(f"Exporting {cluster}", length) as advance:
            lines = export_lines(database, cluster, window.since, window.until, advance)
            if str(file) == "-":
                sys.stdout.buffer.writelines(lines)
            else:
                _write_new(file, lines)


def _write_new(file: Path, lines: Iterable[bytes]) -> None:
    """An earlier export of that name stays until this one is whole."""
    partial = file.with_name(f".{file.name}.{os.getpid()}") if file.is_file() or not file.exists() else file
    compress = {".gz": gzip.open, ".xz": lzma.open}.get(file.suffix, open)
    try:
        with compress(partial, "wb") as output:  # type: ignore[operator]
            output.writelines(lines)
        partial.replace(file)
    except OSError as error:
        raise HistoryError(f"cannot write {file}: {error.strerror}") from None
    finally:
        if partial != file:
            with suppress(OSError):
                partial.unlink()
