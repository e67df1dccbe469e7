"""Writes records as log shippers and log stores do. Each writer takes pairs of a time and a record."""

import json
from datetime import datetime, timedelta

from history.times import EPOCH
from tests.support.files import as_lines, as_pretty, as_yaml


def nanoseconds(time):
    return str((datetime.fromisoformat(time) - EPOCH) // timedelta(microseconds=1) * 1000)


def _kindless(event):
    return {key: value for key, value in event.items() if key not in ("kind", "apiVersion")}


def exported_event(event, annotations=None):
    about = event["involvedObject"] | {"labels": {"a": "b"}, "annotations": annotations or {}}
    return _kindless(event) | {"involvedObject": about, "clusterName": ""}


def event_exporter(pairs):
    own = {"level": "info", "time": "2026-03-01T12:00:00Z", "message": "Registering sink"}
    return as_lines([own, *(exported_event(event) for _, event in pairs)])


def eventrouter(pairs):
    return as_lines({"verb": "ADDED", "event": _kindless(event)} for _, event in pairs)


def eventrouter_glog(pairs):
    lines = eventrouter(pairs).splitlines(keepends=True)
    prefix = b"I0301 12:00:00.000000       1 glogsink.go:42] "
    return b"".join(prefix + line for line in [b"Starting EventRouter\n", *lines])


def _any_value(value):
    if isinstance(value, dict):
        return {"kvlistValue": {"values": _key_values(value)} if value else {}}
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(_any_value, value))} if value else {}}
    if type(value) is int:
        return {"intValue": str(value)}
    names = {str: "stringValue", bool: "boolValue", float: "doubleValue"}
    return {} if value is None else {names[type(value)]: value}


def _key_values(mapping):
    return [{"key": key, "value": _any_value(value)} for key, value in mapping.items()]


def _resource_logs(resource, records):
    return {"resource": {"attributes": _key_values(resource)}, "scopeLogs": [{"logRecords": records}]}


def k8sobjects(pairs):
    """In one batch."""
    records = [{"observedTimeUnixNano": nanoseconds(at), "body": _any_value(body)} for at, body in pairs]
    return as_lines([{"resourceLogs": [_resource_logs({}, records)]}])


def k8s_events(pairs):
    return as_lines({"resourceLogs": [_taken_apart(event)]} for _, event in pairs)


def _taken_apart(event):
    about, metadata = event["involvedObject"], event["metadata"]
    resource = {f"k8s.object.{key}": about.get(key, "") for key in ("kind", "name", "uid")}
    attributes = {
        "k8s.event.reason": event["reason"],
        "k8s.event.start_time": metadata["creationTimestamp"].replace("T", " ").replace("Z", " +0000 UTC"),
        "k8s.event.name": metadata["name"],
        "k8s.event.uid": metadata["uid"],
        "k8s.namespace.name": about.get("namespace", ""),
    }
    record = {
        "timeUnixNano": nanoseconds(event.get("eventTime") or event["lastTimestamp"]),
        "severityText": event["type"],
        "body": _any_value(event.get("message", "")),
        "attributes": _key_values(
            attributes | ({"k8s.event.count": event["count"]} if event.get("count") else {})
        ),
    }
    return _resource_logs(resource | {"k8s.object.api_version": about.get("apiVersion", "")}, [record])


def logcli(pairs):
    return as_lines({"labels": {}, "line": json.dumps(each), "timestamp": at} for at, each in reversed(pairs))


def query_range(pairs):
    """Newest first, and in two streams."""
    values = [[nanoseconds(at), json.dumps(each)] for at, each in reversed(pairs)]
    streams = [{"stream": {"pod": str(half)}, "values": values[half::2]} for half in (0, 1)]
    return as_lines(
        [{"status": "success", "data": {"resultType": "streams", "result": streams, "stats": {}}}]
    )


def _log_entries(pairs):
    floated = ((at, json.loads(json.dumps(each), parse_int=float)) for at, each in reversed(pairs))
    return [{"insertId": "a", "jsonPayload": each, "timestamp": at} for at, each in floated]


def cloud_logging(pairs):
    return as_pretty(_log_entries(pairs))


def cloud_logging_yaml(pairs):
    return b"---\n" + as_yaml(*_log_entries(pairs))


def cloudwatch(pairs):
    events = [{"timestamp": int(nanoseconds(at)) // 10**6, "message": json.dumps(each)} for at, each in pairs]
    return as_pretty({"events": events, "searchedLogStreams": []})


def cloudwatch_export(pairs):
    return "".join(f"{at} {json.dumps(each)}\n" for at, each in pairs).encode()


def gke_audit_entry(event):
    target = event["objectRef"]
    namespace = f"namespaces/{target['namespace']}" if target.get("namespace") else ""
    path = [target.get("apiGroup") or "core", target["apiVersion"], namespace, target["resource"]]
    path += [target.get("name"), target.get("subresource")]
    payload = {
        "authenticationInfo": {"principalEmail": event["user"]["username"]},
        "methodName": f"io.k8s.{target['resource']}.{event['verb']}",
        "resourceName": "/".join(filter(None, path)),
        "serviceName": "k8s.io",
        "status": {} if event["responseStatus"]["code"] < 300 else {"code": 7},
        "request": event.get("requestObject"),
        "response": event.get("responseObject"),
    }
    operation = {"id": event["auditID"], "first": True, "last": True}
    labels = {"command.gke.io/dryRun": "All"} if "dryRun=" in event["requestURI"] else {}
    return {
        "operation": operation,
        "labels": labels,
        "protoPayload": payload,
        "timestamp": event["stageTimestamp"],
    }


def gke_audit(pairs):
    return as_pretty([gke_audit_entry(event) for _, event in reversed(pairs) if "objectRef" in event])
