"""Commits what the streams hand in, in batches, together with their cursors."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import structlog

from history.errors import HistoryError
from history.journal.observations import Observation
from ingest.kubernetes.pace import Backoff, wait_for
from ingest.kubernetes.stats import Stats
from ingest.rejections import commit_around_rejections, may_be_of_content
from store.postgres.database import Database, SchemaError
from store.recording.committer import Committer
from store.recording.leadership import Term
from store.recording.offers import Offer, offer_of
from store.recording.streams import Position

log = structlog.get_logger()

# With this much in hand besides the batch being written, the streams stop reading. Larger batches cost
# less for each change, but a thousand more take about 13 MiB.
_BATCH_CHANGES = 6000
_BATCH_BYTES = 48 * 2**20
# Lists fill a batch only up to about this much work, so that no watched change waits long behind them.
_FILLED_BATCH_SECONDS = 0.2
# A batch of so many shows a cluster that is worth a second process.
_BUSY_CHANGES = 200
_HEARTBEAT_SECONDS = 1
_BEHIND_SECONDS = 2
_SHORTEST_TURN_SECONDS = 0.05


class Rejection(NamedTuple):
    observation: Observation
    reason: str


class _Page(NamedTuple):
    offers: Sequence[Offer]
    committed: asyncio.Event


class Writer:
    """A stream moves its cursor and hands in the changes up to it in one step, and a batch takes all
    that was handed in. So the positions at that moment are the ones to commit with it."""

    def __init__(self, database: Database, term: Term, stats: Stats) -> None:
        self._committer, self._term, self.stats = Committer(database), term, stats
        self.healthy = True
        self._changes: list[Offer] = []
        self._bytes = 0
        self._pages: deque[_Page] = deque()
        self._work, self._room = asyncio.Event(), asyncio.Event()
        self._room.set()
        self._fill = 0.0
        self._finishing = False
        self._saved: dict[tuple[str, str], Position] = {}
        self._heartbeat_at = self._behind_until = 0.0
        self._thread = ThreadPoolExecutor(1, "writer")

    @property
    def keeps_up(self) -> bool:
        """No stream has had to wait of late, so none has a backlog for that reason."""
        return self._room.is_set() and time.monotonic() >= self._behind_until

    async def room(self) -> None:
        while not self._room.is_set():
            await self._room.wait()

    def add(self, *observations: Observation, size: int = 0) -> None:
        if not observations:
            return
        self._changes += self._offers(observations)
        self._bytes += size
        self.stats.buffered += len(observations)
        self._work.set()
        if len(self._changes) >= _BATCH_CHANGES or self._bytes >= _BATCH_BYTES:
            self._room.clear()

    def add_page(self, observations: Sequence[Observation]) -> asyncio.Event:
        """The event is set once these are committed, with all that was handed in before."""
        self._pages.append(_Page(self._offers(observations), asyncio.Event()))
        self.stats.buffered += len(observations)
        self._work.set()
        return self._pages[-1].committed

    def finish(self) -> None:
        """Makes `run` return once all is committed."""
        self._finishing = True
        self._work.set()

    async def run(self, positions: Callable[[], list[Position]], reject: Callable[[Rejection], None]) -> None:
        try:
            while True:
                await wait_for(self._work, self._heartbeat_at - time.monotonic())
                began, last = time.monotonic(), self._finishing
                current = positions()
                batch, pages = self._take()
                if len(batch) >= _BUSY_CHANGES:
                    self._committer.start()
                rejections = await self._commit(batch, self._due(current))
                self.stats.buffered -= len(batch)
                for rejection in rejections:
                    reject(rejection)
                for page in pages:
                    page.committed.set()
                if last and not (self._pages or rejections):
                    return
                if not self._pages:
                    await asyncio.sleep(began + _SHORTEST_TURN_SECONDS - time.monotonic())
        finally:
            self.stats.buffered = 0
            self._thread.shutdown(wait=False)
            self._committer.close()

    def _offers(self, observations: Sequence[Observation]) -> list[Offer]:
        return [offer_of(self._term.cluster, each) for each in observations]

    def _take(self) -> tuple[list[Offer], list[_Page]]:
        batch, self._changes, self._bytes = self._changes, [], 0
        pages: list[_Page] = []
        while self._pages:
            fits = len(batch) + len(self._pages[0].offers) <= self._fill
            # One page always goes, or a busy watch would starve the lists.
            if not fits and any(page.offers for page in pages):
                break
            pages.append(self._pages.popleft())
            batch += pages[-1].offers
        if not self._room.is_set():
            self._behind_until = time.monotonic() + _BEHIND_SECONDS
            self._room.set()
        if not self._pages:
            self._work.clear()
        return batch, pages

    def _due(self, positions: list[Position]) -> list[Position]:
        """A position of which only `covered_to` has moved waits for the next heartbeat."""
        if self._finishing or time.monotonic() >= self._heartbeat_at:
            self._heartbeat_at = time.monotonic() + _HEARTBEAT_SECONDS
            return positions
        return [each for each in positions if self._saved.get(each.key) != each._replace(covered_to=None)]

    async def _commit(self, batch: list[Offer], positions: list[Position]) -> list[Rejection]:
        loop, backoff = asyncio.get_running_loop(), Backoff()
        while True:
            began = time.monotonic()
            try:
                rejections = await loop.run_in_executor(self._thread, self._write, batch, positions)
                break
            except SchemaError:
                raise
            except HistoryError as error:
                self.healthy = False
                self.stats.errors["", "database"] += 1
                if backoff.failures % 30 == 0:
                    log.warning("cannot write; retrying", error=str(error), buffered=self.stats.buffered)
                await backoff.wait(longest=2)
        if not self.healthy:
            log.info("writing again")
        self.healthy = True
        if batch:
            seconds = time.monotonic() - began
            self._fill = min(_BATCH_CHANGES, len(batch) * _FILLED_BATCH_SECONDS / seconds)
            self.stats.batches += 1
            self.stats.batch_seconds += seconds
        return rejections

    def _write(self, batch: list[Offer], positions: list[Position]) -> list[Rejection]:
        try:
            self._record(positions, batch)
        except Exception as error:
            if not may_be_of_content(error):
                raise
        else:
            return []
        # If this raises too, the batch is not to blame.
        self._record([], [])
        # The positions wait for the next batch, by when they show the gap that a rejection leaves.
        rejected = commit_around_rejections(partial(self._record, []), batch)
        return [
            Rejection(each.observation(), type(error.__cause__ or error).__name__) for each, error in rejected
        ]

    def _record(self, positions: list[Position], batch: Sequence[Offer]) -> None:
        new, self._term = self._committer.commit(partial(_record_in, self._term, positions), batch)
        self.stats.changes_recorded += new
        self._saved |= {each.key: each._replace(covered_to=None) for each in positions}


def _record_in(
    term: Term, positions: list[Position], database: Database, batch: Sequence[Offer]
) -> tuple[int, Term]:
    """The term notes how far the journal got, so another process must hand its copy back."""
    return term.record(database, batch, positions), term
