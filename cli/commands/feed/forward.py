"""`forward`: delivers the feed to a webhook, to Slack or as traces."""

import asyncio
import os
import re
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import click
from yarl import URL

from cli import options
from cli.commands.feed.feed import feed_filters
from cli.forwarding.forwarder import Forwarder, Receiver
from cli.forwarding.sending import receiver_url
from cli.forwarding.webhook import Webhook, signing_keys
from cli.options import gathered, giving_way_to, option, time_zone
from cli.output.terminal import say
from cli.wiring.extras import extra
from cli.wiring.logs import Logs, log_options
from cli.wiring.running import run_until_stopped
from cli.wiring.session import Session
from cli.wiring.storage import Storage, storage_options
from history.contract.record.feed import FEED, FeedQuery
from history.errors import HistoryError, NotFoundError, UsageError
from history.feed.filters import Filter
from store.postgres.database import Database
from store.queries.catalog import History
from store.queries.feed.forwarders import turn_of

_NICENESS = 15
_HEADER = re.compile(r"\s*([\w-]+)\s*[:=]\s*([ -~]*?)\s*", re.ASCII)


@dataclass(frozen=True)
class Destination:
    webhook: str | None
    otlp: str | None
    format: str
    webhook_secret: str | None
    header: tuple[str, ...]
    base_url: str | None

    @property
    def url(self) -> URL:
        if (self.webhook is None) == (self.otlp is None):
            raise UsageError("give either --webhook URL or --otlp URL")
        return receiver_url("--otlp" if self.otlp else "--webhook", self.otlp or self.webhook or "")

    @property
    def name(self) -> str:
        return f"{'otlp' if self.otlp else 'webhook'}-{sha256(str(self.url).encode()).hexdigest()[:8]}"

    def receiver(self, database: Database, query: FeedQuery) -> Receiver:
        lines = [
            _HEADER.fullmatch(line) for each in self.header for line in each.splitlines() if line.strip()
        ]
        if not all(lines):
            raise UsageError("--header: write it as 'Name: value'")
        headers = {each[1]: each[2] for each in lines if each}
        if self.url.user and "authorization" in map(str.lower, headers):
            raise UsageError("--header: the URL has credentials already")
        base_url = self.base_url and str(receiver_url("--base-url", self.base_url)).rstrip("/")
        if self.webhook:
            keys = [] if self.webhook_secret is None else signing_keys(self.webhook_secret)
            return Webhook(self.url, headers, base_url, keys, self.format == "slack", query)
        if self.format == "slack" or query.type:
            raise UsageError("--format and --type are for --webhook. A trace has a Workload's whole life")
        with extra("otlp"):
            from cli.forwarding.otlp import Otlp
        return Otlp(self.url, headers, base_url, database)


class _Lines(click.types.StringParamType):
    envvar_list_splitter = "\n"


@click.command()
@gathered(
    "destination",
    Destination,
    option("--webhook", metavar="URL", callback=giving_way_to("otlp"), help="POST each event here."),
    option(
        "--otlp",
        metavar="URL",
        callback=giving_way_to("webhook"),
        help="Send each Workload that ends as a trace, to this OTLP/HTTP receiver.",
    ),
    option(
        "--format",
        type=click.Choice(["cloudevents", "slack"], case_sensitive=False),
        default="cloudevents",
        show_default=True,
    ),
    option(
        "--webhook-secret",
        metavar="whsec_...",
        callback=giving_way_to(),
        help="Sign with this, as Standard Webhooks does.",
    ),
    option("--header", type=_Lines(), multiple=True, metavar="'NAME: VALUE'", help="Add it to each request."),
    option("--base-url", metavar="URL", help="Where people reach the web pages, for links."),
)
@option("--name", help="Of its cursor. By default one that is derived from the URL.")
@option("--since", metavar="TIME", help="Where a new cursor starts, such as 7d or a date. By default now.")
@feed_filters
@option("--once", is_flag=True, help="End when everything has been delivered.")
@option(
    "--timeout",
    type=click.FloatRange(0.001, 3600),
    metavar="SECONDS",
    default=15,
    show_default=True,
    help="How long to wait for the receiver before trying again.",
)
@option("--skip", multiple=True, metavar="ID", help="Pass over an event that the receiver refuses.")
@option("--forget", is_flag=True, help="Delete the cursor and its metric, and send nothing.")
@options.timezone
@options.cluster("Only this cluster. By default all.", None)
@storage_options
@log_options
def forward(
    destination: Destination,
    name: str | None,
    once: bool,
    timeout: float,
    skip: tuple[str, ...],
    forget: bool,
    timezone: str | None,
    cluster: str | None,
    storage: Storage,
    logs: Logs,
    **filters: Any,
) -> None:
    """Deliver the feed at least once and in order, from a cursor that is kept in Postgres.

    Give the URL and the secret as KUEUE_HISTORY_WEBHOOK (or _OTLP) and KUEUE_HISTORY_WEBHOOK_SECRET, to keep
    them out of the process list.
    """
    if name is not None and not (0 < len(name) <= 300 and name.isprintable()):
        raise UsageError("--name: give 1 to 300 printable characters")
    name = name or destination.name
    logs.start()
    with storage.open(create=bool(storage.database_url) and not (once or forget)) as database:
        if forget:
            _forget(database, name)
            return
        history = History(database)
        with options.naming_options():
            query = Session(history, cluster, time_zone(timezone), "json").query(FEED, limit=500, **filters)
            # A typo must be refused before a cursor is kept, whose lag would raise an alert.
            Filter(query)
        forwarder = Forwarder(
            history, name, query, destination.receiver(database, query), timeout, once, skip
        )
        if not once:
            # On a machine that it shares with the watcher, recording comes first.
            os.nice(_NICENESS)
        run_until_stopped(asyncio.Event(), forwarder.run)


def _forget(database: Database, name: str) -> None:
    with turn_of(database, name) as turn:
        if not turn.take():
            raise HistoryError(f"forwarder {name} is running; stop it first")
        if not turn.forget():
            raise NotFoundError(f"no forwarder is named {name}")
    say(f"Forgot forwarder {name}.")
