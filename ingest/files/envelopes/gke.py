"""Turns an entry of GKE's audit log back into the API server's own."""

from collections.abc import Iterator

from ingest.files.envelopes.contents import Content, Fields

_DRY_RUN = "command.gke.io/dryRun"


def audit_event(entry: Fields) -> Iterator[Content]:
    payload, operation = entry["protoPayload"], entry.get("operation") or {"last": True}
    if payload.get("serviceName", "k8s.io") != "k8s.io" or _DRY_RUN in (entry.get("labels") or {}):
        return
    # The code is gRPC's, and 0 is often left out.
    failed = int((payload.get("status") or {}).get("code") or 0)
    target = _target(payload.get("resourceName") or "")
    if failed or not target or (operation.get("first") and not operation.get("last")):
        return
    event = {
        "auditID": operation.get("id") or entry["insertId"],
        "stage": "ResponseComplete",
        "verb": payload["methodName"].rpartition(".")[2],
        "user": {"username": (payload.get("authenticationInfo") or {}).get("principalEmail", "")},
        "objectRef": target,
        "responseStatus": {"code": 200},
        "requestObject": payload.get("request"),
        "responseObject": payload.get("response"),
        "requestReceivedTimestamp": entry["timestamp"],
        "stageTimestamp": entry["timestamp"],
    }
    yield Content(event)


def _target(resource_name: str) -> Fields | None:
    """From GROUP/VERSION[/namespaces/NAMESPACE]/RESOURCE[/NAME[/SUBRESOURCE]]."""
    parts = resource_name.split("/")
    if len(parts) < 3:
        return None
    group, version, *path = parts
    target = {"apiGroup": "" if group == "core" else group, "apiVersion": version}
    if path[0] == "namespaces" and len(path) > 2 and path[2] not in ("status", "finalize"):
        target["namespace"], path = path[1], path[2:]
    return target | dict(zip(("resource", "name", "subresource"), path, strict=False))
