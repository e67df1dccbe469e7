"""Turns one kind's raw objects into observations."""

import time
from collections.abc import Sequence
from datetime import datetime
from heapq import nlargest
from operator import itemgetter

import msgspec
import structlog
from msgspec import Raw

from history.journal.observations import ChangeType, Observation, version_of
from history.kubernetes.events import Event
from history.kubernetes.kinds import Kind
from history.kubernetes.objects import STATES, Kept, State
from history.kubernetes.trimming.decoding import MalformedObjectError
from history.kubernetes.trimming.trimmer import Trimmer
from ingest.kubernetes.stats import Stats
from ingest.unchanged import UnchangedFilter
from ingest.watch.progress import Progress
from ingest.watch.witnesses import WITNESSES, with_witness, witness_of

log = structlog.get_logger()

_COMPLAINT_SECONDS = 10


class Identity(Kept):
    uid: str = ""
    namespace: str = ""
    name: str = ""
    resource_version: str = ""


class _Identified(Kept):
    metadata: Identity


_decode_identified = msgspec.json.Decoder(_Identified).decode


def identity_of(raw: Raw) -> Identity:
    try:
        return _decode_identified(raw).metadata
    except (ValueError, RecursionError):
        return Identity()


class Intake:
    def __init__(self, kind: Kind, trimmer: Trimmer, progress: Progress, stats: Stats) -> None:
        self._kind, self._trimmer, self._progress, self._stats = kind, trimmer, progress, stats
        self._unchanged = UnchangedFilter()
        self._complain_at = 0.0

    def start_over(self) -> None:
        self._unchanged = UnchangedFilter()

    def watched(self, api_version: str, change: ChangeType, raw: Raw, at: datetime) -> Observation | None:
        seen = self._trim(api_version, raw, at)
        if seen is None:
            return None
        if isinstance(seen, Event):
            # An Event's deletion is its expiry: a late sighting of its last state.
            if change == "DELETED":
                return Observation("list", at, seen, "ADDED")
            return Observation("watch", at, seen, change)
        if self._unchanged.repeats(seen, deleted=change == "DELETED"):
            return None
        return Observation("watch", at, seen, change, self._progress.epoch)

    def note_witness(self, raw: Raw, *, deleted: bool = False) -> None:
        """For an object that is recorded. Events have no epoch, and may live in another etcd."""
        if self._kind.shape != "event" and (witness := witness_of(raw, deleted=deleted)):
            self._progress.witnesses = with_witness(self._progress.witnesses, witness)

    def listed(
        self, api_version: str, items: Sequence[Raw], at: datetime, unseen: set[str]
    ) -> list[Observation]:
        """Takes every UID out of `unseen`, even that of an object which is not kept."""
        observations, states = [], []
        for raw in items:
            seen = self._trim(api_version, raw, at)
            if isinstance(seen, STATES):
                observations.append(Observation("list", at, seen, "ADDED", self._progress.epoch))
                states.append((version_of(seen), raw))
            elif seen is not None:
                observations.append(Observation("list", at, seen, "ADDED"))
            if unseen:
                unseen.discard(seen.metadata.uid if isinstance(seen, STATES) else identity_of(raw).uid)
        for _, raw in nlargest(WITNESSES, states, key=itemgetter(0)):
            self.note_witness(raw)
        return observations

    def skip(self, which: Identity, reason: str, at: datetime) -> None:
        self._stats.malformed_objects += 1
        self._progress.miss(at)
        if time.monotonic() >= self._complain_at:
            self._complain_at = time.monotonic() + _COMPLAINT_SECONDS
            log.warning(
                "skipped an object, which leaves a gap",
                kind=self._progress.kind,
                namespace=which.namespace[:253],
                name=which.name[:253],
                error=reason,
            )

    def _trim(self, api_version: str, raw: Raw, at: datetime) -> State | Event | None:
        try:
            return self._trimmer.trim(self._kind, api_version, raw)
        except Exception as error:
            # Only our own error is sure not to quote the object.
            reason = str(error) if isinstance(error, MalformedObjectError) else type(error).__name__
        which = identity_of(raw)
        if self._kind.shape == "settings" or self._trimmer.rules.records_namespace(which.namespace):
            self.skip(which, reason, at)
        return None
