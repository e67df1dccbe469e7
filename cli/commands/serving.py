"""The commands that keep running: `run`, `watch` and `serve`."""

import asyncio
import signal
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import click
import structlog

from api import server
from api.app import create_app
from api.service import Service
from cli import options
from cli.logs import Logs, log_options
from cli.options import Decorator, gathered, option, together
from cli.rules import rules_options
from cli.storage import Storage, storage_options
from history.trimming import Rules
from store.database import Database

DEFAULT_ADDRESS = "127.0.0.1:8080"

Task = Callable[[asyncio.Event], Awaitable[None]]

_log = structlog.get_logger()


@dataclass(frozen=True)
class Listening:
    listen: str | None = DEFAULT_ADDRESS
    query_timeout: float = 30

    def bind(self) -> socket.socket | None:
        return server.listen(self.listen) if self.listen else None

    def task(self, listener: socket.socket, service: Service, *, answers: bool = True) -> Task:
        service.time_limit = self.query_timeout
        app = create_app(service, answers=answers)
        _log.info("serving", url=server.url_of(listener))
        return lambda stop: server.serve(app, listener, stop)


@dataclass(frozen=True)
class Watching:
    cluster: str
    kubeconfig: str | None
    context: str | None


def _listening_options(default: str | None, help_text: str) -> Decorator:
    return gathered(
        "listening",
        Listening,
        option("--listen", metavar="HOST:PORT", default=default, show_default=True, help=help_text),
        option(
            "--query-timeout",
            type=click.FloatRange(0.001, 86400),
            metavar="SECONDS",
            default=Listening.query_timeout,
            show_default=True,
            help="The longest that one database query may take.",
        ),
    )


_serving_options = _listening_options(DEFAULT_ADDRESS, "Where to serve.")
_watching_options = together(
    gathered(
        "watching", Watching, options.cluster("The name to record this cluster under."), options.kubeconfig
    ),
    rules_options,
)


@click.command()
@_watching_options
@_serving_options
@storage_options
@log_options
def run(watching: Watching, rules: Rules, listening: Listening, storage: Storage, logs: Logs) -> None:
    """Watch a cluster, and serve its history."""
    logs.start()
    listener = listening.bind()
    with storage.open(create=True) as database:
        _watch(database, watching, rules, listening, listener, answers=True)


@click.command()
@_watching_options
@_listening_options(None, "Where to serve /healthz, /readyz and /metrics. By default nowhere.")
@storage_options
@log_options
def watch(watching: Watching, rules: Rules, listening: Listening, storage: Storage, logs: Logs) -> None:
    """Watch a cluster. A second watcher of the same cluster stands by, and takes over if the first stops."""
    logs.start()
    listener = listening.bind()
    with storage.open(create=True) as database:
        _watch(database, watching, rules, listening, listener, answers=False)


@click.command()
@_serving_options
@options.cluster("The recorded cluster whose tokens this server accepts.")
@options.kubeconfig
@storage_options
@log_options
def serve(
    listening: Listening,
    cluster: str,
    kubeconfig: str | None,
    context: str | None,
    storage: Storage,
    logs: Logs,
) -> None:
    """Serve the API and the web pages. It only reads, so the database may be a replica."""
    logs.start()
    listener = server.listen(listening.listen or DEFAULT_ADDRESS)
    with storage.open(create=True) as database:
        service = Service(database)
        run_until_stopped(service.stopping, listening.task(listener, service))


def _watch(
    database: Database,
    watching: Watching,
    rules: Rules,
    listening: Listening,
    listener: socket.socket | None,
    *,
    answers: bool,
) -> None:
    from ingest.watch.watcher import Watcher

    watcher = Watcher(database, watching.cluster, rules, watching.kubeconfig, watching.context)
    service = Service(database, watcher=watcher)
    tasks: list[Task] = [watcher.run]
    if listener:
        tasks.append(listening.task(listener, service, answers=answers))
    run_until_stopped(service.stopping, *tasks)


def run_until_stopped(stop: asyncio.Event, *tasks: Task) -> None:
    """A signal, or the end of any task, asks the rest to finish what they have in hand."""

    async def run_one(task: Task) -> None:
        try:
            await task(stop)
        finally:
            stop.set()

    async def run_all() -> None:
        for each in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(each, stop.set)
        for outcome in await asyncio.gather(*map(run_one, tasks), return_exceptions=True):
            if outcome is not None:
                raise outcome

    asyncio.run(run_all())
