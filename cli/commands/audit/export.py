"""`export`."""

import gzip
import lzma
import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import click

from cli import options
from cli.options import moment_of
from cli.output.files import write_privately
from cli.output.progress import progress_bar
from cli.output.terminal import note, table
from cli.wiring.extras import extra
from cli.wiring.storage import Storage, storage_options
from history.contract.question import WindowQuery
from history.errors import HistoryError, UsageError
from store.journal.entries import heads
from store.maintenance.export import Exporter
from store.queries.exports.namespace import NamespaceTenant

_TYPED = click.core.ParameterSource.COMMANDLINE
_COMPRESSORS: dict[str, Callable[[BinaryIO, str], Any]] = {".gz": gzip.open, ".xz": lzma.open}


@click.command()
@click.argument("file", default="-", type=click.Path(allow_dash=True, path_type=Path))
@options.option(
    "--format",
    "form",
    type=click.Choice(["journal", "parquet"], case_sensitive=False),
    default="journal",
    show_default=True,
)
@options.force
# KUEUE_HISTORY_NAMESPACE is set for the watcher or for questions, and must not thin out a backup.
@click.option(
    "-n",
    "--namespace",
    metavar="NAME",
    envvar="KUEUE_HISTORY_EXPORT_NAMESPACE",
    help="Only this tenant's evidence, with nothing of others.",
)
@options.window
@options.timezone
@options.cluster("The cluster to export.")
@options.all_clusters("With --format parquet, every recorded cluster.")
@storage_options
def export(
    file: Path,
    form: str,
    all_clusters: bool,
    force: bool,
    namespace: str | None,
    since: str | None,
    until: str | None,
    timezone: str | None,
    cluster: str,
    storage: Storage,
) -> None:
    """Print a window of the journal, or write it to FILE (.gz and .xz are compressed).

    Only its owner can read FILE. `verify FILE` checks it with no database, and `import FILE` reads it.

    With --format parquet, FILE is a folder, which gets VIEW.parquet for each reporting view.
    """
    if form == "parquet":
        if namespace is not None:
            raise UsageError("--format parquet writes every tenant's rows; --namespace is for the journal")
        if since or until:
            raise UsageError("--format parquet writes whole views; choose a window when you query the files")
        _export_views(storage, None if all_clusters else cluster, file, force=force)
        return
    if file.is_dir():
        raise UsageError(f"{file} is a directory. Name a file, or pass --format parquet")
    if all_clusters and click.get_current_context().get_parameter_source("all_clusters") == _TYPED:
        raise UsageError("--all-clusters is for --format parquet. Each cluster has a journal of its own")
    # As from an unset shell variable. It must not give a tenant everyone's history.
    if namespace == "":
        raise UsageError("--namespace: it is empty")
    window = WindowQuery(
        since=None if since is None else moment_of("--since", since, options.time_zone(timezone)),
        until=None
        if until is None
        else moment_of("--until", until, options.time_zone(timezone), end_of_day=True),
    )
    with storage.open() as database:
        with database.reading() as connection:
            length = heads(connection, cluster)[cluster].seq
            tenant = NamespaceTenant(connection, cluster, namespace) if namespace else None
        with progress_bar(f"Exporting {cluster}", length) as advance:
            exporter = Exporter(database, cluster, tenant)
            lines = exporter.lines(window.since, window.until, advance)
            if str(file) == "-":
                sys.stdout.buffer.writelines(lines)
            else:
                write_privately(file, lambda output: _compress(file.suffix, output, lines), force=force)
    if namespace:
        note(f"{exporter.withheld:,} entries name another tenant's object, and are there only as digests.")


def _export_views(storage: Storage, cluster: str | None, folder: Path, *, force: bool) -> None:
    if str(folder) == "-" or folder.is_file():
        raise UsageError("--format parquet writes several files, so name a folder")
    with extra("parquet"):
        from cli.output.parquet import write_views
    with storage.open() as database:
        with database.reading() as connection:
            clusters, recorded = list(heads(connection, cluster)), list(heads(connection))
        try:
            counts = write_views(database, clusters, folder, force=force)
        except OSError as error:
            raise HistoryError(f"cannot write in {folder}: {error.strerror or error}") from None
    table(("FILE", "ROWS"), ((folder / name, count) for name, count in counts.items()))
    if others := [name for name in recorded if name not in clusters]:
        note(f"This leaves out {', '.join(others)}: add --all-clusters, or choose with --cluster.")


def _compress(suffix: str, output: BinaryIO, lines: Iterable[bytes]) -> None:
    opener = _COMPRESSORS.get(suffix)
    with opener(output, "wb") if opener else nullcontext(output) as stream:
        stream.writelines(lines)
