"""Gives up on an answer that never comes. TCP cannot tell: a stuck proxy still acknowledges packets."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import psycopg
from psycopg.abc import RV, PQGen

# Many times what any statement of a watcher takes.
ANSWER_SECONDS = 120.0

patience: ContextVar[float] = ContextVar("patience", default=0)


@contextmanager
def impatiently(seconds: float = 0) -> Iterator[None]:
    """Within it, a connection that is silent for this long counts as lost."""
    token = patience.set(seconds or ANSWER_SECONDS)
    try:
        yield
    finally:
        patience.reset(token)


class WatchfulConnection(psycopg.Connection[Any]):
    def wait(self, gen: PQGen[RV], *arguments: Any, **options: Any) -> RV:
        seconds = patience.get()
        return super().wait(self._within(seconds, gen) if seconds else gen, *arguments, **options)

    def _within(self, seconds: float, steps: PQGen[RV]) -> PQGen[RV]:
        """The driver wakes its steps several times a second, ready or not."""
        heard_at = time.monotonic()
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > seconds:
                    # The driver then finds it broken, as after any other loss.
                    with suppress(OSError), socket.socket(fileno=socket.dup(self.fileno())) as line:
                        line.shutdown(socket.SHUT_RDWR)
                wanted = steps.send(ready)
        except StopIteration as end:
            result: RV = end.value
            return result
