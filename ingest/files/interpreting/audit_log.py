"""Reads the API server's audit log: who wrote what, and the object that each write returned."""

from typing import Any
from urllib.parse import parse_qs

import msgspec
from msgspec import Raw, field

from history.journal.observations import Absence, Action, ChangeType, Observation
from history.kubernetes.kinds import SETTINGS, Kind
from history.kubernetes.objects import STATES, Instant, Kept, Ref
from history.kubernetes.trimming.forms import is_deployment
from history.kubernetes.trimming.trimmer import Trimmer
from ingest.files.records import decode
from ingest.unchanged import UnchangedFilter

_WRITES = ("create", "update", "patch", "delete")


class _User(Kept):
    username: str = ""


class _Target(Kept):
    resource: str = ""
    api_group: str = ""
    api_version: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""
    subresource: str = ""


class _Status(Kept):
    code: int = 0


class _Entry(Kept):
    audit_id: str = field(name="auditID")
    stage: str
    verb: str
    user: _User
    request_received_timestamp: Instant
    stage_timestamp: Instant
    request_uri: str = field(default="", name="requestURI")
    impersonated_user: _User | None = None
    object_ref: _Target | None = None
    response_status: _Status | None = None
    request_object: Raw = Raw()
    response_object: Raw = Raw()


class _Options(Kept):
    """A deletion or an eviction asks for a dry run in its body."""

    dry_run: list[str] | None = None
    delete_options: "_Options | None" = None


class _Identity(Kept):
    name: str = ""
    uid: str = ""
    resource_version: str = ""
    finalizers: list[str] | None = None
    deletion_grace_period_seconds: int | None = None


class _Response(Kept):
    kind: str = ""
    api_version: str = ""
    metadata: _Identity = field(default_factory=_Identity)
    # In a Status: what was deleted.
    details: _Identity | None = None


_ENTRY = msgspec.json.Decoder(_Entry)
_OPTIONS: "msgspec.json.Decoder[Any]" = msgspec.json.Decoder(_Options | None)
_RESPONSE: "msgspec.json.Decoder[Any]" = msgspec.json.Decoder(_Response | None)


class AuditLog:
    def __init__(self, trimmer: Trimmer) -> None:
        self._trimmer, self._rules = trimmer, trimmer.rules
        self._kinds = {
            (kind.group, kind.plural or f"{kind.name.lower()}s"): kind for kind in self._rules.kinds
        }
        self._kinds["events.k8s.io", "events"] = self._kinds["", "events"]
        self._status_writes = UnchangedFilter()

    def observations(self, text: bytes, *, in_order: bool = True) -> list[Observation]:
        """A status write that changes nothing is skipped, but only if the log is `in_order`."""
        entry = decode(_ENTRY, text)
        target = entry.object_ref
        kind = target and self._kinds.get((target.api_group, target.resource))
        if not target or not kind or not _took_effect(entry):
            return []
        if target.subresource not in ("", "status", "eviction"):
            return []
        if is_deployment(kind) and not self._rules.holds_settings(kind, target.namespace, target.name):
            kind = kind._replace(shape="owner")
        routine = target.subresource == "status" and entry.user.username.startswith("system:")
        if kind.name == "Lease" or (routine and kind.shape in ("config", "settings")):
            return []
        response = decode(_RESPONSE, entry.response_object or b"null") or _Response()
        has_object = response.kind == kind.name
        identity = response.metadata if has_object else response.details or _Identity()
        # A finalizer or a grace period keeps an object after the request to delete it.
        gone = entry.verb == "delete" and not (identity.finalizers or identity.deletion_grace_period_seconds)
        found = []
        if has_object and not gone:
            seen = self._trimmer.trim(kind, response.api_version, entry.response_object)
            repeats = (
                in_order and isinstance(seen, STATES) and self._status_writes.repeats(seen, deleted=False)
            )
            if seen and not (routine and repeats):
                change: ChangeType = "ADDED" if entry.verb == "create" else "MODIFIED"
                found.append(Observation("audit", entry.stage_timestamp, seen, change))
        ref = None if routine else self._ref(kind, target, identity)
        if ref:
            received_at = entry.request_received_timestamp
            action = Action(entry.audit_id, ref, _who(entry), entry.verb, received_at, target.subresource)
            action.resource_version = identity.resource_version
            found.append(Observation("audit", entry.stage_timestamp, action))
            if gone and identity.uid:
                found.append(Observation("audit", entry.stage_timestamp, Absence(ref, received_at)))
        return found

    def _ref(self, kind: Kind, target: _Target, identity: _Identity) -> Ref | None:
        """None if the rules leave the object out, or if the log does not give its generated name."""
        name = target.name or identity.name
        if kind.shape == "settings":
            wanted = self._rules.holds_settings(kind, target.namespace, name)
        else:
            wanted = self._rules.records_namespace(name if kind.name == "Namespace" else target.namespace)
        if not wanted or not name or kind.shape == "event":
            return None
        return Ref(
            SETTINGS if kind.shape == "settings" else kind.name,
            target.namespace if kind.namespaced else "",
            name,
            identity.uid or target.uid,
            f"{target.api_group}/{target.api_version}".removeprefix("/"),
        )


def _took_effect(entry: _Entry) -> bool:
    succeeded = entry.response_status and 200 <= entry.response_status.code < 300
    if entry.stage != "ResponseComplete" or entry.verb not in _WRITES or not succeeded:
        return False
    if "dryRun" in parse_qs(entry.request_uri.partition("?")[2]):
        return False
    if entry.verb == "delete" or (entry.object_ref and entry.object_ref.subresource == "eviction"):
        options = decode(_OPTIONS, entry.request_object or b"null") or _Options()
        return not (options.delete_options or options).dry_run
    return True


def _who(entry: _Entry) -> str:
    user, impersonated = entry.user.username, entry.impersonated_user
    return f"{user} as {impersonated.username}" if impersonated and impersonated.username else user
