"""The watcher: stands by until it holds the cluster's lease, then records every kind."""

import asyncio
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import structlog

from history.errors import HistoryError, UnavailableError
from history.kubernetes.kinds import Kind
from history.kubernetes.rules import Rules
from ingest.kubernetes.client import ApiServer, connect
from ingest.kubernetes.discovery import Discovery
from ingest.kubernetes.pace import Pace, wait_for
from ingest.kubernetes.stats import Stats
from ingest.watch.recording import record
from ingest.watch.source import KindSource
from ingest.watch.tasks import race
from ingest.watch.writer import Writer
from store.postgres.database import Database
from store.recording.leadership import DeposedError, Lease, Term, claim_name

T = TypeVar("T")

log = structlog.get_logger()

_LEASE_POLL_SECONDS = 0.5
# After an outage of Postgres the leader gets to renew first: it has the changes of that time in hand.
_LEADERS_START_SECONDS = 3


class Watcher:
    def __init__(
        self,
        database: Database,
        cluster: str,
        rules: Rules,
        kubeconfig: str | None,
        context: str | None,
        pace: Pace | None = None,
    ) -> None:
        self._database, self._cluster, self._rules = database, cluster, rules
        self._kubeconfig, self._context = kubeconfig, context
        self._pace = pace or Pace()
        self.stats = Stats()
        self._lease = Lease(database, cluster)
        # Its own thread, so that no query or batch can delay the lease.
        self._lease_thread = ThreadPoolExecutor(1, "lease")
        self._database_answers = False
        self._claimed_identity = ""
        self._discovery: Discovery | None = None
        self._writer: Writer | None = None

    @property
    def ready(self) -> bool:
        """Both servers answer. A standby is ready too."""
        api_answers = self._discovery is not None and self._discovery.reachable
        return api_answers and self._database_answers and (self._writer is None or self._writer.healthy)

    async def run(self, stop: asyncio.Event) -> None:
        """Returns once `stop` is set and what was in hand is committed."""
        api = await connect(self._kubeconfig, self._context)
        discovery = self._discovery = Discovery(api, self._rules.kinds, self._pace, self.stats)
        try:
            await race(discovery.run(), self._serve(api, discovery, stop))
        finally:
            self._discovery = None
            await api.close()
            await self._in_lease_thread(self._lease.release)
            self._lease_thread.shutdown()

    async def _serve(self, api: ApiServer, discovery: Discovery, stop: asyncio.Event) -> None:
        while term := await self._stand_by(discovery, stop):
            self.stats.leader = True
            try:
                await self._lead(api, discovery, term, stop)
            except (DeposedError, UnavailableError) as error:
                log.warning("no longer recording", cluster=self._cluster, reason=str(error))
            except HistoryError:
                raise
            except Exception as error:
                log.error("starting again from the stored cursors", error=_without_contents(error))
                await wait_for(stop, 1)
            finally:
                self.stats.leader, self._writer = False, None

    async def _stand_by(self, discovery: Discovery, stop: asyncio.Event) -> Term | None:
        announced, not_before = False, 0.0
        while not stop.is_set():
            if discovery.reachable and time.monotonic() >= not_before:
                try:
                    await self._claim_name(discovery)
                    term = await self._in_lease_thread(self._lease.acquire)
                except UnavailableError as error:
                    self._database_failed(error)
                    not_before = time.monotonic() + _LEADERS_START_SECONDS
                    continue
                self._database_answers = True
                if term:
                    return term
                if not announced:
                    log.info("standing by: another watcher records this cluster", cluster=self._cluster)
                announced = True
            await wait_for(stop, _LEASE_POLL_SECONDS if announced else 0.05)
        return None

    async def _lead(self, api: ApiServer, discovery: Discovery, term: Term, stop: asyncio.Event) -> None:
        writer = self._writer = Writer(self._database, term, self.stats)
        # An --owner-kind may repeat a kind that is recorded anyway.
        kinds: dict[tuple[str, str, bool], Kind] = {}
        for kind in self._rules.kinds:
            kinds.setdefault((kind.group, kind.name, kind.shape == "settings"), kind)
        shared = self._rules, api, discovery, self._database, self._cluster, writer, self._pace, self.stats
        sources = [KindSource(kind, *shared) for kind in kinds.values()]
        await race(
            self._hold(discovery, term), record(self._database, discovery, term, writer, sources, stop)
        )

    async def _hold(self, discovery: Discovery, term: Term) -> None:
        while True:
            try:
                await self._claim_name(discovery)
                # A leader that cannot reach the API server lets its lease lapse, for a standby that can.
                await self._in_lease_thread(lambda: self._lease.hold(term, renew=discovery.reachable))
                self._database_answers = True
            except UnavailableError as error:
                self._database_failed(error)
            await asyncio.sleep(_LEASE_POLL_SECONDS)

    async def _claim_name(self, discovery: Discovery) -> None:
        identity = discovery.identity
        if identity != self._claimed_identity:
            await self._in_lease_thread(lambda: claim_name(self._database, self._cluster, identity))
            self._claimed_identity = identity

    def _database_failed(self, error: UnavailableError) -> None:
        if self._database_answers or not self.stats.errors["", "database"]:
            log.warning("the database is unavailable; retrying", error=str(error))
        self._database_answers = False
        self.stats.errors["", "database"] += 1

    async def _in_lease_thread(self, call: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._lease_thread, call)


def _without_contents(error: BaseException) -> str:
    """Where it happened. An unforeseen error's text could quote an object."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    return " ".join([type(error).__name__, *(f"at {frame.filename}:{frame.lineno}" for frame in frames)])
