"""`import`: history from files."""

from pathlib import Path

import click

from cli import options
from cli.rules import rules_options
from cli.storage import Storage, storage_options
from history.trimming import Rules
from ingest.files import import_file


@click.command("import")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.cluster("The cluster that the files come from.")
@rules_options
@storage_options
def import_files(files: tuple[Path, ...], cluster: str, rules: Rules, storage: Storage) -> None:
    """Read watch streams."""
    with storage.open(create=True) as database:
        for path in files:
            import_file(database, cluster, path, rules)
