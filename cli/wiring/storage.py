"""Opens the database that the options name."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cli.output.terminal import note
from cli.wiring.options import gathered, giving_way_to, option
from history.errors import HistoryError, UnavailableError

if TYPE_CHECKING:
    from store.postgres.database import Database


@dataclass(frozen=True)
class Storage:
    database_url: str | None = None
    data_dir: Path | None = None
    durable: bool = True

    @contextmanager
    def connect(self) -> Iterator["Database"]:
        """Whatever its schema."""
        # Imported here, so that a question to a server does not pay for them.
        from platformdirs import user_data_path

        from store.postgres.database import Database
        from store.postgres.embedded import EmbeddedPostgresError, embedded_postgres

        with ExitStack() as stack:
            folder = self.data_dir or user_data_path("kueue-history")
            try:
                url = self.database_url or stack.enter_context(
                    embedded_postgres(folder, durable=self.durable)
                )
            except EmbeddedPostgresError as error:
                raise HistoryError(str(error)) from error
            database = Database(url)
            stack.callback(database.close)
            try:
                database.revision()
            except UnavailableError as error:
                raise UnavailableError(f"{error}\nCheck --database-url, and that Postgres is up.") from error
            yield database

    @contextmanager
    def open(self, *, create: bool = False) -> Iterator["Database"]:
        """With this release's schema. Someone else's empty database gets it only if `create` allows."""
        if os.environ.get("KUEUE_HISTORY_SERVER") and not (create or self.database_url or self.data_dir):
            note("This command does not ask KUEUE_HISTORY_SERVER. It uses this machine's embedded Postgres.")
        with self.connect() as database:
            database.prepare(create=create or not self.database_url)
            yield database


def _folder(context: click.Context, parameter: click.Parameter, name: str | None) -> Path | None:
    if name == "":
        raise click.BadParameter("it is empty")
    return Path(name) if name else None


storage_options = gathered(
    "storage",
    Storage,
    option(
        "--database-url",
        metavar="URL",
        callback=giving_way_to("data_dir"),
        help="A Postgres URL. By default an embedded Postgres is started.",
    ),
    option(
        "--data-dir",
        type=click.Path(file_okay=False),
        callback=_folder,
        help="Where the embedded Postgres keeps its data. By default your user's data folder.",
    ),
)
