"""`sql`: a way into the embedded Postgres, for psql and for Grafana."""

import asyncio
import os
import secrets
import signal
import subprocess
from functools import partial
from pathlib import Path

import click

from cli import options
from cli.wiring.running import run_until_stopped
from cli.wiring.storage import Storage, storage_options
from history.errors import HistoryError, UsageError
from store.embedded.relay import READER, Relay
from store.embedded.server import postgres_programs

# A stray statement should not change the record. `SET default_transaction_read_only = off` lifts it.
_PSQL_SETTINGS = "-c default_transaction_read_only=on -c search_path=reporting"


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@options.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="Instead of psql, offer the views on this port of 127.0.0.1, read-only and behind a password.",
)
@storage_options
def sql(arguments: tuple[str, ...], port: int | None, storage: Storage) -> None:
    """Open psql on the reporting views. ARGUMENTS go to psql, as in: sql -c 'TABLE clusters'"""
    if port is not None and (storage.database_url or arguments):
        raise UsageError("--port is for the embedded Postgres, and takes no arguments for psql")
    with storage.open() as database:
        if port is not None:
            password = _password(storage.folder / "reader.password")
            run_until_stopped(asyncio.Event(), partial(_offer, Relay(database, password), port, password))
            return
        # Ctrl-C is psql's, which cancels its statement.
        before = signal.signal(signal.SIGINT, lambda *_: None)
        place, secret = database.for_psql()
        environment = os.environ | secret | {"PGOPTIONS": _PSQL_SETTINGS}
        command = [str(postgres_programs() / "psql"), "--dbname", place, *arguments]
        status = subprocess.run(command, env=environment, check=False).returncode
        signal.signal(signal.SIGINT, before)
    raise click.exceptions.Exit(1 if status else 0)


def _password(file: Path) -> str:
    """The same each time, so that a data source keeps working."""
    file.touch(0o600)
    if not file.read_text().strip():
        file.write_text(secrets.token_hex(16))
    return file.read_text().strip()


async def _offer(relay: Relay, port: int, password: str, stop: asyncio.Event) -> None:
    try:
        server = await asyncio.start_server(relay.serve, "127.0.0.1", port)
    except OSError as error:
        raise HistoryError(f"cannot listen on port {port}: {os.strerror(error.errno or 0)}") from None
    port = server.sockets[0].getsockname()[1]
    click.echo(f"postgresql://{READER}:{password}@127.0.0.1:{port}/{relay.database_name}?sslmode=disable")
    await stop.wait()
    server.close()
