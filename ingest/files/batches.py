"""Commits a file's observations in batches, on a thread, while the next batch is being read."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import datetime
from functools import partial
from typing import NamedTuple

from history.errors import HistoryError
from history.journal.observations import Observation
from history.kubernetes.objects import Workload
from ingest.files.records import LARGEST_OBJECT, TOO_MUCH, DamagedRecordError
from ingest.rejections import commit_around_rejections
from store.postgres.database import Database
from store.recording.committer import Committer
from store.recording.offers import Offer, offer_of
from store.recording.recorder import record_offers

_BATCH_OBSERVATIONS = 10_000
_BATCH_BYTES = 64 * 2**20
# What a value takes in memory, besides its text.
_BYTES_A_VALUE = 64
# A pod set's empty fields take memory too, and are not in its text.
_BYTES_A_POD_SET = 1500
_NOT_MARKS = bytes(set(range(256)) - set(b"[{,"))
# Finding each takes a dozen transactions, and more than these point to a fault of the store.
_MOST_REJECTIONS = 20


class Rejection(NamedTuple):
    line: int
    observed_at: datetime
    cause: Exception


class Batches:
    def __init__(self, database: Database, cluster: str, reject: Callable[[Rejection], None]) -> None:
        self.new = self.known = 0
        self._cluster, self._reject = cluster, reject
        self._batch: list[tuple[int, Offer]] = []
        self._bytes = self._rejected = 0
        self._thread = ThreadPoolExecutor(1, "import")
        self._committer = Committer(database)
        self._writing: Future[list[Rejection]] | None = None

    def add(self, line: int, observation: Observation) -> bytes | None:
        """Returns the observation's entry, unless that is too large."""
        offer = offer_of(self._cluster, observation)
        kept = offer.text
        if len(kept) > LARGEST_OBJECT:
            self._reject(Rejection(line, offer.observed_at, DamagedRecordError(TOO_MUCH)))
            return None
        self._batch.append((line, offer))
        self._bytes += len(kept) + _BYTES_A_VALUE * len(kept.translate(None, _NOT_MARKS))
        if isinstance(observation.object, Workload):
            self._bytes += _BYTES_A_POD_SET * len(observation.object.spec.pod_sets)
        if len(self._batch) >= _BATCH_OBSERVATIONS or self._bytes >= _BATCH_BYTES:
            # Only a file of several batches repays a second process.
            if self._writing:
                self._committer.start()
            self._start_writing()
        return kept

    def flush(self) -> None:
        self._start_writing()
        self._wait()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._committer.close()

    def _start_writing(self) -> None:
        self._wait()
        if self._batch:
            self._writing = self._thread.submit(self._write, self._batch)
            self._batch, self._bytes = [], 0

    def _wait(self) -> None:
        if self._writing:
            rejections = self._writing.result()
            self._writing = None
            for rejection in rejections:
                self._reject(rejection)

    def _write(self, batch: Sequence[tuple[int, Offer]]) -> list[Rejection]:
        rejections = []
        for (line, offer), error in commit_around_rejections(self._commit, batch):
            self._rejected += 1
            if self._rejected > _MOST_REJECTIONS:
                raise HistoryError(
                    f"too many records could not be stored ({type(error).__name__}), the last on line {line}"
                ) from error
            rejections.append(Rejection(line, offer.observed_at, error))
        return rejections

    def _commit(self, batch: Sequence[tuple[int, Offer]]) -> None:
        tally = self._committer.commit(partial(record_offers, self._cluster), [each for _, each in batch])
        self.new, self.known = self.new + tally.new, self.known + tally.known
