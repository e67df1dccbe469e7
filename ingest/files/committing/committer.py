"""A second process that commits batches, so that reading a large file and projecting it get a core each."""

import gc
import multiprocessing
import signal
from collections.abc import Sequence
from contextlib import closing, suppress
from multiprocessing.connection import Connection

import msgspec

from history.journal.observations import Observation
from store.postgres.database import Database
from store.recording.recorder import Tally, record


class Committer:
    def __init__(self, database: Database, cluster: str) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(theirs, database.url, cluster, gc.get_threshold())
        )
        self._process.start()
        theirs.close()

    def record(self, observations: Sequence[Observation]) -> Tally | None:
        """None if it failed. The caller then tries for itself, and so meets the error and can report it."""
        try:
            self._pipe.send_bytes(msgspec.json.encode(observations))
            tally: Tally | None = self._pipe.recv()
        except (EOFError, OSError, ValueError):
            return None
        return tally

    def close(self) -> None:
        self._pipe.close()
        self._process.join()


def _serve(pipe: Connection, url: str, cluster: str, gc_threshold: tuple[int, int, int]) -> None:
    """Ends when the pipe closes, however the importer ends."""
    # On Ctrl-C the importer still has a batch to commit.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(*gc_threshold)
    decode = msgspec.json.Decoder(list[Observation]).decode
    with closing(Database(url)) as database, suppress(EOFError, OSError):
        while True:
            batch, tally = pipe.recv_bytes(), None
            with suppress(Exception):
                tally = record(database, cluster, decode(batch))
            pipe.send(tally)
