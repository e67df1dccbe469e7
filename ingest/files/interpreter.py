"""Says what each record is, and which observations it gives."""

from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from history.journal.observations import ChangeType, Observation, Presence
from history.kubernetes.events import Event
from history.kubernetes.objects import Instant, Kept, Pod, State, Workload, ref_to
from history.kubernetes.trimming import MalformedObjectError, Trimmer, newest_own_time
from history.times import EPOCH, NEVER
from ingest.files.audit_log import AuditLog
from ingest.files.coverage import FileCoverage
from ingest.files.kueue_log import KueueLog
from ingest.files.records import DamagedRecordError, Envelope, Record, decode
from ingest.unchanged import UnchangedFilter

_CHANGES = ("ADDED", "MODIFIED", "DELETED")
_WATCH_TYPES = (*_CHANGES, "BOOKMARK", "ERROR")
_EXPIRED = 410
# An ADDED that comes this long after its object's creation, which is in whole seconds, is from a list.
_LISTED_AFTER = timedelta(seconds=5)


class ForeignRecordError(DamagedRecordError):
    def __init__(self) -> None:
        super().__init__("the record is not a Kubernetes object, a watch event or a line of a known log")


class _Head(Kept):
    kind: str = ""
    api_version: str = ""
    code: Any = None


_HEAD = msgspec.json.Decoder(_Head)
_INSTANT: "msgspec.json.Decoder[datetime]" = msgspec.json.Decoder(Instant)


class Interpreter:
    """Serves one file."""

    def __init__(self, trimmer: Trimmer) -> None:
        self.watched = FileCoverage()
        self._trimmer = trimmer
        self._unchanged = UnchangedFilter()
        self._audit_log, self._kueue_log = AuditLog(trimmer), KueueLog(trimmer.rules)

    def note_loss(self) -> None:
        """The stream is no longer unbroken."""
        self.watched.lose_next()
        self._unchanged = UnchangedFilter()

    def observations(self, record: Record) -> list[Observation]:
        """Raises DamagedRecordError."""
        try:
            found = self._read(record)
        except MalformedObjectError as error:
            raise DamagedRecordError(f"the object is not valid: {error}") from None
        except OverflowError:
            raise DamagedRecordError("a time in it is out of range") from None
        for observation in found:
            observation.observed_at = _checked(observation.observed_at)
        return found

    def _read(self, record: Record) -> list[Observation]:
        envelope = record.envelope
        if envelope.object and envelope.type in _WATCH_TYPES:
            return self._watch_event(envelope)
        if envelope.is_log_line:
            event = self._kueue_log.event(record)
            return [Observation("log", event.first_at, event, "ADDED")] if event else []
        if envelope.audit_id:
            return self._audit_log.observations(record.text)
        api_version, name = envelope.api_version, envelope.kind
        if not (api_version and name and isinstance(api_version, str) and isinstance(name, str)):
            raise ForeignRecordError
        kind = self._trimmer.kind_of(api_version, name)
        if kind and kind.shape != "settings" and b'"uid"' not in record.text:
            raise DamagedRecordError(
                f"this {kind.name} has no UID, as in a manifest; use `kubectl get -f FILE -o json`"
            )
        seen = kind and self._trimmer.trim(kind, api_version, record.text)
        return [_dumped(seen, "ADDED")] if seen else []

    def _watch_event(self, envelope: Envelope) -> list[Observation]:
        change, head = envelope.type, decode(_HEAD, envelope.object)
        at = _checked(decode(_INSTANT, envelope.observed_at)) if envelope.observed_at else None
        if change == "ERROR":
            if head.code == _EXPIRED:
                self.note_loss()
            return []
        if change in _CHANGES and not (head.kind and head.api_version):
            raise DamagedRecordError("its object has no kind or no apiVersion")
        kind = self._trimmer.kind_of(head.api_version, head.kind)
        seen = None
        if kind and change in _CHANGES:
            seen = self._trimmer.trim(kind, head.api_version, envelope.object)
        if at:
            self.watched.saw(at)
            if kind and (seen or change == "BOOKMARK"):
                self.watched.kinds.add(kind.name)
            elif kind and kind.shape != "settings":
                self.watched.partial_kinds.add(kind.name)
        if not seen:
            return []
        if isinstance(seen, Event):
            # An Event's expiry repeats its last state, long after that happened.
            if change == "DELETED":
                return [Observation("list", at, seen, "ADDED") if at else _dumped(seen, "ADDED")]
            return [Observation("watch", at, seen, change) if at else _dumped(seen, change)]
        found = []
        if not self._unchanged.repeats(seen, deleted=change == "DELETED"):
            found.append(Observation("watch", at, seen, change) if at else _dumped(seen, change))
        if at and change == "ADDED" and _is_listed(seen, at):
            found.append(Observation("list", at, Presence(ref_to(seen))))
        return found


def _is_listed(state: State, at: datetime) -> bool:
    created_at = state.metadata.creation_timestamp
    return isinstance(state, Workload | Pod) and created_at is not None and at - created_at >= _LISTED_AFTER


def _dumped(seen: State | Event, change: ChangeType) -> Observation:
    return Observation("dump", newest_own_time(seen), seen, change)


def _checked(moment: datetime) -> datetime:
    if not EPOCH < moment < NEVER:
        raise DamagedRecordError("its time is missing or out of range")
    return moment.astimezone(UTC)
