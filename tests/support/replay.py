"""Write a recording's changes to a real API server, as Kueue and the other controllers once did."""

import json
import re
import time
from datetime import UTC, datetime, timedelta

from history.kubernetes.kinds import KUEUE_GROUP, group_of
from tests.support.control_plane import ref
from tests.support.histories import watch_lines

_UID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TIMESTAMP = re.compile(r'"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z)"')
# Finalizers are left out, because no controller runs that would remove them.
_WRITABLE_METADATA = ("name", "namespace", "labels", "annotations", "ownerReferences")
_GENERATED_JOB_LABELS = ("controller-uid", "batch.kubernetes.io/controller-uid")
_MUTABLE = {
    "Job": ("suspend", "parallelism"),
    "Pod": ("schedulingGates", "tolerations", "nodeSelector"),
}


def replay(plane, recording, namespaces, *, pace=0.0):
    """Replay these namespaces, the queues and the priority classes. Returns each recorded UID's new UID.

    `pace` is the seconds spent on a recorded second. Each timestamp becomes the time at which it is first
    written. Pods are bound by the replay, so a running scheduler leaves them alone.
    """
    changes = _changes(recording, set(namespaces))
    versions = {c["object"]["apiVersion"] for c in changes if c["object"]["kind"] == "Workload"}
    for version in versions:
        plane.install_kueue_crds(version.rpartition("/")[2])
    for namespace in namespaces:
        plane.ensure_namespace(namespace)
    player = _Player(plane)
    previous = None
    for change in changes:
        observed = datetime.fromisoformat(change["observedAt"])
        if change["object"]["metadata"].get("namespace"):
            time.sleep(max(0, (observed - (previous or observed)).total_seconds()) * pace)
            previous = observed
        player.play(change["type"], change["object"], observed)
    return player.uids


def _changes(recording, namespaces):
    changes = [c for c in map(json.loads, watch_lines(recording)) if _is_chosen(c["object"], namespaces)]
    # Kinds arrived on separate streams. In etcd's order, an object exists before anything refers to it.
    return sorted(changes, key=lambda change: int(change["object"]["metadata"]["resourceVersion"]))


def _is_chosen(obj, namespaces):
    metadata = obj["metadata"]
    if "namespace" in metadata:
        return metadata["namespace"] in namespaces
    if obj["kind"] == "PriorityClass":
        return not metadata["name"].startswith("system-")
    return group_of(obj["apiVersion"]) == KUEUE_GROUP


class _Player:
    def __init__(self, plane):
        self.plane = plane
        self.uids = {}
        self._times = {}
        self._written = {}

    def play(self, change_type, recorded, observed):
        uid = recorded["metadata"]["uid"]
        obj = self._translated(recorded, observed)
        if uid not in self.uids:
            self.uids[uid] = self._create(obj)["metadata"]["uid"]
            self._written[uid] = obj = self._translated(recorded, observed)
            if obj["kind"] in _MUTABLE:
                self._write_status(obj)
        elif obj != self._written[uid]:
            self._update(obj, self._written[uid])
            self._written[uid] = obj
        if change_type == "DELETED":
            self.plane.delete(obj)
        elif _is_terminating_pod(recorded):
            self.plane.delete(obj, recorded["metadata"]["deletionGracePeriodSeconds"])

    def _create(self, obj):
        if "namespace" not in obj["metadata"] and self.plane.exists(obj):
            return self.plane.replace(obj)
        if obj["kind"] == "Pod":
            obj["spec"]["schedulerName"] = "replay"
        if obj["kind"] == "Job":
            obj["spec"].pop("selector", None)
            for metadata in (obj["metadata"], obj["spec"]["template"]["metadata"]):
                for label in _GENERATED_JOB_LABELS:
                    metadata.get("labels", {}).pop(label, None)
        return self.plane.create(obj)

    def _update(self, obj, before):
        if obj["kind"] == "Event":
            # One that has expired is created anew, as an Event recorder does.
            self.plane.client.put(self.plane.path(obj), json=obj).raise_for_status()
            return
        if obj["kind"] not in _MUTABLE:
            self.plane.replace(obj)
            return
        live = self.plane.get(obj)
        live["metadata"] |= {key: obj["metadata"].get(key) for key in _WRITABLE_METADATA}
        live["spec"] |= {key: obj["spec"].get(key) for key in _MUTABLE[obj["kind"]]}
        self.plane.replace(live)
        if (node := obj["spec"].get("nodeName")) != before["spec"].get("nodeName"):
            binding = ref("v1", "Binding", obj["metadata"]["name"]) | {"target": {"name": node}}
            self.plane.client.post(self.plane.path(obj, "binding"), json=binding).raise_for_status()
        if obj.get("status") != before.get("status"):
            self._write_status(obj)

    def _write_status(self, obj):
        self.plane.patch(obj, [{"op": "add", "path": "/status", "value": obj.get("status", {})}], "status")

    def _translated(self, recorded, observed):
        metadata = {key: value for key, value in recorded["metadata"].items() if key in _WRITABLE_METADATA}
        text = json.dumps(recorded | {"metadata": metadata})
        text = _UID.sub(lambda match: self.uids.get(match[0], match[0]), text)
        return json.loads(_TIMESTAMP.sub(lambda match: self._present(match, observed), text))

    def _present(self, match, observed):
        if match[1] not in self._times:
            ahead = max(timedelta(), datetime.fromisoformat(match[1]) - observed)
            form = '"%Y-%m-%dT%H:%M:%S.%fZ"' if match[2] else '"%Y-%m-%dT%H:%M:%SZ"'
            self._times[match[1]] = (datetime.now(UTC) + ahead).strftime(form)
        return self._times[match[1]]


def _is_terminating_pod(obj):
    """One that the server keeps during its grace period. Any other would go at once, ahead of its time."""
    if obj["kind"] != "Pod" or not obj["metadata"].get("deletionGracePeriodSeconds"):
        return False
    return "nodeName" in obj["spec"] and obj["status"]["phase"] in ("Pending", "Running")
