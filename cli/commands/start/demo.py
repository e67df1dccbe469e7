"""`demo`: a bundled recording in a throwaway database."""

import shlex
import shutil
import signal
import socket
import tempfile
from pathlib import Path

import click

from api import server
from api.service import Service
from cli.commands.start.serving import DEFAULT_ADDRESS, Listening, Watching
from cli.options import option
from cli.wiring.logs import Logs
from cli.wiring.running import run_until_stopped
from cli.wiring.storage import Storage, program_name
from history.kubernetes.rules import Rules
from ingest.files import import_file
from store.queries.verdicts.storing import store_all_verdicts

_DATA = Path(__file__).parents[2] / "demo_data"
_SAMPLES = _DATA / "samples"
_WELCOME = """
Open {url}

It shows two minutes of a real Kueue. Some pages to begin with:

  {url}/?name=research/train
  {url}/cluster-queues/wait?at=2026-12-25T10:54:22Z
  {url}/nodes/gpu-2
  {url}/audit
  {url}/what-if?set=starved:reclaimWithinCohort=Any&since=2026-12-25T10:54:40Z&until=2026-12-25T10:55:15Z

In another terminal, try:

  export KUEUE_HISTORY_SERVER={url} DEMO={folder}
  {program} why train -n research        # who preempted it
  {program} timeline train -n research   # its whole life
  {program} why second --at 2026-12-25T10:54:22Z   # its place in line, and remedies
  {program} timeline node/gpu-2          # what ran there, and who was hit
  {program} preemptions                  # each with a verdict
  {program} report goodput               # how much quota went to work that completed
  {program} report cost                  # at the prices in $DEMO/rates.csv
  {program} audit audit.html             # did each queue get what it was promised?
  {program} what-if --set wait:cpu=+2    # replay it under another quota
  {program} feed -n research             # each step, as a webhook would get it
  curl {url}/api/v1/preemptions

$DEMO has the database and the guides' sample files. Ctrl-C stops the demo and removes that folder."""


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
        Storage(data_dir=Path(folder, "history"), durable=False).open(create=True) as database,
    ):
        for sample in _SAMPLES.iterdir():
            shutil.copy(sample, folder)
        for path in (_SAMPLES / "apiserver-audit.jsonl.xz", _DATA / "watch.jsonl.xz"):
            import_file(database, "default", path, Rules())
        store_all_verdicts(database, None)
        service = Service(database)
        listening = Listening(auth=auth, rates=(_SAMPLES / "rates.csv").read_text())
        task = listening.task(listener, service, Watching())
        click.echo(
            _WELCOME.format(url=server.url_of(listener), folder=shlex.quote(folder), program=program_name())
        )
        run_until_stopped(service.stopping, task)


def _bind(address: str | None, auth: str | None) -> socket.socket:
    try:
        return Listening(address, auth=auth).bind()
    except server.PortInUseError:
        if address:
            raise
        return server.listen("127.0.0.1:0")
