"""`export`."""

import gzip
import lzma
import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import click

from cli.output.progress import progress_bar
from cli.wiring import options
from cli.wiring.session import moment_of
from cli.wiring.storage import Storage, storage_options
from history.contract.question import WindowQuery
from history.errors import HistoryError
from store.journal.entries import heads
from store.maintenance.export import export as export_lines

_COMPRESSORS: dict[str, Callable[[BinaryIO, str], Any]] = {".gz": gzip.open, ".xz": lzma.open}


@click.command()
@options.output_file
@options.option("--force", is_flag=True, help="Replace FILE if it exists.")
@options.window
@options.timezone
@options.cluster("The cluster to export.")
@storage_options
def export(
    file: Path,
    force: bool,
    since: str | None,
    until: str | None,
    timezone: str | None,
    cluster: str,
    storage: Storage,
) -> None:
    """Print a window of the journal, or write it to FILE (.gz and .xz are compressed).

    Only its owner can read FILE. `verify FILE` checks it with no database, and `import FILE` reads it.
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
                _write(file, lines, force=force)


def _write(file: Path, lines: Iterable[bytes], *, force: bool) -> None:
    try:
        if file.exists() and not file.is_file():
            with file.open("wb") as pipe:
                _compress(file.suffix, pipe, lines)
            return
        target = file.resolve()
        _spare(target, force=force)
        # Only its owner can read it, and it takes the file's place only once it is whole.
        with TemporaryDirectory(prefix=".export-", dir=target.parent) as folder:
            partial = Path(folder, target.name)
            partial.touch(0o600)
            with partial.open("wb") as output:
                _compress(file.suffix, output, lines)
            _spare(target, force=force)
            partial.replace(target)
    except OSError as error:
        raise HistoryError(f"cannot write {file}: {error.strerror}") from None


def _spare(file: Path, *, force: bool) -> None:
    if not force and file.exists() and file.stat().st_size:
        raise HistoryError(f"{file} exists. Name another file, or pass --force to replace it.")


def _compress(suffix: str, output: BinaryIO, lines: Iterable[bytes]) -> None:
    opener = _COMPRESSORS.get(suffix)
    with opener(output, "wb") if opener else nullcontext(output) as stream:
        stream.writelines(lines)
