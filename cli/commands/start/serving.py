"""The commands that keep running: `run`, `watch` and `serve`."""

import asyncio
import socket
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property, partial
from pathlib import Path

import click
import structlog

from api import server
from api.app import create_app
from api.service import Service
from api.tls import Certificate
from cli import options
from cli.options import EXISTING_FILE, Decorator, gathered, inputs, option, together
from cli.options.ages import retention_option
from cli.options.rules import rules_options
from cli.wiring.chores import Chores
from cli.wiring.logs import Logs, log_options
from cli.wiring.running import Task, run_until_stopped
from cli.wiring.storage import Storage, storage_options
from history.addresses import is_loopback
from history.errors import UsageError
from history.kubernetes.rules import Rules
from store.postgres.database import Database

DEFAULT_ADDRESS = "127.0.0.1:8080"

_log = structlog.get_logger()


@dataclass(frozen=True)
class Watching:
    cluster: str = "default"
    kubeconfig: str | None = None
    context: str | None = None
    retention: timedelta | None = None
    feed: bool = False
    no_judge: bool = False


@dataclass(frozen=True)
class Listening:
    listen: str | None = DEFAULT_ADDRESS
    query_timeout: float = 30
    auth: str | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    rates: str | None = None
    objectives: str | None = None

    @cached_property
    def certificate(self) -> Certificate | None:
        if self.tls_cert and self.tls_key:
            return Certificate(self.tls_cert, self.tls_key)
        if self.tls_cert or self.tls_key:
            raise UsageError("--tls-cert and --tls-key go together: give both or neither")
        return None

    def bind(self) -> socket.socket:
        secure = self.certificate is not None
        listener = server.listen(self.listen or DEFAULT_ADDRESS, beyond_loopback=self.auth is not None)
        if self.auth == "kubernetes" and not secure and not is_loopback(listener.getsockname()[0]):
            _log.warning("tokens will arrive unencrypted: add --tls-cert and --tls-key, or end TLS in front")
        return listener

    def task(
        self, listener: socket.socket, service: Service, watching: Watching, *, answers: bool = True
    ) -> Task:
        """`watching` is the cluster whose tokens count."""
        service.time_limit, service.any_host = self.query_timeout, self.auth == "none"
        service.defaults = {"rates": self.rates, "objectives": self.objectives}
        server.use_own_threads()

        async def serve_until(stop: asyncio.Event) -> None:
            async with AsyncExitStack() as stack:
                if self.auth == "kubernetes":
                    from cli.wiring.reviews import reviewing

                    service.reviews = await stack.enter_async_context(
                        reviewing(service.database, watching.cluster, watching.kubeconfig, watching.context)
                    )
                app = create_app(service, answers=answers)
                url = server.url_of(listener, "https" if self.certificate else "http")
                _log.info("serving", url=url, auth=self.auth or "loopback only")
                await server.serve(app, listener, stop, self.certificate)

        return serve_until


def _listening_options(default: str | None, help_text: str, *further: Decorator) -> Decorator:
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
        option(
            "--auth",
            type=click.Choice(["none", "kubernetes"]),
            help="With kubernetes, callers need a token, and the cluster's RBAC says what they see. With "
            "none, everyone sees everything. By default there is none, and only loopback is served.",
        ),
        option("--tls-cert", type=EXISTING_FILE, help="Serve HTTPS with this PEM certificate chain."),
        option("--tls-key", type=EXISTING_FILE, help="The certificate's private key."),
        *further,
    )


_serving_options = _listening_options(DEFAULT_ADDRESS, "Where to serve.", inputs.rates, inputs.objectives)
_watching_options = together(
    gathered(
        "watching",
        Watching,
        options.cluster("The name to record this cluster under."),
        options.kubeconfig,
        retention_option,
        option("--feed", is_flag=True, help="Keep the feed up to date, for servers that can only read."),
        options.option("--no-judge", is_flag=True, help="Leave it to `judge` to store verdicts."),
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
    listener = listening.bind() if listening.listen else None
    with storage.open(create=True) as database:
        _watch(database, watching, rules, listening, listener, answers=False)


@click.command()
@_serving_options
@gathered(
    "watching",
    Watching,
    options.cluster("With --auth kubernetes, the recorded name of the cluster that checks the tokens."),
    options.kubeconfig,
)
@storage_options
@log_options
def serve(listening: Listening, watching: Watching, storage: Storage, logs: Logs) -> None:
    """Serve the API and the web pages. The database may be a replica."""
    logs.start()
    # A server may start before the watcher that shares its database. Someone made that database on purpose,
    # while a folder with no history is more likely a typo.
    with listening.bind() as listener, storage.open(create=bool(storage.database_url)) as database:
        service = Service(database)
        run_until_stopped(service.stopping, listening.task(listener, service, watching))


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
    chores = Chores(database, watching.cluster, lambda: watcher.stats.leader)
    tasks: list[Task] = [watcher.run, chores.seal]
    if watching.retention:
        tasks.append(partial(chores.prune, watching.retention))
    if watching.feed:
        tasks.append(chores.keep_feed)
    if not watching.no_judge:
        tasks.append(chores.judge)
    if listener:
        tasks.append(listening.task(listener, service, watching, answers=answers))
    run_until_stopped(service.stopping, *tasks)
