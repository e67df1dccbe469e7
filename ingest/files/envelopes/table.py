"""The envelopes. One that holds another, as Loki holds an exporter's lines, needs no entry of its own."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, NamedTuple

from ingest.files.envelopes import gke, open_telemetry
from ingest.files.envelopes.contents import Content, Fields, since_epoch


class Envelope(NamedTuple):
    name: str
    # The fields that tell it, with "/" before a field of a field.
    signs: tuple[str, ...]
    # May raise on a record of another shape.
    contents: Callable[[Fields], Iterable[Content]]

    def fits(self, record: Fields) -> bool:
        return all(_has(record, sign) for sign in self.signs)


def _each_of(key: str) -> Callable[[Fields], Iterable[Content]]:
    return lambda record: map(Content, record[key])


def _one(key: str, time_key: str = "timestamp") -> Callable[[Fields], Iterable[Content]]:
    def contents(record: Fields) -> Iterable[Content]:
        at = record.get(time_key)
        return [Content(record[key], datetime.fromisoformat(at) if at else None)]

    return contents


def _event(record: Fields) -> Iterable[Content]:
    """An informer's objects have no kind."""
    return [Content(record | {"apiVersion": "v1", "kind": "Event"})]


def _routed_events(record: Fields) -> Iterable[Content]:
    return [Content(record[key]) for key in ("old_event", "event") if record.get(key)]


def _loki_streams(record: Fields) -> Iterable[Content]:
    for stream in record["data"]["result"]:
        for nanoseconds, line, *_ in stream["values"]:
            yield Content(line, since_epoch(nanoseconds))


def _cloudwatch_event(record: Fields) -> Iterable[Content]:
    return [Content(record["message"], since_epoch(int(record["timestamp"]) * 10**6))]


ENVELOPES = (
    Envelope("kubernetes-event-exporter", ("metadata", "involvedObject"), _event),
    Envelope("an Event exporter", ("metadata", "regarding"), _event),
    Envelope("eventrouter", ("verb", "event"), _routed_events),
    Envelope("an exporter's own log", ("level", "time"), lambda _: []),
    Envelope("OTLP", ("resourceLogs",), open_telemetry.log_records),
    Envelope("the k8s_events receiver", ("body", "attributes/k8s.event.uid"), open_telemetry.event),
    Envelope("the k8sobjects receiver", ("body", "attributes"), lambda record: [Content(record["body"])]),
    Envelope("logcli", ("line", "timestamp"), _one("line")),
    Envelope("Loki", ("data/result",), _loki_streams),
    Envelope("Cloud Logging", ("entries",), _each_of("entries")),
    Envelope("Cloud Logging", ("jsonPayload",), _one("jsonPayload")),
    Envelope("Cloud Logging", ("textPayload",), _one("textPayload")),
    Envelope("GKE's audit log", ("protoPayload",), gke.audit_event),
    Envelope("CloudWatch", ("events",), _each_of("events")),
    Envelope("CloudWatch", ("logEvents",), _each_of("logEvents")),
    Envelope("CloudWatch", ("message", "timestamp"), _cloudwatch_event),
    Envelope("CloudWatch Logs Insights", ("@message",), lambda record: [Content(record["@message"])]),
)

# The arrays in which an envelope holds any number of records. A file is cut inside them.
BATCH_KEYS = ("resourceLogs", "scopeLogs", "logRecords", "result", "values", "entries", "events", "logEvents")


def envelope_of(record: Fields) -> Envelope | None:
    return next((each for each in ENVELOPES if each.fits(record)), None)


def _has(value: Any, path: str) -> bool:
    key, _, rest = path.partition("/")
    return isinstance(value, dict) and key in value and (not rest or _has(value[key], rest))
