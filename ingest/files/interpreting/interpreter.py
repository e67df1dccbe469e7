"""Says what each record is, and which observations it gives."""

import unicodedata
from datetime import UTC, datetime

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
from ingest.files.records import CHANGE_TYPES, DamagedRecordError, Record, WatchLine, decode
from ingest.unchanged import UnchangedFilter

_SPELLINGS = {kind.name.lower(): kind.name for kind in KINDS}


class ForeignRecordError(DamagedRecordError):
    def __init__(self) -> None:
        super().__init__("the record is not a Kubernetes object, a watch event or a line of a known log")


class _Head(Kept):
    kind: str = ""
    api_version: str = ""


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
            found = self._watched(record) if isinstance(record, WatchLine) else self._read(record)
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
        change, head = outline.type, decode(_HEAD, outline.object)
        at = decode(_INSTANT, outline.observed_at) if outline.observed_at else None
        if change == "ERROR":
            self.note_loss()
            return []
        if change in CHANGE_TYPES and not (head.kind and head.api_version):
            raise DamagedRecordError("its object has no kind or no apiVersion")
        kind = self._kind_of(head.api_version, head.kind)
        if kind and change in CHANGE_TYPES:
            if not record.enveloped:
                return self._watched(
                    WatchLine(record.line, change, kind, head.api_version, outline.object, at)
                )
            seen = self._trimmer.trim(kind, head.api_version, outline.object)
            return self._shipped(seen, "watch", change, at or record.shipped_at) if seen else []
        # A bookmark, or a kind that is not recorded, still shows that the recorder was running.
        if at and not record.enveloped and (at := self._line_time(at)) and kind:
            self.coverage.saw_bookmark(kind, at)
        return []

    def _watched(self, line: WatchLine) -> list[Observation]:
        change = line.type
        if isinstance(line.object, Raw):
            seen = self._trimmer.trim(line.kind, line.api_version, line.object)
        else:
            seen = self._trimmer.trim_decoded(line.kind, line.api_version, line.object)
        if at := line.observed_at and self._line_time(line.observed_at):
            self.coverage.saw_change(line, seen, at)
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
        """An object from a dump or a log store, which gives no coverage. An Event keeps its own times."""
        if isinstance(seen, Event):
            return [self._dumped(seen, "ADDED" if change == "DELETED" else change)]
        if at and self._clock.is_ahead(at):
            self._passed_over, at = at, None
        if not at:
            return [self._dumped(seen, change)]
        return [Observation(source, at, seen, change), *_presence(seen, change, at)]

    def _line_time(self, observed_at: datetime) -> datetime | None:
        """A line's own time or, if that is still to come, that of the line before."""
        holes = self.coverage.holes
        if self._clock.is_ahead(observed_at):
            self._passed_over = observed_at
            holes.saw_undated()
        else:
            holes.saw(_checked(observed_at))
        return holes.previous

    def _dumped(self, seen: State | Event, change: ChangeType) -> Observation:
        """Dated by the newest of its own times that has passed, if any has."""
        times = sorted(own_times(seen)) or [EPOCH]
        while len(times) > 1 and self._clock.is_ahead(times[-1]):
            self._passed_over = times.pop()
        return Observation("dump", times[-1], seen, change)


def _presence(state: State, change: ChangeType, at: datetime) -> list[Observation]:
    """A list shows that an object was still there, though its state may be on record already."""
    if change != "ADDED" or not isinstance(state, Workload | Pod):
        return []
    is_listed = at - (state.metadata.creation_timestamp or at) >= LISTED_AFTER
    return [Observation("list", at, Presence(ref_to(state)))] if is_listed else []


def _checked(moment: datetime) -> datetime:
    if not EPOCH < moment < NEVER:
        raise DamagedRecordError("its time is missing or out of range")
    return moment.astimezone(UTC)
