"""Follows one kind for as long as the watcher leads, through every failure."""

import asyncio
import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import structlog

from history.errors import UnavailableError
from history.journal.epochs import Restore, restore_between
from history.kubernetes.trimming import Trimmer
from ingest.kubernetes.client import ApiError
from ingest.kubernetes.discovery import Resource
from ingest.kubernetes.pace import Backoff, cancel
from ingest.watch.intake import Intake
from ingest.watch.listing import Listing, Page
from ingest.watch.progress import Progress
from ingest.watch.request import WatchRequest
from ingest.watch.source import Source
from ingest.watch.witnesses import question
from store.recording.streams import Position

log = structlog.get_logger()

_LAST_LAP_SECONDS = 3


class Stream:
    def __init__(self, source: Source, stored: Position | None) -> None:
        self.source = source
        stored = stored or Position(source.name, scope=source.scope)
        self._progress = Progress(stored, source.scope, source.writer.add)
        self.intake = Intake(source.kind, Trimmer(source.rules), self._progress, source.stats)
        self._requests: list[WatchRequest] = []
        self._listing: asyncio.Task[None] | None = None
        self._backoff = Backoff()
        # Whether the server itself has just brought the cursors up to date.
        self._fresh = False
        self._absent_since: datetime | None = None
        # Whether the cluster was out of sight for long enough to have been restored.
        self._interrupted = True

    @property
    def epoch(self) -> int:
        return self._progress.epoch

    def pass_restore(self, restore: Restore) -> None:
        """Call it only while `run` is not running."""
        self._progress.pass_restore(restore)

    def position(self) -> Position:
        progress, now = self._progress, datetime.now(UTC)
        if self._requests:
            progress.confirm(min(request.confirmed for request in self._requests))
            if all(request.looks_current for request in self._requests):
                progress.reach(now)
        elif progress.vacant and progress.state == "absent" and self.source.discovery.reachable:
            progress.reach(now)
        progress.journal_span(longer_than=self.source.pace.span)
        return progress.position()

    async def run(self) -> Restore:
        """Returns only once it has found that etcd was restored."""
        async with asyncio.TaskGroup() as tasks:
            while True:
                try:
                    if self._interrupted and await self._was_restored():
                        break
                    await self._step(tasks)
                except UnavailableError as error:
                    self._interrupted = True
                    await self._recover(error)
            if self._listing:
                await cancel(self._listing)
        return restore_between(self._progress.confirmed, datetime.now(UTC), self.epoch)

    async def _was_restored(self) -> bool:
        """A watch alone cannot tell: it resumes from any revision that the restored etcd has reached."""
        resource = self.source.discovery.resource(self.source.kind)
        if resource is None:
            return False
        restored = await question(self.source, resource, self._progress.witnesses)
        self._interrupted = False
        return restored

    async def last_request(self) -> None:
        """After `run` is cancelled: collects what is under way, so that the span can end now."""
        if self._progress.state == "watching":
            with suppress(UnavailableError, TimeoutError):
                async with asyncio.timeout(_LAST_LAP_SECONDS):
                    if resource := self.source.discovery.resource(self.source.kind):
                        await self._watch(resource, 1)

    def close(self, at: datetime) -> None:
        progress = self._progress
        if progress.state == "absent":
            if progress.vacant and self.source.discovery.reachable:
                progress.confirm(at)
            progress.doubt("absent", progress.detail)
        else:
            progress.doubt("stopped", progress.detail)
        progress.journal_span()

    async def _step(self, tasks: asyncio.TaskGroup) -> None:
        source, progress = self.source, self._progress
        resource = source.discovery.resource(source.kind)
        if resource is None:
            await self._be_absent()
            return
        self._absent_since = None
        if resource.api_version != progress.api_version:
            if progress.api_version:
                log.info("the served version changed", kind=source.name, version=resource.api_version)
            progress.api_version = resource.api_version
        if not progress.cursors:
            await self._list(resource, tasks)
        newest = {} if self._fresh else await self._newest_versions(resource)
        self._fresh = False
        requests = await self._watch(
            resource, random.randint((source.pace.request_seconds * 2 + 2) // 3, source.pace.request_seconds)
        )
        if not all(request.ran_its_time for request in requests):
            self._interrupted = True
            await self._backoff.wait(longest=1)
            return
        self._backoff = Backoff()
        self._fresh = all(request.moved for request in requests)
        # Events get no bookmarks, so on a quiet cluster their cursor would grow too old to use.
        if not any(request.moved for request in requests):
            progress.cursors.update(newest)

    async def _list(self, resource: Resource, tasks: asyncio.TaskGroup) -> None:
        progress = self._progress
        progress.break_off()
        if progress.state != "forbidden":
            progress.doubt("listing", "")
        self.intake.start_over()
        listing = Listing(self.source, self.intake, progress.complete_at)
        await listing.prepare()
        cursors = await listing.begin(resource)
        progress.begin(listing.at, cursors)
        self._fresh = True

        async def finish() -> None:
            await listing.finish(resource)
            progress.listed = True
            if progress.state == "listing":
                progress.state = "watching"

        self._listing = tasks.create_task(finish())

    async def _newest_versions(self, resource: Resource) -> dict[str, str]:
        """Raises if the cluster is behind a cursor, as after a restore. A watch would only wait."""
        newest = {}
        for namespace, cursor in self._progress.cursors.items():
            query = {**self.source.selector, "limit": 1}
            page = await self.source.api.get(
                resource.path(namespace), Page, query, self.source.pace.request_seconds
            )
            version = newest[namespace] = page.metadata.resource_version
            if version.isdecimal() and cursor.isdecimal() and int(version) < int(cursor):
                raise ApiError("the cluster's storage has gone back to before the cursor", 410)
        return newest

    async def _watch(self, resource: Resource, seconds: int) -> list[WatchRequest]:
        progress = self._progress
        cursors = progress.cursors
        requests = self._requests = [
            WatchRequest(self.source, self.intake, resource, each, cursors) for each in cursors
        ]
        running = [asyncio.create_task(request.run(seconds, self._opened)) for request in requests]
        try:
            await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            finished, _ = await asyncio.wait(running, timeout=1)
            for task in finished:
                task.result()
        finally:
            await cancel(*running)
            self._requests = []
            progress.confirm(min(request.confirmed for request in requests))
        return requests

    def _opened(self) -> None:
        progress = self._progress
        if progress.state == "forbidden":
            log.info("no longer forbidden", kind=self.source.name)
        progress.state, progress.detail = "watching" if progress.listed else "listing", ""

    async def _be_absent(self) -> None:
        source, progress = self.source, self._progress
        checked_at = source.discovery.checked_at
        self._absent_since = self._absent_since or checked_at
        if progress.state != "absent":
            progress.doubt("absent", f"the cluster does not serve {source.kind.name}.{source.kind.group}")
            if source.kind.name == "Workload":
                log.warning("Kueue is not installed; its kinds will be recorded once it is")
        settled = checked_at - self._absent_since >= timedelta(seconds=source.pace.absence)
        if progress.vacant:
            progress.confirm(checked_at)
        elif settled or not progress.api_version:
            await self._break_off()
            if settled:
                listing = Listing(source, self.intake, progress.complete_at)
                await listing.prepare()
                await listing.record_absences()
            progress.begin(checked_at, {})
            progress.vacant, progress.api_version = True, ""
        await source.discovery.checked_after(checked_at)

    async def _break_off(self) -> None:
        if self._listing:
            await cancel(self._listing)
        self._progress.break_off()

    async def _recover(self, error: UnavailableError) -> None:
        source, progress = self.source, self._progress
        failure = error if isinstance(error, ApiError) else None
        code = failure.code if failure else 0
        source.stats.errors[source.name, failure.reason if failure else "database"] += 1
        self._fresh = False
        if code == 410:
            log.info("the cursor has expired; listing again", kind=source.name, error=str(error))
            source.stats.relists += 1
            await self._break_off()
            progress.doubt("listing", "")
        elif code == 403:
            if progress.state != "forbidden":
                log.warning("forbidden: allow list and watch", kind=source.name, error=str(error))
            if "" in progress.cursors and source.named_namespaces:
                await self._break_off()
            progress.doubt("forbidden", str(error))
            await self._backoff.wait(at_least=source.pace.forbidden / 10, longest=source.pace.forbidden)
            return
        else:
            # One failure is routine, and discovery reports an API server that is down for everyone.
            if self._backoff.failures == 3 and source.discovery.reachable:
                log.warning("a watch keeps failing; retrying", kind=source.name, error=str(error))
            progress.doubt("failing", str(error))
        # The kind may have moved to another version, or the address to another cluster.
        failed_at = datetime.now(UTC)
        source.discovery.hurry()
        await self._backoff.wait(failure.retry_after if failure else 0)
        await source.discovery.checked_after(failed_at)
