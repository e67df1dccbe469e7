"""The envelopes. One that holds another, as Loki holds an exporter's lines, needs no entry of its own."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, NamedTuple

from ingest.files.envelopes import gke, open_telemetry
from ingest.files.envelopes.contents import Content, Fields, since_epoch


class Envelope(NamedTuple):
    name: str
    # The fields that tell it, with "/" before a field of a field. Other programs' lines use the same names,
    # so their types count too.
    fields: dict[str, type]
    # May raise on a record of another shape.
    contents: Callable[[Fields], Iterable[Content]]

    def fits(self, record: Fields) -> bool:
        return all(_has(record, path, shape) for path, shape in self.fields.items())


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
    return [Content(record["message"], since_epoch(record["timestamp"] * 10**6))]


ENVELOPES = (
    Envelope("kubernetes-event-exporter", {"metadata": dict, "involvedObject": dict}, _event),
    Envelope("an Event exporter", {"metadata": dict, "regarding": dict}, _event),
    Envelope("eventrouter", {"verb": str, "event": dict}, _routed_events),
    Envelope("an exporter's own log", {"level": object, "time": object}, lambda _: []),
    Envelope("OTLP", {"resourceLogs": list}, open_telemetry.log_records),
    Envelope(
        "the k8s_events receiver", {"body": object, "attributes/k8s.event.uid": str}, open_telemetry.event
    ),
    Envelope(
        "the k8sobjects receiver",
        {"body": object, "attributes": dict},
        lambda record: [Content(record["body"])],
    ),
    Envelope("logcli", {"line": str, "timestamp": str}, _one("line")),
    Envelope("Loki", {"data/result": list}, _loki_streams),
    Envelope("Cloud Logging", {"entries": list}, _each_of("entries")),
    Envelope("Cloud Logging", {"jsonPayload": dict}, _one("jsonPayload")),
    Envelope("Cloud Logging", {"textPayload": str}, _one("textPayload")),
    Envelope("GKE's audit log", {"protoPayload": dict}, gke.audit_event),
    Envelope("CloudWatch", {"events": list}, _each_of("events")),
    Envelope("CloudWatch", {"logEvents": list}, _each_of("logEvents")),
    Envelope("CloudWatch", {"message": str, "timestamp": int}, _cloudwatch_event),
    Envelope("CloudWatch Logs Insights", {"@message": object}, lambda record: [Content(record["@message"])]),
)

# The arrays in which an envelope holds any number of records. A file is cut inside them.
BATCH_KEYS = ("resourceLogs", "scopeLogs", "logRecords", "result", "values", "entries", "events", "logEvents")


def envelope_of(record: Fields) -> Envelope | None:
    return next((each for each in ENVELOPES if each.fits(record)), None)


def _has(value: Any, path: str, shape: type) -> bool:
    key, _, rest = path.partition("/")
    if not isinstance(value, dict) or key not in value:
        return False
    return _has(value[key], rest, shape) if rest else isinstance(value[key], shape)
