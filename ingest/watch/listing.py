"""Lists one kind page by page, and infers the deletion of what the list lacks."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime

import structlog

from history.errors import UnavailableError
from history.journal.observations import Absence, Observation
from ingest.kubernetes.client import ApiError, ListMetadata, ListPage
from ingest.kubernetes.discovery import Resource
from ingest.kubernetes.pace import Backoff
from ingest.watch.intake import Intake
from ingest.watch.source import KindSource
from store.recording.recorded import live_uids, refs_of

log = structlog.get_logger()

_PAGE = 500
# The API server's own limit is a minute.
_PAGE_SECONDS = 70


class Listing:
    """The watch starts after the first page. A long list then delays no change, and cannot outlast the
    server's memory of them."""

    def __init__(self, source: KindSource, intake: Intake, complete_at: datetime | None) -> None:
        self._source, self._intake, self._complete_at = source, intake, complete_at
        # When the snapshot was taken.
        self.at = datetime.now(UTC)
        self._unseen: set[str] = set()
        self._next_page = ""
        self._uncommitted: list[asyncio.Event] = []

    async def prepare(self) -> None:
        """Notes which objects the journal holds as live."""
        source = self._source
        if source.kind.shape != "event":
            await source.writer.add_page([]).wait()
            wanted = source.cluster, source.recorded_as, source.kind.group, source.namespace
            self._unseen = await asyncio.to_thread(live_uids, source.database, *wanted)
        self.at = datetime.now(UTC)

    async def begin(self, resource: Resource) -> str:
        """Returns the cursor to watch from."""
        metadata = await self._page(resource, "", None)
        self._next_page = metadata.next_page
        return metadata.resource_version

    async def finish(self, resource: Resource) -> None:
        """Returns once the whole list is committed. It outlasts every failure of the API server."""
        if self._next_page:
            await self._later_pages(resource, self._next_page)
        await self.record_absences()

    async def record_absences(self) -> None:
        source, backoff = self._source, Backoff()
        missing, self._unseen = list(self._unseen), set()
        while missing:
            try:
                refs = await asyncio.to_thread(refs_of, source.database, source.cluster, missing[-_PAGE:])
            except UnavailableError:
                await backoff.wait()
                continue
            del missing[-_PAGE:]
            gone = [ref for ref in refs if source.answers_for(ref.namespace, ref.name)]
            await self._hand_in(
                [Observation("list", self.at, Absence(ref, self._complete_at)) for ref in gone]
            )
        await source.writer.add_page([]).wait()

    async def _later_pages(self, resource: Resource, token: str) -> None:
        backoff = Backoff()
        taken_at: datetime | None = self.at
        while True:
            try:
                resource = self._source.discovery.resource(self._source.kind) or resource
                token = (await self._page(resource, token, taken_at)).next_page
            except ApiError as error:
                self._source.stats.errors[self._source.name, error.reason] += 1
                log.info("a page of a list failed; retrying", kind=self._source.name, error=str(error))
                if error.code == 410:
                    # The rest comes from a newer snapshot. The watch has every change between the two.
                    token, taken_at = error.next_page, None
                await backoff.wait(error.retry_after)
                continue
            if not token:
                return
            backoff = Backoff()

    async def _page(self, resource: Resource, token: str, taken_at: datetime | None) -> ListMetadata:
        query = {**self._source.selector, "limit": _PAGE, **({"continue": token} if token else {})}
        path = resource.path(self._source.watched_namespace)
        page = await self._source.api.get(path, ListPage, query, _PAGE_SECONDS)
        if taken_at is None:
            self.at = taken_at = datetime.now(UTC)
        items = page.items or []
        # Some servers ignore the limit.
        for first in range(0, len(items), _PAGE):
            part = items[first : first + _PAGE]
            await self._hand_in(self._intake.listed(resource.api_version, part, taken_at, self._unseen))
        return page.metadata

    async def _hand_in(self, observations: Sequence[Observation]) -> None:
        self._uncommitted.append(self._source.writer.add_page(observations))
        if len(self._uncommitted) > 2:
            await self._uncommitted.pop(0).wait()
