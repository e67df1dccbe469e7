"""A second process that commits batches, so that reading changes and recording them get a core each."""

import gc
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection, Pipe
from typing import TypeVar

import msgspec
import structlog
from structlog.testing import capture_logs

from store.postgres.database import Database
from store.recording.offers import Offer

T = TypeVar("T")

# A larger batch waits for the second process to come up, since this one would keep the memory that it took.
_MOST_MEANWHILE = 1500
# Sent whole, a batch would be in memory twice in each process.
_PART = 100
_SENDING_TURN_SECONDS = 0.0001
# With what it will be asked to run. `multiprocessing` would start a third process to look after this one.
_PROGRAM = "from store.recording import committer, leadership; committer.serve()"

_log = structlog.get_logger()


class Committer:
    """Does in this process whatever the second cannot: until it is up, once it is gone, and when it fails.
    So the caller meets every error for itself. Use it from one thread at a time."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._second: _SecondProcess | None = None
        self._failing = False

    def start(self) -> None:
        """It takes a second of CPU and some memory, which only a lot of work repays."""
        if self._second is None or self._second.was_lost:
            self.close()
            with suppress(OSError):
                self._second = _SecondProcess(self._database.url)

    def commit(self, record: Callable[[Database, Sequence[Offer]], T], offers: Sequence[Offer]) -> T:
        """`record` must be fit to pickle, as must its result, and to call again after any failure."""
        results = self._second.commit(record, offers) if self._second and not self._failing else []
        if not results:
            # In an outage, trying in both would double each wait.
            self._failing = True
            results = [record(self._database, offers)]
            self._failing = False
        return results[0]

    def close(self) -> None:
        """Any thread may call it. Postgres rolls back a batch that was under way."""
        if self._second:
            self._second.end()


class _SecondProcess:
    def __init__(self, url: str) -> None:
        self._pipe, theirs = Pipe()
        self._pipe.send(url)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM],
                stdin=theirs.fileno(),
                env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
                # Out of reach of Ctrl-C, after which there is still a batch to commit.
                start_new_session=True,
            )
        self._is_up, self._in_use = False, threading.Lock()

    @property
    def was_lost(self) -> bool:
        """One that never came up would fare no better again."""
        return self._is_up and self._process.poll() is not None

    def commit(self, record: Callable[[Database, Sequence[Offer]], T], offers: Sequence[Offer]) -> list[T]:
        """Its result, or none."""
        results: list[T] = []
        with self._in_use, suppress(EOFError, OSError):
            self._is_up = self._is_up or (
                (len(offers) > _MOST_MEANWHILE or self._pipe.poll()) and self._pipe.recv()
            )
            if self._is_up:
                self._send(record, offers)
                results, logs = self._pipe.recv()
                for entry in logs:
                    getattr(_log, entry.pop("log_level"))(**entry)
        return results

    def _send(self, record: object, offers: Sequence[Offer]) -> None:
        """Each write gives up the GIL. A busy reader would keep it, and the second process would idle."""
        usual = sys.getswitchinterval()
        sys.setswitchinterval(_SENDING_TURN_SECONDS)
        try:
            self._pipe.send(record)
            for first in range(0, len(offers), _PART):
                self._pipe.send_bytes(msgspec.msgpack.encode(offers[first : first + _PART]))
            self._pipe.send_bytes(b"")
        finally:
            sys.setswitchinterval(usual)

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        with self._in_use:
            self._pipe.close()


def serve() -> None:
    """Ends when the pipe closes, however the first process ends."""
    pipe = Connection(sys.stdin.fileno())
    # Between batches there is next to nothing to visit.
    gc.disable()
    gc.freeze()
    decode = msgspec.msgpack.Decoder(list[Offer]).decode
    with closing(Database(pipe.recv())) as database, suppress(EOFError, OSError):
        pipe.send(True)
        while True:
            record, results = pipe.recv(), []
            offers = [offer for part in iter(pipe.recv_bytes, b"") for offer in decode(part)]
            # The first process knows how its user wants them written.
            with capture_logs() as logs, suppress(Exception):
                results.append(record(database, offers))
            pipe.send((results, logs))
            del offers
            gc.collect()
