"""Says what each record is, and which observations it gives."""

import re
import unicodedata
from datetime import UTC, datetime
from functools import lru_cache

import msgspec
from msgspec import Raw

from history.journal.observations import ChangeType, Observation, Presence, Source
from history.kubernetes.events import Event
from history.kubernetes.kinds import KINDS, Kind
from history.kubernetes.objects import Instant, Kept, Pod, State, Workload, ref_to
from history.kubernetes.trimming.decoding import MalformedObjectError
from history.kubernetes.trimming.trimmer import Trimmer
from history.times import EPOCH, NEVER
from ingest.files.interpreting.audit_log import AuditLog
from ingest.files.interpreting.clock import Clock, Misdated
from ingest.files.interpreting.coverage import FileCoverage
from ingest.files.interpreting.dumps import own_times
from ingest.files.interpreting.holes import LISTED_AFTER
from ingest.files.interpreting.kueue_log import KueueLog
from ingest.files.records import DamagedRecordError, Record, WatchLine, decode
from ingest.unchanged import UnchangedFilter

_SPELLINGS = {kind.name.lower(): kind.name for kind in KINDS}
_CHANGES = ("ADDED", "MODIFIED", "DELETED")


class ForeignRecordError(DamagedRecordError):
    def __init__(self) -> None:
        super().__init__("the record is not a Kubernetes object, a watch event or a line of a known log")


class _Head(Kept):
    kind: str = ""
    api_version: str = ""


_START = re.compile(rb'\{"(apiVersion|kind)":"[\w./-]+","(?!\1)(?:apiVersion|kind)":"[\w./-]+"')
# Only that of a ClusterQueue is read again, which never comes as a WatchLine.
_NO_TEXT = Raw()
_HEAD = msgspec.json.Decoder(_Head)
_INSTANT: "msgspec.json.Decoder[datetime]" = msgspec.json.Decoder(Instant)


class Interpreter:
    """Serves one file."""

    def __init__(self, trimmer: Trimmer, clock: Clock) -> None:
        self.coverage = FileCoverage(trimmer.rules)
        self._trimmer, self._clock = trimmer, clock
        self._unchanged = UnchangedFilter()
        self._audit_log, self._kueue_log = AuditLog(trimmer), KueueLog(trimmer)
        # A time in the record at hand that was passed over, as it is still to come.
        self._passed_over: datetime | None = None

    def note_loss(self) -> None:
        """The stream is no longer unbroken."""
        self.coverage.holes.lose_next()
        self._unchanged = UnchangedFilter()

    def observations(self, record: Record | WatchLine) -> list[Observation]:
        """Raises DamagedRecordError."""
        self._passed_over = None
        try:
            found = self._watch_line(record) if isinstance(record, WatchLine) else self._read(record)
            for observation in found:
                observation.observed_at = _checked(observation.observed_at)
        except MalformedObjectError as error:
            raise DamagedRecordError(f"the object is not valid: {error}") from None
        except OverflowError:
            raise DamagedRecordError("a time in it is out of range") from None
        if found and self._clock.is_ahead(found[0].observed_at):
            self._clock.note(Misdated(record.line, found[0].observed_at, "set aside"))
        elif self._passed_over:
            self._clock.note(Misdated(record.line, self._passed_over, "redated"))
        return found

    def _read(self, record: Record) -> list[Observation]:
        outline = record.outline
        if outline.is_watch_event:
            return self._watch_event(record)
        if outline.is_log_line:
            event = self._kueue_log.event(record)
            return [Observation("log", event.first_at, event, "ADDED")] if event else []
        if outline.audit_id:
            return self._audit_log.observations(record.text, in_order=not record.enveloped)
        api_version, name = outline.api_version, outline.kind
        if not (api_version and name and isinstance(api_version, str) and isinstance(name, str)):
            raise ForeignRecordError
        kind = self._kind_of(api_version, name)
        if kind and kind.shape != "settings" and b'"uid"' not in record.text:
            raise DamagedRecordError(
                f"this {kind.name} has no UID, as in a manifest; use `kubectl get -f FILE -o json`"
            )
        seen = kind and self._trimmer.trim(kind, api_version, record.text)
        return self._shipped(seen, "list", "ADDED", record.shipped_at) if seen else []

    def _watch_event(self, record: Record) -> list[Observation]:
        outline = record.outline
        change, head = outline.type, _head_of(outline.object)
        at = decode(_INSTANT, outline.observed_at) if outline.observed_at else None
        if change == "ERROR":
            self.note_loss()
            return []
        if change in _CHANGES and not (head.kind and head.api_version):
            raise DamagedRecordError("its object has no kind or no apiVersion")
        kind = self._kind_of(head.api_version, head.kind)
        seen = None
        if kind and change in _CHANGES:
            seen = self._trimmer.trim(kind, head.api_version, outline.object)
        if record.enveloped:
            return self._shipped(seen, "watch", change, at or record.shipped_at) if seen else []
        return self._watched(change, kind, head.api_version, seen, at, outline.object)

    def _watch_line(self, line: WatchLine) -> list[Observation]:
        seen = self._trimmer.trim_decoded(line.kind, line.api_version, line.object)
        return self._watched(line.type, line.kind, line.api_version, seen, line.observed_at, _NO_TEXT)

    def _watched(
        self,
        change: ChangeType,
        kind: Kind | None,
        api_version: str,
        seen: State | Event | None,
        at: datetime | None,
        raw: Raw,
    ) -> list[Observation]:
        at = at and self._line_time(at)
        if at and kind:
            self._cover(change, kind, api_version, seen, at, raw)
        if not seen:
            return []
        if isinstance(seen, Event):
            # An Event's expiry repeats its last state, long after that happened.
            if change == "DELETED":
                return [Observation("list", at, seen, "ADDED") if at else self._dumped(seen, "ADDED")]
            return [Observation("watch", at, seen, change) if at else self._dumped(seen, change)]
        found = []
        if not self._unchanged.repeats(seen, deleted=change == "DELETED"):
            found.append(Observation("watch", at, seen, change) if at else self._dumped(seen, change))
        return found + _presence(seen, change, at) if at and change == "ADDED" else found

    def _kind_of(self, api_version: str, name: str) -> Kind | None:
        """A kind that is only misspelt must not be skipped as one that is not recorded."""
        kind = self._trimmer.kind_of(api_version, name)
        meant = None if kind else _SPELLINGS.get(unicodedata.normalize("NFKC", name).strip(" .").lower())
        if meant and self._trimmer.kind_of(api_version, meant):
            raise DamagedRecordError(f"its kind is misspelt, and should be {meant}")
        return kind

    def _shipped(
        self, seen: State | Event, source: Source, change: ChangeType, at: datetime | None
    ) -> list[Observation]:
        """What came by itself, and vouches for nothing around it. An Event has times of its own."""
        if isinstance(seen, Event):
            return [self._dumped(seen, "ADDED" if change == "DELETED" else change)]
        if at and self._clock.is_ahead(at):
            self._passed_over, at = at, None
        if not at:
            return [self._dumped(seen, change)]
        return [Observation(source, at, seen, change), *_presence(seen, change, at)]

    def _line_time(self, observed_at: datetime) -> datetime | None:
        holes = self.coverage.holes
        if self._clock.is_ahead(observed_at):
            self._passed_over = observed_at
            holes.saw_undated()
        else:
            holes.saw(_checked(observed_at))
        return holes.previous

    def _cover(
        self, change: str, kind: Kind, api_version: str, seen: State | Event | None, at: datetime, raw: Raw
    ) -> None:
        coverage = self.coverage
        if change == "BOOKMARK":
            coverage.holes.saw_bookmark(kind.name, at)
        elif seen is None:
            if kind.shape == "settings":
                return
            coverage.filtered_kinds.add(kind.name)
        elif isinstance(seen, Event):
            coverage.holes.saw_event(change, api_version, seen, at)
        else:
            coverage.holes.saw_state(change, seen, at)
            coverage.census.saw(seen, raw, at, change)
        coverage.kinds.add(kind.name)

    def _dumped(self, seen: State | Event, change: ChangeType) -> Observation:
        """Dated by the newest of its own times that has passed, if any has."""
        times = sorted(own_times(seen)) or [EPOCH]
        while len(times) > 1 and self._clock.is_ahead(times[-1]):
            self._passed_over = times.pop()
        return Observation("dump", times[-1], seen, change)


def _head_of(raw: Raw) -> _Head:
    """An API server writes these two first, which spares a pass over the rest."""
    if start := _START.match(raw):
        return _head_in(start[0])
    return decode(_HEAD, raw)


@lru_cache(maxsize=256)
def _head_in(start: bytes) -> _Head:
    return decode(_HEAD, start + b"}")


def _presence(state: State, change: ChangeType, at: datetime) -> list[Observation]:
    if change != "ADDED" or not isinstance(state, Workload | Pod):
        return []
    is_listed = at - (state.metadata.creation_timestamp or at) >= LISTED_AFTER
    return [Observation("list", at, Presence(ref_to(state)))] if is_listed else []


def _checked(moment: datetime) -> datetime:
    if not EPOCH < moment < NEVER:
        raise DamagedRecordError("its time is missing or out of range")
    return moment.astimezone(UTC)
