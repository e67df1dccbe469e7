"""One watch request, which the server ends after a set time."""

import asyncio
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import get_args

import msgspec
from aiohttp import StreamReader
from msgspec import Raw

from history.journal.observations import ChangeType
from history.kubernetes.objects import Kept
from history.times import EPOCH
from ingest.kubernetes.client import refusal
from ingest.kubernetes.discovery import Resource
from ingest.watch.intake import Identity, Intake, identity_of
from ingest.watch.progress import Progress
from ingest.watch.source import KindSource

_CHUNK = 2**18
# A server with a backlog to send does not pause for this long.
_PAUSE_SECONDS = 0.25
# A watch that ends later than this was still working through a backlog.
_LATE_SECONDS = 2
_CHANGES: dict[str, ChangeType] = {each: each for each in get_args(ChangeType)}


class _Line(Kept):
    type: str
    object: Raw


_decode_line = msgspec.json.Decoder(_Line).decode


class WatchRequest:
    def __init__(self, source: KindSource, intake: Intake, resource: Resource, progress: Progress) -> None:
        self._source, self._intake, self._resource = source, intake, resource
        self._progress = progress
        # Every change before this has been handed in.
        self.confirmed = EPOCH
        self.ran_its_time = False
        self.moved = False
        self._current_from = float("inf")

    @property
    def looks_current(self) -> bool:
        return time.monotonic() >= self._current_from and self._source.writer.keeps_up

    async def run(self, seconds: int, on_open: Callable[[], None]) -> None:
        source = self._source
        query = {
            **source.selector,
            "watch": "true",
            "resourceVersion": self._progress.cursor,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": seconds,
        }
        await source.writer.room()
        asked_at, due = datetime.now(UTC), time.monotonic() + seconds
        path = self._resource.path(source.watched_namespace)
        try:
            async with source.api.stream(path, query, seconds + source.pace.silence) as body:
                # An expired cursor is refused within the body.
                self._current_from = time.monotonic() + 2 * _PAUSE_SECONDS
                on_open()
                await self._read(body, due)
            if self.looks_current and -_PAUSE_SECONDS < time.monotonic() - due < _LATE_SECONDS:
                self.confirmed, self.ran_its_time = asked_at + timedelta(seconds=seconds), True
        finally:
            self._current_from = float("inf")

    async def _read(self, body: StreamReader, due: float) -> None:
        unfinished = bytearray()
        while True:
            await self._source.writer.room()
            idle_since, began = datetime.now(UTC), time.monotonic()
            was_current = self.looks_current and not unfinished
            async with asyncio.timeout(max(due - began, 0) + self._source.pace.silence):
                chunk = await body.read(_CHUNK)
            if not chunk:
                return
            if was_current and time.monotonic() - began >= _PAUSE_SECONDS:
                self.confirmed = idle_since
            *lines, rest = chunk.split(b"\n")
            if lines:
                lines[0] = bytes(unfinished) + lines[0]
                unfinished.clear()
                self._take(lines, len(chunk))
            unfinished += rest
            # Reading from a full buffer never yields to the other streams.
            await asyncio.sleep(0)

    def _take(self, lines: list[bytes], size: int) -> None:
        api_version, watched = self._resource.api_version, self._intake.watched
        observations, last, newest, error = [], None, None, None
        for text in lines:
            now = datetime.now(UTC)
            try:
                line = _decode_line(text)
            except (ValueError, RecursionError):
                if text.strip():
                    self._intake.skip(Identity(), "a line of the watch is not a watch event", now)
                continue
            if line.type == "ERROR":
                error = refusal(line.object)
                break
            last, change = line.object, _CHANGES.get(line.type)
            if change and (observation := watched(api_version, change, last, now)):
                observations.append(observation)
                newest = line
        if newest:
            self._intake.note_witness(newest.object, deleted=newest.type == "DELETED")
        self._source.writer.add(*observations, size=size + len(lines[0]))
        if last is not None and (version := identity_of(last).resource_version):
            self._progress.cursor, self.moved = version, True
        if error:
            raise error
