"""Follows one kind: with one stream, or with one for each named namespace if the cluster is forbidden."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from history.journal.epochs import Restore
from history.journal.observations import Observation, left_out_by
from ingest.watch.progress import Progress
from ingest.watch.source import KindSource
from ingest.watch.stream import Stream
from ingest.watch.tasks import race
from store.recording.streams import DROPPED, Position

# A kind has the first of these states that any of its namespaces has.
_STATES = ("listing", "watching", "failing", "stopped", "forbidden", "absent")
_TROUBLES = ("failing", "forbidden")


class Follower:
    def __init__(self, source: KindSource, stored: Sequence[Position]) -> None:
        self.source = source
        apart = {each.namespace: each for each in stored if each.kind == source.name}
        whole = apart.pop("", None)
        named = source.named_namespaces
        self._dropped = [self._drop(each) for name, each in apart.items() if name not in named]
        # Since when each namespace has been in trouble while another was not.
        self._left_behind: dict[str, float] = {}
        if apart and named:
            if whole and whole.scope != source.scope:
                self._journal_filter()
            self.streams = [self._stream_in(name, apart.get(name)) for name in named]
            for stream in self.streams:
                if stream.source.namespace not in apart:
                    stream.progress.epoch = max(each.epoch for each in apart.values())
            return
        self.streams = [Stream(source, whole)]
        if apart:
            # Its first span is then journalled at once, which ends the namespaces' own gaps.
            self.streams[0].progress.missed_until = datetime.now(UTC)
        elif whole and whole.scope == source.scope and whole.cursors.keys() & named:
            # Release 0.1 kept each namespace's cursor in the kind's row.
            self._split(whole.cursors)

    @property
    def epoch(self) -> int:
        return max(stream.progress.epoch for stream in self.streams)

    def pass_restore(self, restore: Restore) -> None:
        """Call it only while `run` is not running."""
        for stream in self.streams:
            if restore.epoch > stream.progress.epoch:
                stream.progress.pass_restore(restore)

    async def run(self) -> Restore:
        """Returns only once it has found that etcd was restored."""
        while True:
            if restore := await race(*(stream.run() for stream in self.streams)):
                return restore
            cursor = self.streams[0].progress.position().cursors.get("")
            self._split(dict.fromkeys(self.source.named_namespaces, cursor) if cursor else {})

    def positions(self) -> list[Position]:
        if not self.streams[0].source.namespace:
            return [self.streams[0].position(), *self._dropped]
        self._note_lapses()
        apart = [stream.position() for stream in self.streams]
        return [self._summary(apart), *apart, *self._dropped]

    def _split(self, cursors: dict[str, str]) -> None:
        """A cursor of the whole cluster holds in each namespace, so they go on from it with no gap."""
        progress = self.streams[0].progress
        whole, goes_on = progress.position(), progress.start and max(progress.start, progress.confirmed)
        progress.break_off()
        self._journal_filter()
        self.streams = []
        for name in self.source.named_namespaces:
            own = Position(
                whole.kind,
                api_version=whole.api_version,
                scope=name,
                namespace=name,
                confirmed_at=progress.confirmed,
                epoch=whole.epoch,
                witnesses=[each for each in whole.witnesses if each.namespace == name],
            )
            if name in cursors:
                own = own._replace(cursors={name: cursors[name]}, covered_from=goes_on)
            self.streams.append(self._stream_in(name, own))

    def _journal_filter(self) -> None:
        """The span of one namespace does not say that the others are left out."""
        source, now = self.source, datetime.now(UTC)
        source.writer.add(Observation("self", now, left_out_by(source.scope, [source.name], now, now)))

    def _stream_in(self, namespace: str, stored: Position | None) -> Stream:
        return Stream(replace(self.source, namespace=namespace), stored)

    def _drop(self, stored: Position) -> Position:
        """Ends the stream of a namespace that is no longer watched by itself."""
        progress = Progress(stored, stored.scope, self.source.writer.add, stored.namespace)
        if self.source.rules.records_namespace(stored.namespace) and not stored.missed_until:
            progress.break_off()
        else:
            progress.journal_lapse()
        return Position(stored.kind, DROPPED, namespace=stored.namespace)

    def _note_lapses(self) -> None:
        """Trouble that all namespaces share is the kind's, and has the kind's gap."""
        pace, now = self.source.pace, time.monotonic()
        goes_on = any(stream.progress.state == "watching" for stream in self.streams)
        for stream in self.streams:
            name = stream.source.namespace
            if not goes_on or stream.is_current:
                self._left_behind.pop(name, None)
            elif now - self._left_behind.setdefault(name, now) > pace.request_seconds:
                stream.progress.journal_lapse(longer_than=pace.span)

    def _summary(self, apart: list[Position]) -> Position:
        """The kind's own row. It claims no coverage, and names no namespace, since tenants read it too."""
        state = min((each.state for each in apart), key=_STATES.index)
        troubled = sum(each.state in _TROUBLES for each in apart)
        return Position(
            self.source.name,
            state,
            f"not watched in {troubled} of {len(apart)} namespaces" if troubled else "",
            max(each.api_version for each in apart),
            self.source.scope,
            covered_to=max(filter(None, (each.covered_to for each in apart)), default=None),
            confirmed_at=max(filter(None, (each.confirmed_at for each in apart)), default=None),
            epoch=self.epoch,
        )


def dismiss(stored: Position, journal: Callable[[Observation], None]) -> Position:
    """Ends the stream of a kind that is no longer to be recorded."""
    Progress(stored, stored.scope, journal, stored.namespace).break_off()
    return Position(stored.kind, DROPPED, namespace=stored.namespace)
