"""`demo`: a bundled recording in a throwaway database."""

import shlex
import shutil
import signal
import socket
import sys
import tempfile
from pathlib import Path

import click

from api import server
from api.service import Service
from cli.commands.serving import DEFAULT_ADDRESS, Listening, Watching
from cli.wiring.logs import Logs
from cli.wiring.options import option
from cli.wiring.running import run_until_stopped
from cli.wiring.storage import Storage
from history.kubernetes.rules import Rules
from ingest.files import import_file

_RECORDING = Path(__file__).parent.parent / "demo_data"
_WELCOME = """
Open {url}

This is a recording of a real Kueue. In another terminal, try:

  export KUEUE_HISTORY_SERVER={url}
  {program} timeline train -n research     # preempted, readmitted, then deleted
  {program} why second -n wait             # who held the quota
  {program} why inference -n serving       # unschedulable on all 8 nodes
  {program} preemptions
  {program} report fairness
  curl {url}/api/v1/preemptions

Ctrl-C stops the demo and removes its database."""


@click.command()
@option(
    "--listen", metavar="HOST:PORT", help=f"By default {DEFAULT_ADDRESS}, or a free port if that is taken."
)
@option("--auth", type=click.Choice(["none"]), help="Lets it listen on more than loopback.")
def demo(listen: str | None, auth: str | None) -> None:
    """Load a bundled recording into a throwaway database, and serve it. No cluster is needed."""
    Logs("warning").start()
    listener = _bind(listen, auth)
    # Until the server handles it, SIGTERM must clean up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    click.echo("Starting a throwaway Postgres and loading the recording...")
    with (
        tempfile.TemporaryDirectory(prefix="kueue-history-demo-") as folder,
        Storage(data_dir=Path(folder), durable=False).open(create=True) as database,
    ):
        for path in sorted(_RECORDING.glob("*.xz")):
            import_file(database, "default", path, Rules())
        service = Service(database)
        task = Listening(auth=auth).task(listener, service, Watching())
        click.echo(_WELCOME.format(url=server.url_of(listener), program=_program()))
        run_until_stopped(service.stopping, task)


def _bind(address: str | None, auth: str | None) -> socket.socket:
    try:
        return Listening(address, auth=auth).bind()
    except server.PortInUseError:
        if address:
            raise
        return server.listen("127.0.0.1:0")


def _program() -> str:
    """How to call this command from another terminal. Under `make demo` it is not on the PATH."""
    return "kueue-history" if shutil.which("kueue-history") else shlex.quote(sys.argv[0])
