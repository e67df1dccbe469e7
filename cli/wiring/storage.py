"""Opens the database that the options name."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cli.options import gathered, giving_way_to, option
from cli.output.terminal import note
from history.errors import HistoryError, UnavailableError

if TYPE_CHECKING:
    from store.postgres.database import Database

_HOW_TO_RECORD = "start a history with `kueue-history run` or `kueue-history import FILE`"


@dataclass(frozen=True)
class Storage:
    database_url: str | None = None
    data_dir: Path | None = None
    durable: bool = True

    @property
    def folder(self) -> Path:
        # Imported here, as the store is below, so that a question to a server does not pay for it.
        from platformdirs import user_data_path

        return (self.data_dir or user_data_path("kueue-history")).expanduser()

    @contextmanager
    def connect(self, *, create: bool = False) -> Iterator["Database"]:
        """Whatever its schema. A folder gets a Postgres only if `create` allows."""
        import structlog

        from store.embedded.keeper import CLUSTER
        from store.embedded.server import EmbeddedPostgresError, embedded_postgres
        from store.postgres.database import Database

        if not structlog.is_configured():
            # Its default is standard output, where the answer goes.
            structlog.configure(logger_factory=lambda *_: structlog.WriteLogger(sys.stderr))
        if not (create or self.database_url or (self.folder / CLUSTER / "PG_VERSION").exists()):
            raise HistoryError(
                f"there is no history in {self.folder}. Name the right place with --data-dir or "
                f"--database-url, or {_HOW_TO_RECORD}."
            )
        with ExitStack() as stack:
            try:
                url = self.database_url or stack.enter_context(
                    embedded_postgres(self.folder, durable=self.durable)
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
        """With this release's schema. Without `create`, a place that has none is refused and left alone."""
        from store.postgres.database import OutdatedError

        if os.environ.get("KUEUE_HISTORY_SERVER") and not (create or self.database_url or self.data_dir):
            note("This command does not ask KUEUE_HISTORY_SERVER. It uses this machine's embedded Postgres.")
        with self.connect(create=create) as database:
            if not create and database.revision() is None:
                raise HistoryError(
                    f"there is no history in {self.place(database)}. If that is the right place, "
                    f"{_HOW_TO_RECORD}, or set it up with `kueue-history migrate`."
                )
            try:
                database.prepare(create=create)
            except OutdatedError:
                where = " with the same --database-url" if self.database_url else ""
                folder = f" --data-dir {shlex.quote(str(self.folder))}" if self.data_dir and not where else ""
                raise HistoryError(
                    f"an earlier release made the history in {self.place(database)}: "
                    f"run `{program_name()} migrate{folder}`{where}"
                ) from None
            yield database

    def place(self, database: "Database") -> str:
        return f"the database at {database.place}" if self.database_url else str(self.folder)

    def nothing_recorded(self, database: "Database", cluster: str | None, verb: str) -> HistoryError:
        whose = f" of cluster {cluster!r}" if cluster else ""
        return HistoryError(
            f"nothing{whose} is on record in {self.place(database)}, so there is nothing to {verb}. "
            f"If that is the right place, {_HOW_TO_RECORD}."
        )


def program_name() -> str:
    """How to call this program again. Under `make run` or `make demo` it is not on the PATH."""
    is_off_the_path = sys.argv[0].endswith("/kueue-history") and shutil.which("kueue-history") != sys.argv[0]
    return shlex.quote(sys.argv[0]) if is_off_the_path else "kueue-history"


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
