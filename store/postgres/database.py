"""Connecting to Postgres, and keeping its schema current."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo, timeout_from_conninfo
from psycopg.types.json import set_json_loads
from sqlalchemy import Connection, create_engine, text
from sqlalchemy.exc import DBAPIError, InterfaceError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from history.errors import HistoryError, UnavailableError, UsageError
from store.postgres import revisions, schema, staging, tables
from store.postgres.silence import WatchfulConnection, patience

# The newest Alembic revision. Naming it here spares each command the import of Alembic.
REVISION = "0002"

_CREATION_LOCK = 0x6B756575
# Whatever the server's defaults. A writer that has waited for the lock must see what was committed meanwhile.
_SESSION_SETTINGS = (
    "SET TIME ZONE 'UTC'; SET DateStyle = ISO; SET jit = off; "
    "SET default_transaction_isolation = 'read committed'"
)
# A dead server or network must fail a call in about half a minute, not hang it.
_CONNECTION_DEFAULTS = {
    "application_name": "kueue-history",
    "connect_timeout": 10,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_OLDEST_POSTGRES = 15
# SQLSTATE classes: bad data, a broken constraint, a limit such as the size of an index row.
_REFUSALS_OF_DATA = ("22", "23", "54")
_OF_ITS_OWN = "Give kueue-history a database of its own."
_MISSING = psycopg.errors.UndefinedTable, psycopg.errors.UndefinedColumn
_TAKEN = psycopg.errors.DuplicateSchema, psycopg.errors.DuplicateTable, psycopg.errors.DuplicateFunction


class SchemaError(HistoryError):
    """The database belongs to another release, or to another program."""


class OutdatedError(SchemaError):
    """`migrate` mends it."""


class Database:
    def __init__(self, url: str, **overrides: str) -> None:
        try:
            # libpq reads the URL, so every form that psql takes works. SQLAlchemy's form does too.
            settings = conninfo_to_dict(re.sub(r"^postgresql\+\w+:", "postgresql:", url))
            timeout_from_conninfo(settings)
        except psycopg.Error:
            # libpq's own message would quote the password.
            raise UsageError("the database URL is not valid: use postgresql://USER@HOST:PORT/NAME") from None
        self.url = url
        self._settings: dict[str, Any] = {
            **_CONNECTION_DEFAULTS,
            **settings,
            **overrides,
            "client_encoding": "UTF8",
        }
        self._was_read_only = threading.Event()
        self.engine = create_engine(
            "postgresql+psycopg://",
            creator=self._connect,
            pool_pre_ping=True,
            pool_timeout=10,
            # After a failover the former primary may go on answering a process that only reads.
            pool_recycle=300,
            # Said in each BEGIN, since a pooler in transaction mode does not keep a session's settings.
            isolation_level="READ COMMITTED",
            hide_parameters=True,
        )

    @property
    def place(self) -> str:
        """Where it is, fit for a message: without the password."""
        named = (key for key in ("service", "host", "port", "dbname", "user") if key in self._settings)
        return " ".join(f"{key}={self._settings[key]}" for key in named) or "libpq's defaults"

    def for_psql(self) -> tuple[str, dict[str, str]]:
        """A connection string, and variables for what must stay out of the process list."""
        settings = {key: value for key, value in self._settings.items() if key != "client_encoding"}
        password = settings.pop("password", None)
        return make_conninfo(**settings), {"PGPASSWORD": password} if password else {}

    def _connect(self) -> psycopg.Connection[Any]:
        if self._was_read_only.is_set():
            # Of several hosts, the one that is the primary now. While none is, reading goes on.
            with suppress(psycopg.OperationalError):
                return self._open({"target_session_attrs": "read-write", **self._settings})
        return self._open(self._settings)

    def _open(self, settings: dict[str, Any]) -> psycopg.Connection[Any]:
        # A plan prepared while a table was empty would scan it once it is large.
        connection = WatchfulConnection.connect(**settings, prepare_threshold=None)
        set_json_loads(msgspec.json.decode, connection)
        connection.execute(_SESSION_SETTINGS)
        connection.commit()
        return connection

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        with translated_errors(), self.engine.begin() as connection, self.following_failovers(connection):
            if seconds := patience.get():
                # The server may never hear that we gave up, and would keep our locks.
                connection.exec_driver_sql(
                    f"SET LOCAL idle_in_transaction_session_timeout = {seconds * 1000:.0f}"
                )
            yield connection

    @contextmanager
    def following_failovers(self, connection: Connection) -> Iterator[None]:
        """If the server refuses to write, this connection and all others to it are given up."""
        try:
            yield
        except (DBAPIError, psycopg.Error) as error:
            if isinstance(getattr(error, "orig", error), psycopg.errors.ReadOnlySqlTransaction):
                self._was_read_only.set()
                # A pooler keeps its own connection to the server, unless we leave within a transaction.
                with suppress(DBAPIError):
                    connection.exec_driver_sql("BEGIN")
                connection.invalidate()
                self.engine.dispose()
            raise

    @contextmanager
    def reading(self, time_limit: float = 0) -> Iterator[Connection]:
        """One consistent snapshot. `time_limit` is in seconds for each statement, 0 for none."""
        with translated_errors(), self.engine.connect() as connection:
            connection.exec_driver_sql(
                "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY; "
                f"SET LOCAL statement_timeout = {int(time_limit * 1000)}"
            )
            yield connection

    def revision(self) -> str | None:
        with self.reading() as connection:
            if connection.scalar(text("SELECT to_regclass('alembic_version')")) is None:
                return None
            if connection.scalar(text("SELECT to_regclass('journal')")) is None:
                raise SchemaError(f"this database has another program's alembic_version. {_OF_ITS_OWN}")
            found: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
            return found

    def create(self) -> None:
        """Gives an empty database this release's schema, unless another process just has."""
        with self.writing() as connection:
            connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _CREATION_LOCK})
            if self.revision() is None:
                _check_suitable(connection)
                revisions.apply(connection)
                staging.create(connection)
                staging.swap(connection)

    def is_outdated(self) -> bool:
        """Whether `migrate` has work to do on a database that has a schema. Refuses a newer release's."""
        found = self.revision() or ""
        with self.reading() as connection:
            version = staging.version_in_use(connection)
        if found > REVISION or version > schema.PROJECTIONS_VERSION:
            raise SchemaError(f"a newer release made this database (schema {found}); upgrade kueue-history")
        return found < REVISION or version < schema.PROJECTIONS_VERSION

    def prepare(self, *, create: bool) -> None:
        """Refuse another release's schema. An empty database gets ours if `create` allows."""
        found = self.revision()
        if found is None and create:
            self.create()
        elif found is None:
            raise SchemaError(
                "this database holds no history yet: run `kueue-history migrate`, `run` or `import`"
            )
        elif self.is_outdated():
            raise OutdatedError("an earlier release made this database: run `kueue-history migrate`")


def _check_suitable(connection: Connection) -> None:
    major = int(connection.scalar(text("SHOW server_version_num"))) // 10_000
    if major < _OLDEST_POSTGRES:
        raise SchemaError(f"this server is Postgres {major}: use {_OLDEST_POSTGRES} or later")
    encoding = connection.scalar(text("SHOW server_encoding"))
    # Any other would refuse some message one day, and its batch with it.
    if encoding not in ("UTF8", "SQL_ASCII"):
        raise SchemaError(f"this database's encoding is {encoding}: create one with ENCODING 'UTF8'")
    existing = text(
        "SELECT name FROM unnest(CAST(:names AS text[])) name WHERE to_regclass(name) IS NOT NULL"
    )
    if taken := connection.scalars(existing, {"names": sorted(tables.metadata.tables)}).all():
        raise SchemaError(f"this database has another program's tables ({', '.join(taken)}). {_OF_ITS_OWN}")


@contextmanager
def translated_errors() -> Iterator[None]:
    """Callers outside the store see our errors, not the driver's."""
    try:
        yield
    except PoolTimeoutError as error:
        raise UnavailableError("every database connection is busy; try again") from error
    except (DBAPIError, psycopg.Error) as error:
        cause = error.orig if isinstance(error, DBAPIError) else error
        reason = str(cause).strip().partition("\n")[0]
        if isinstance(cause, psycopg.errors.QueryCanceled):
            raise UnavailableError("the query ran past its time limit; narrow the window") from error
        if isinstance(cause, psycopg.errors.InsufficientPrivilege):
            raise HistoryError(
                f"Postgres refused: {reason}. Connect as the database's owner, or grant this role that right."
            ) from error
        if isinstance(cause, _TAKEN):
            raise SchemaError(f"{reason} in this database. {_OF_ITS_OWN}") from error
        if isinstance(cause, _MISSING):
            raise SchemaError(
                f"the schema is not as this release made it: {reason}. Restore the database from a backup."
            ) from error
        down = OperationalError, InterfaceError, psycopg.OperationalError, psycopg.InterfaceError
        if isinstance(error, down) or isinstance(cause, psycopg.errors.ReadOnlySqlTransaction):
            raise UnavailableError(f"Postgres is unavailable: {reason}") from error
        raise


def sqlstate(error: BaseException | None) -> str:
    """Postgres's code for an error of the driver. A lost connection gets one too."""
    cause = error.orig if isinstance(error, DBAPIError) else error
    lost = isinstance(cause, psycopg.OperationalError | psycopg.InterfaceError)
    return getattr(cause, "sqlstate", None) or ("08006" if lost else "")


def is_refusal_of_data(error: HistoryError) -> bool:
    """Whether Postgres is well, and would refuse the same rows again."""
    return sqlstate(error.__cause__).startswith(_REFUSALS_OF_DATA)
