"""The watcher: stands by until it holds the cluster's lease, then records every kind."""

import asyncio
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from typing import TypeVar

import structlog

from history.errors import HistoryError, UnavailableError
from history.journal.epochs import restore_before
from history.journal.observations import Observation, Span, subject_of
from history.kubernetes.events import Event
from history.kubernetes.kinds import group_of
from history.kubernetes.rules import Rules
from history.kubernetes.trimming.settings import kubernetes_version
from history.times import NEVER, SECOND
from ingest.kubernetes.client import Cluster, connect
from ingest.kubernetes.discovery import Discovery
from ingest.kubernetes.pace import Pace, cancel, first_of, wait_for
from ingest.kubernetes.stats import Stats
from ingest.watch.follower import Follower, dismiss
from ingest.watch.intake import Identity
from ingest.watch.source import Source
from ingest.watch.writer import Rejection, Writer
from store.postgres.database import Database
from store.recording.leadership import DeposedError, Lease, Term, claim_name
from store.recording.recorded import recorded_kubernetes_version, recorded_restores
from store.recording.streams import Position

T = TypeVar("T")

log = structlog.get_logger()

_LEASE_POLL_SECONDS = 0.5
# After an outage of Postgres the leader gets to renew first: it has the changes of that time in hand.
_LEADERS_START_SECONDS = 3
_LAST_COMMIT_SECONDS = 10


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
        tasks = [asyncio.create_task(discovery.run()), asyncio.create_task(self._serve(api, discovery, stop))]
        try:
            await first_of(*tasks)
        finally:
            await cancel(*tasks)
            self._discovery = None
            await api.close()
            await self._in_lease_thread(self._lease.release)
            self._lease_thread.shutdown()

    async def _serve(self, api: Cluster, discovery: Discovery, stop: asyncio.Event) -> None:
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

    async def _lead(self, api: Cluster, discovery: Discovery, term: Term, stop: asyncio.Event) -> None:
        writer = self._writer = Writer(self._database, term, self.stats)
        tasks = [
            asyncio.create_task(self._hold(discovery, term)),
            asyncio.create_task(self._record(api, discovery, term, writer, stop)),
        ]
        try:
            await first_of(*tasks)
        finally:
            await cancel(*tasks)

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

    async def _record(
        self, api: Cluster, discovery: Discovery, term: Term, writer: Writer, stop: asyncio.Event
    ) -> None:
        database, cluster, rules = self._database, self._cluster, self._rules
        stored = await asyncio.to_thread(term.positions, database)
        version = await asyncio.to_thread(recorded_kubernetes_version, database, cluster)
        kinds = {(kind.group, kind.name, kind.shape == "settings"): kind for kind in reversed(rules.kinds)}
        sources = [
            Source(kind, rules, api, discovery, database, cluster, writer, self._pace, self.stats)
            for kind in reversed(kinds.values())
        ]
        followers = [Follower(source, stored) for source in sources]
        wanted = {source.name for source in sources}
        dismissed = [dismiss(each, writer.add) for each in stored if each.kind not in wanted]
        # An import may have found a restore while no watcher ran, and a kind may be new.
        restores = await asyncio.to_thread(recorded_restores, database, cluster)
        for follower in followers:
            if restore := restore_before(restores, follower.source.recorded_as, NEVER):
                follower.pass_restore(restore)
        log.info("recording", cluster=cluster, resumed=any(each.cursors for each in stored))

        def positions() -> list[Position]:
            nonlocal version
            if discovery.kubernetes_version not in ("", version):
                version, now = discovery.kubernetes_version, datetime.now(UTC)
                writer.add(Observation("list", now, kubernetes_version(version, now), "ADDED"))
            return [*dismissed, *(position for follower in followers for position in follower.positions())]

        writing = asyncio.create_task(writer.run(positions, lambda rejection: _reject(followers, rejection)))
        following = asyncio.create_task(_follow(followers, writer))
        stopping = asyncio.create_task(_until(stop))
        try:
            await first_of(writing, stopping, following)
            await cancel(following)
            streams = [stream for follower in followers for stream in follower.streams]
            requests_end = datetime.now(UTC) + SECOND
            await asyncio.gather(*(stream.last_request() for stream in streams))
            for stream in streams:
                stream.close(min(requests_end, datetime.now(UTC)))
            writer.finish()
            await asyncio.wait_for(writing, _LAST_COMMIT_SECONDS)
            log.info("stopped", cluster=cluster, changes=self.stats.changes_recorded)
        except TimeoutError:
            log.warning("stopped with changes uncommitted; the next watcher will ask for them again")
        finally:
            await cancel(writing, stopping, following)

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


async def _follow(followers: list[Follower], writer: Writer) -> None:
    """When one stream finds that etcd was restored, all begin again in a new epoch."""
    while True:
        tasks = [asyncio.create_task(follower.run()) for follower in followers]
        try:
            restore = await first_of(*tasks)
        finally:
            await cancel(*tasks)
        restore.epoch = max(restore.epoch, *(follower.epoch + 1 for follower in followers))
        log.warning("etcd was restored from a backup; listing everything again", epoch=restore.epoch)
        writer.add(restore.observation("list"))
        for follower in followers:
            follower.pass_restore(restore)


def _reject(followers: list[Follower], rejection: Rejection) -> None:
    observation = rejection.observation
    about = subject_of(observation)
    kind = (
        ("Event", "") if isinstance(observation.object, Event) else (about.kind, group_of(about.api_version))
    )
    # An Event about something that is in no namespace could have come from any.
    for stream in (stream for follower in followers for stream in follower.streams):
        source = stream.source
        is_elsewhere = source.namespace and about.namespace not in ("", source.namespace)
        if kind == (source.recorded_as, source.kind.group) and not is_elsewhere:
            which = Identity(about.uid, about.namespace, about.name)
            stream.intake.skip(which, f"it cannot be stored: {rejection.reason}", observation.observed_at)
    if isinstance(observation.object, Span):
        log.error("a span of coverage cannot be stored, which leaves a gap", error=rejection.reason)


async def _until(event: asyncio.Event) -> None:
    await event.wait()


def _without_contents(error: BaseException) -> str:
    """Where it happened. An unforeseen error's text could quote an object."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    return " ".join([type(error).__name__, *(f"at {frame.filename}:{frame.lineno}" for frame in frames)])
