"""Reads the lines of Kueue's log that stand for Events."""

from datetime import UTC, datetime
from hashlib import sha256

import msgspec
from msgspec.structs import replace

from history.kubernetes.events import Event
from history.kubernetes.messages.eviction import PREEMPTED, parse_preemption
from history.kubernetes.objects import Kept, Ref
from history.kubernetes.trimming.trimmer import Trimmer
from history.lifecycle.workload.facts.reading import is_pending_event
from ingest.files.records import DamagedRecordError, Record, decode

REPORTER = "kueue-log"

_REMEMBERED = 100_000
# Kueue logs why a Workload waits each time that it tries, which can be many times a second.
_REPEAT_SECONDS = 600


class _Line(Kept):
    ts: str | float
    msg: str
    type: str = ""
    reason: str = ""
    # Since 0.18 the Event's text is in `note`, and its object's kind stands beside the object.
    object: Ref | None = None
    note: str | None = None
    kind: str = ""
    api_version: str = ""
    # On the scheduler's line "Preempted".
    workload: Ref | None = None
    preempting_workload: Ref | None = None
    target_workload: Ref | None = None
    message: str = ""


_LINE = msgspec.json.Decoder(_Line)


class KueueLog:
    def __init__(self, trimmer: Trimmer) -> None:
        self._trimmer = trimmer
        self._last_told: dict[tuple[str, str], tuple[int, datetime]] = {}

    def event(self, record: Record) -> Event | None:
        outline = record.outline
        if outline.type in ("Normal", "Warning") and outline.object:
            event = _recorded_event(decode(_LINE, record.text))
        elif bytes(outline.msg) == b'"Preempted"':
            event = _preemption(decode(_LINE, record.text))
        else:
            return None
        if not event or self._repeats(event):
            return None
        # The same line in another file, in any form, is the same Event.
        event.uid = "log-" + sha256(msgspec.json.encode(_essence(event))).hexdigest()[:32]
        return self._trimmer.trim_event(event)

    def _repeats(self, event: Event) -> bool:
        if event.regarding.kind != "Workload":
            return False
        if len(self._last_told) >= _REMEMBERED:
            self._last_told.clear()
        key = event.regarding.namespace, event.regarding.name
        told = hash((event.reason, event.message, event.first_at.timestamp() // _REPEAT_SECONDS))
        last, last_at = self._last_told.get(key, (None, event.first_at))
        # A log store can give the newest line first, and it is the oldest that must stay.
        repeats = last == told and last_at <= event.first_at and is_pending_event(event)
        self._last_told[key] = told, event.first_at
        return repeats


def _essence(event: Event) -> tuple[object, ...]:
    about = event.regarding
    return event.first_at, about.kind, about.namespace, about.name, event.reason, event.message, event.related


def _recorded_event(line: _Line) -> Event | None:
    if not line.object or not line.object.name or not line.reason:
        return None
    about = replace(
        line.object,
        kind=line.object.kind or line.kind,
        api_version=line.object.api_version or line.api_version,
    )
    message = line.msg if line.note is None else line.note
    return Event(
        "", about, _time(line), type=line.type, reason=line.reason, message=message, reporter=REPORTER
    )


def _preemption(line: _Line) -> Event | None:
    victim, preemptor = line.target_workload, line.preempting_workload or line.workload
    if not victim or not victim.name:
        return None
    event = Event(
        "", _workload(victim), _time(line), reason=PREEMPTED, message=line.message, reporter=REPORTER
    )
    if preemptor:
        parsed = parse_preemption(line.message)
        event.related = _workload(preemptor, parsed.preemptor_uid if parsed else None)
    return event


def _workload(named: Ref, uid: str | None = None) -> Ref:
    return Ref("Workload", named.namespace, named.name, uid or "")


def _time(line: _Line) -> datetime:
    """In any of zap's encodings: RFC 3339, ISO 8601, or seconds, milliseconds or nanoseconds since 1970."""
    try:
        if isinstance(line.ts, str) and ":" in line.ts:
            moment = datetime.fromisoformat(line.ts)
            if moment.tzinfo:
                return moment.astimezone(UTC)
        number = float(line.ts)
        return datetime.fromtimestamp(number / (1e9 if number > 1e17 else 1e3 if number > 1e11 else 1), UTC)
    except (ValueError, OverflowError, OSError):
        raise DamagedRecordError("its `ts` is not a time with a zone") from None
