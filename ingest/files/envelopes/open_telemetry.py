"""Reads OTLP's JSON, and puts together the Events that the k8s_events receiver took apart."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from ingest.files.envelopes.contents import Content, Fields, since_epoch

# What Go's zero time becomes as unsigned nanoseconds.
_NO_TIME = 11651379494838206464
# client-go ends an Event's name with the nanosecond in which it first happened.
_NAMED_TIME = re.compile(r"\.([0-9a-f]{16})$")
_LONGEST_REPEATED = timedelta(days=30)


def log_records(request: Fields) -> Iterator[Content]:
    """Each with plain values, and with the attributes of its resource."""
    for resource_logs in request["resourceLogs"]:
        resource = _mapping((resource_logs.get("resource") or {}).get("attributes"))
        for scope_logs in resource_logs.get("scopeLogs") or ():
            for record in scope_logs.get("logRecords") or ():
                happened_at = _time(record.get("timeUnixNano"))
                plain = {
                    "body": _plain(record.get("body")),
                    "attributes": resource | _mapping(record.get("attributes")),
                    "severity": record.get("severityText"),
                    "happenedAt": happened_at,
                }
                yield Content(plain, happened_at or _time(record.get("observedTimeUnixNano")))


def event(record: Fields) -> Iterator[Content]:
    attributes = record["attributes"]
    name, count = attributes["k8s.event.name"], attributes.get("k8s.event.count") or 1
    at = datetime.fromisoformat(record["happenedAt"]) if record.get("happenedAt") else None
    if at and at.microsecond and count > 1:
        # A repeat in a series. Without the exact start of the series, it would pass for another Event.
        return
    first_at = at if at and count == 1 else _first_time(name, attributes["k8s.event.start_time"])
    whole = {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "uid": attributes["k8s.event.uid"]},
        "involvedObject": {
            "kind": attributes["k8s.object.kind"],
            "namespace": attributes.get("k8s.namespace.name"),
            "name": attributes["k8s.object.name"],
            "uid": attributes.get("k8s.object.uid"),
            "apiVersion": attributes.get("k8s.object.api_version"),
        },
        "type": record.get("severity"),
        "reason": attributes["k8s.event.reason"],
        "message": record["body"],
        "source": {"host": attributes.get("k8s.node.name")},
        "reportingComponent": attributes.get("k8s.event.reporting_controller"),
        "firstTimestamp": first_at,
        "lastTimestamp": at,
        "count": count,
    }
    yield Content(whole)


def _first_time(name: str, start_time: str) -> datetime:
    """The receiver gives only when the Event was stored, as in `2026-03-01 12:00:00 +0000 UTC`."""
    stored_at = datetime.fromisoformat("".join(re.split(r" (?=[-+])", start_time.rpartition(" ")[0])))
    named = _NAMED_TIME.search(name)
    named_at = since_epoch(int(named[1], 16)).replace(microsecond=0) if named else stored_at
    return named_at if stored_at - _LONGEST_REPEATED < named_at <= stored_at else stored_at


def _time(nanoseconds: int | str | None) -> datetime | None:
    return since_epoch(nanoseconds) if nanoseconds and int(nanoseconds) not in (0, _NO_TIME) else None


def _mapping(pairs: list[Fields] | None) -> Fields:
    return {str(pair["key"]): _plain(pair.get("value")) for pair in pairs or ()}


def _plain(any_value: Fields | None) -> Any:
    match any_value:
        case {"kvlistValue": mapping}:
            return _mapping(mapping.get("values"))
        case {"arrayValue": array}:
            return [_plain(each) for each in array.get("values") or ()]
        case {"intValue": number}:
            return int(number)
        case {"stringValue": value} | {"boolValue": value} | {"doubleValue": value}:
            return value
    return None
