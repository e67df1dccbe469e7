"""`checkpoint`."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cli import options
from cli.options import keys
from cli.wiring.storage import Storage, storage_options
from history.errors import HistoryError
from history.journal.checkpoints import write_checkpoint
from store.journal.entries import heads

if TYPE_CHECKING:
    from history.journal.signatures import SigningKey


@click.command()
@click.argument("file", default="-", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@options.cluster("By default, every cluster.", default=None)
@keys.signing_key("Sign it with this Ed25519 private key.")
@storage_options
def checkpoint(file: Path, cluster: str | None, key: "SigningKey | None", storage: Storage) -> None:
    """Print the head of the journal's hash chain, or append it to FILE.

    Keep it where the database's administrators cannot change it, and give it to `verify --checkpoint`.
    """
    with storage.open() as database, database.reading() as connection:
        found = heads(connection, cluster)
        if not any(head.seq for head in found.values()):
            raise storage.nothing_recorded(database, cluster, "take a checkpoint of")
        # Timed after the heads were read, so that an export that is dated later must reach them.
        line = write_checkpoint(found, datetime.now(UTC), key)
    try:
        with click.open_file(file, "ab") as output:
            output.write(line)
    except OSError as error:
        raise HistoryError(f"cannot write {file}: {error.strerror}") from None
