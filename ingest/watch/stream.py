"""Follows one kind, in the whole cluster or in one namespace, through every failure."""

import asyncio
import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import structlog

from history.errors import UnavailableError
from history.journal.epochs import Restore, restore_between
from history.kubernetes.trimming.trimmer import Trimmer
from ingest.kubernetes.client import ApiError, ListPage
from ingest.kubernetes.discovery import Resource
from ingest.kubernetes.pace import Backoff
from ingest.watch.intake import Intake
from ingest.watch.listing import Listing
from ingest.watch.progress import Progress
from ingest.watch.request import WatchRequest
from ingest.watch.source import KindSource
from ingest.watch.tasks import cancel
from ingest.watch.witnesses import was_restored
from store.recording.streams import Position

log = structlog.get_logger()

_LAST_REQUEST_SECONDS = 3
# A watch also ends on time and empty if etcd stalled, so one does not prove that nothing happened.
_QUIET_WATCHES = 3


class Stream:
    def __init__(self, source: KindSource, stored: Position | None) -> None:
        self.source = source
        self._log = log.bind(
            kind=source.name, **({"namespace": source.namespace} if source.namespace else {})
        )
        stored = stored or Position(source.name, scope=source.scope, namespace=source.namespace)
        self.progress = Progress(stored, source.scope, source.writer.add, source.watched_namespace)
        self.intake = Intake(source.kind, Trimmer(source.rules), self.progress, source.stats)
        self._request: WatchRequest | None = None
        self._listing: asyncio.Task[None] | None = None
        self._backoff = Backoff()
        # Whether the server itself has just brought the cursor up to date.
        self._fresh = False
        # The cluster's newest version before each of the last watches, which all brought nothing.
        self._quiet_since: list[str] = []
        self._absent_since: datetime | None = None
        self._is_namespaced = False
        # Whether the cluster was out of sight for long enough to have been restored.
        self._interrupted = True

    @property
    def is_current(self) -> bool:
        """Whether it is watching, if only beside a list, or else knows that there is nothing to watch."""
        return self.progress.state in ("watching", "absent") or bool(
            self._request and self._request.looks_current
        )

    def position(self) -> Position:
        progress, now = self.progress, datetime.now(UTC)
        if self._request:
            progress.confirm(self._request.confirmed)
            if self._request.looks_current:
                progress.reach(now)
        elif progress.vacant and progress.state == "absent" and self.source.discovery.reachable:
            progress.reach(now)
        progress.journal_span(longer_than=self.source.pace.span)
        return progress.position()

    async def run(self) -> Restore | None:
        """Returns once it has found that etcd was restored, or with None if namespaces must take over."""
        restore = None
        async with asyncio.TaskGroup() as tasks:
            while True:
                try:
                    if self._interrupted and await self._was_restored():
                        restore = restore_between(
                            self.progress.confirmed, datetime.now(UTC), self.progress.epoch
                        )
                        break
                    await self._step(tasks)
                except UnavailableError as error:
                    self._interrupted = True
                    if self._must_split(error):
                        break
                    await self._recover(error)
            if self._listing:
                await cancel(self._listing)
        return restore

    def _must_split(self, error: UnavailableError) -> bool:
        source = self.source
        is_forbidden = isinstance(error, ApiError) and error.code == 403
        return is_forbidden and self._is_namespaced and not source.namespace and bool(source.named_namespaces)

    async def _was_restored(self) -> bool:
        """A watch alone cannot tell: it resumes from any revision that the restored etcd has reached."""
        resource = self.source.discovery.resource(self.source.kind)
        if resource is None:
            return False
        restored = await was_restored(self.source, resource, self.progress.witnesses)
        self._interrupted = False
        return restored

    async def last_request(self) -> None:
        """After `run` is cancelled: collects what is under way, so that the span can end now."""
        if self.progress.state == "watching":
            with suppress(UnavailableError, TimeoutError):
                async with asyncio.timeout(_LAST_REQUEST_SECONDS):
                    if resource := self.source.discovery.resource(self.source.kind):
                        await self._watch(resource, 1)

    def close(self, at: datetime) -> None:
        progress = self.progress
        if progress.state == "absent":
            if progress.vacant and self.source.discovery.reachable:
                progress.confirm(at)
            progress.doubt("absent", progress.detail)
        else:
            progress.doubt("stopped", progress.detail)
        progress.journal_span()

    async def _step(self, tasks: asyncio.TaskGroup) -> None:
        source, progress = self.source, self.progress
        resource = source.discovery.resource(source.kind)
        if resource is None:
            await self._be_absent()
            return
        self._absent_since, self._is_namespaced = None, resource.namespaced
        if resource.api_version != progress.api_version:
            if progress.api_version:
                self._log.info("the served version changed", version=resource.api_version)
            progress.api_version = resource.api_version
        if not progress.cursor:
            await self._list(resource, tasks)
        newest = "" if self._fresh else await self._newest_version(resource)
        self._fresh = False
        request = await self._watch(
            resource, random.randint((source.pace.request_seconds * 2 + 2) // 3, source.pace.request_seconds)
        )
        if not request.ran_its_time:
            self._quiet_since.clear()
            self._interrupted = True
            await self._backoff.wait(longest=1)
            return
        self._backoff = Backoff()
        self._fresh = request.moved
        # Events get no bookmarks, so where it is quiet their cursor would grow too old to use.
        if request.moved:
            self._quiet_since.clear()
        elif newest:
            self._quiet_since.append(newest)
            if len(self._quiet_since) == _QUIET_WATCHES:
                progress.cursor = self._quiet_since.pop(0)

    async def _list(self, resource: Resource, tasks: asyncio.TaskGroup) -> None:
        progress = self.progress
        progress.break_off()
        if progress.state != "forbidden":
            progress.doubt("listing", "")
        self.intake.start_over()
        self._quiet_since.clear()
        listing = Listing(self.source, self.intake, progress.complete_at)
        await listing.prepare()
        cursor = await listing.begin(resource)
        progress.begin(listing.at, cursor)
        self._fresh = True

        async def finish() -> None:
            await listing.finish(resource)
            progress.listed = True
            if progress.state == "listing":
                progress.state = "watching"

        self._listing = tasks.create_task(finish())

    async def _newest_version(self, resource: Resource) -> str:
        """Raises if the cluster is behind the cursor, as after a restore. A watch would only wait."""
        source, cursor = self.source, self.progress.cursor
        path, query = resource.path(source.watched_namespace), {**source.selector, "limit": 1}
        version = (
            await source.api.get(path, ListPage, query, source.pace.request_seconds)
        ).metadata.resource_version
        if version.isdecimal() and cursor.isdecimal() and int(version) < int(cursor):
            raise ApiError("the cluster's storage has gone back to before the cursor", 410)
        return version

    async def _watch(self, resource: Resource, seconds: int) -> WatchRequest:
        request = self._request = WatchRequest(self.source, self.intake, resource, self.progress)
        try:
            await request.run(seconds, self._opened)
        finally:
            self._request = None
            self.progress.confirm(request.confirmed)
        return request

    def _opened(self) -> None:
        progress = self.progress
        if progress.state == "forbidden":
            self._log.info("no longer forbidden")
        progress.state, progress.detail = "watching" if progress.listed else "listing", ""

    async def _be_absent(self) -> None:
        source, progress = self.source, self.progress
        checked_at = source.discovery.checked_at
        self._absent_since = self._absent_since or checked_at
        if progress.state != "absent":
            progress.doubt("absent", f"the cluster does not serve {source.kind.name}.{source.kind.group}")
            if source.kind.name == "Workload":
                self._log.warning("Kueue is not installed; its kinds will be recorded once it is")
        settled = checked_at - self._absent_since >= timedelta(seconds=source.pace.absence)
        if progress.vacant:
            progress.confirm(checked_at)
        elif settled or not progress.api_version:
            await self._break_off()
            if settled:
                listing = Listing(source, self.intake, progress.complete_at)
                await listing.prepare()
                await listing.record_absences()
            progress.begin(checked_at, "")
            progress.vacant, progress.api_version = True, ""
        await source.discovery.checked_after(checked_at)

    async def _break_off(self) -> None:
        if self._listing:
            await cancel(self._listing)
        self.progress.break_off()

    async def _recover(self, error: UnavailableError) -> None:
        source, progress = self.source, self.progress
        failure = error if isinstance(error, ApiError) else None
        code = failure.code if failure else 0
        source.stats.errors[source.name, failure.reason if failure else "database"] += 1
        self._fresh = False
        self._quiet_since.clear()
        if code == 410:
            self._log.info("the cursor has expired; listing again", error=str(error))
            source.stats.relists += 1
            await self._break_off()
            progress.doubt("listing", "")
        elif code == 403:
            if progress.state != "forbidden":
                self._log.warning("forbidden: allow list and watch", error=str(error))
            progress.doubt("forbidden", str(error))
            if source.namespace:
                progress.journal_lapse(longer_than=source.pace.span)
            await self._backoff.wait(at_least=source.pace.forbidden / 10, longest=source.pace.forbidden)
            return
        else:
            # One failure is routine, and discovery reports an API server that is down for everyone.
            if self._backoff.failures == 3 and source.discovery.reachable:
                self._log.warning("a watch keeps failing; retrying", error=str(error))
            progress.doubt("failing", str(error))
        # The kind may have moved to another version, or the address to another cluster.
        failed_at = datetime.now(UTC)
        source.discovery.hurry()
        await self._backoff.wait(failure.retry_after if failure else 0)
        await source.discovery.checked_after(failed_at)
