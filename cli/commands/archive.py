"""`checkpoint`, `export` and `prune`."""

import gzip
import lzma
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import click

from cli.output.progress import progress_bar
from cli.output.terminal import print_json, say
from cli.wiring import options
from cli.wiring.options import option
from cli.wiring.session import time_zone
from cli.wiring.storage import Storage, storage_options
from history.contract.question import WindowQuery
from history.contract.tabular import to_csv
from history.errors import HistoryError, UsageError
from history.journal.checkpoints import write_checkpoint
from history.times import parse_time
from store.journal.entries import heads
from store.maintenance.export import export as export_lines
from store.maintenance.prune import prune as prune_cluster

_PRUNE_FIELDS = ("cluster", "before", "dryRun", "entries", "objects")

_file = click.argument("file", default="-", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))


@click.command()
@_file
@options.cluster("By default, every cluster.", default=None)
@storage_options
def checkpoint(file: Path, cluster: str | None, storage: Storage) -> None:
    """Print the head of the journal's hash chain, or append it to FILE.

    Keep it where the database's administrators cannot change it, and give it to `verify --checkpoint`.
    """
    with storage.open() as database, database.reading() as connection:
        line = write_checkpoint(heads(connection, cluster), datetime.now(UTC))
    try:
        with click.open_file(file, "ab") as output:
            output.write(line)
    except OSError as error:
        raise HistoryError(f"cannot write {file}: {error.strerror}") from None


@click.command()
@_file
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
        since=None if since is None else _time("--since", since, timezone),
        until=None if until is None else _time("--until", until, timezone, end_of_day=True),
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


@click.command()
@option(
    "--before", metavar="TIME", required=True, help="RFC 3339, a date (its start) or an age such as 400d."
)
@option("--dry-run", is_flag=True, help="Only say how much would go.")
@options.timezone
@options.cluster("The cluster to prune.")
@options.all_clusters("Prune every recorded cluster.")
@options.output
@storage_options
def prune(
    before: str,
    dry_run: bool,
    timezone: str | None,
    cluster: str,
    all_clusters: bool,
    output: str,
    storage: Storage,
) -> None:
    """Remove the history of objects that were gone by a moment, and record that it was removed."""
    moment = _time("--before", before, timezone)
    rows = []
    with storage.open() as database:
        with database.reading() as connection:
            names = heads(connection, None if all_clusters else cluster)
        for name in names:
            with progress_bar(f"Pruning {name}", None) as advance:
                pruned = prune_cluster(database, name, moment, advance, dry_run=dry_run)
            rows.append((name, moment, dry_run, pruned.entries, pruned.objects))
            if output == "table":
                what = f"{pruned.entries:,} entries and {pruned.objects:,} objects of cluster {name}"
                verb = "Would remove" if dry_run else "Removed"
                say(f"{verb} {what} from before {moment:%Y-%m-%dT%H:%M:%SZ}.")
    if output == "json":
        print_json({"clusters": [dict(zip(_PRUNE_FIELDS, row, strict=True)) for row in rows]})
    elif output == "csv":
        click.echo(to_csv(_PRUNE_FIELDS, rows).encode(), nl=False)


def _time(flag: str, text: str, zone: str | None, *, end_of_day: bool = False) -> datetime:
    try:
        return parse_time(text, datetime.now(UTC), time_zone(zone), end_of_day=end_of_day)
    except ValueError as error:
        raise UsageError(f"{flag}: {error}") from None
