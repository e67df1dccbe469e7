"""Cuts raw Kubernetes JSON down to the allow-list. Every source goes through here."""

from datetime import datetime
from functools import reduce
from typing import Any

import msgspec
from msgspec import Raw

from history.kubernetes.events import Event
from history.kubernetes.kinds import KINDS, KUEUE_GROUP, SETTINGS, Kind, by_group_and_name, group_of
from history.kubernetes.messages.commands import without_commands
from history.kubernetes.objects import (
    STATES,
    Condition,
    Config,
    FairSharing,
    Instant,
    Kept,
    Metadata,
    Owner,
    Pod,
    PodSpec,
    PodStatus,
    Ref,
    State,
    TemplateMetadata,
    Workload,
    ref_to,
)
from history.kubernetes.rules import Rules, matches
from history.kubernetes.trimming import settings
from history.kubernetes.trimming.decoding import MalformedObjectError, cleaned, convert, decode
from history.kubernetes.trimming.exclusion import (
    exclude_from_config,
    exclude_from_event,
    without_excluded_names,
)
from history.kubernetes.trimming.forms import (
    RawEvent,
    RawOwner,
    decode_owner,
    event_of,
    form_of,
    is_deployment,
    owner_of,
)
from history.times import plausible

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class _Write(Kept):
    manager: str = ""
    subresource: str = ""
    time: Instant | None = None
    fields_v1: dict[str, Any] | None = None


class Trimmer:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self._kinds = by_group_and_name(rules.extra_kinds + KINDS)
        self._kept_annotations = ("kueue.x-k8s.io/*", "*.kueue.x-k8s.io/*", *rules.keep_annotations)
        self._filters_namespaces = rules.filters_namespaces

    def kind_of(self, api_version: str, name: str) -> Kind | None:
        return self._kinds.get((group_of(api_version), name))

    def trim(self, kind: Kind, api_version: str, raw: bytes | Raw) -> State | Event | None:
        """What is kept of one object, or None if the rules leave it out."""
        if form := form_of(kind):
            decoded = decode_owner(raw) if form is RawOwner else decode(raw, form)
            return self.trim_decoded(kind, api_version, decoded)
        state = self._config_or_deployment(kind, raw)
        return state and self._trim_state(api_version, state)

    def trim_decoded(self, kind: Kind, api_version: str, decoded: Kept) -> State | Event | None:
        """As `trim`, for an object that was decoded as `form_of` its kind."""
        if isinstance(decoded, RawEvent):
            return self.trim_event(event_of(decoded))
        if isinstance(decoded, RawOwner):
            return self._trim_state(api_version, owner_of(kind, decoded))
        if isinstance(decoded, Workload):
            for pod_set in decoded.spec.pod_sets:
                self._trim_metadata(pod_set.template.metadata)
                _trim_volumes(pod_set.template.spec)
        else:
            assert isinstance(decoded, Pod)
            _trim_volumes(decoded.spec)
        decoded.kind = kind.name
        return self._trim_state(api_version, decoded)

    def trim_event(self, event: Event) -> Event | None:
        event.message = without_commands(event.message)
        return event if not self._filters_namespaces or exclude_from_event(event, self.rules) else None

    def retrim(self, seen: object, about: Ref) -> bool:
        """Applies these rules to what was trimmed under other rules. Returns whether it is still kept."""
        if isinstance(seen, Event):
            return self.trim_event(seen) is not None
        if isinstance(seen, STATES):
            self._drop_labels(seen.metadata)
            self._trim_texts(seen)
        if isinstance(seen, Workload):
            for pod_set in seen.spec.pod_sets:
                self._drop_labels(pod_set.template.metadata)
        return self.rules.records(about)

    def _trim_state(self, api_version: str, state: State) -> State | None:
        if self._filters_namespaces and not self.rules.records(ref_to(state)):
            return None
        state.api_version = api_version
        self._trim_metadata(state.metadata)
        self._trim_texts(state)
        return state

    def _config_or_deployment(self, kind: Kind, raw: bytes | Raw) -> State | None:
        if is_deployment(kind):
            owner = owner_of(kind, decode_owner(raw))
            if not self.rules.holds_settings(kind, owner.metadata.namespace, owner.metadata.name):
                return owner
            if kind.shape == "owner":
                return None
        try:
            return self._config(kind, decode(raw, dict))
        except (msgspec.ValidationError, AttributeError, LookupError, TypeError) as error:
            raise MalformedObjectError(f"not a valid {kind.name}: {error}") from None

    def _config(self, kind: Kind, whole: dict[str, Any]) -> Config | None:
        # Most of the object, and not worth cleaning.
        managed_fields = whole["metadata"].pop("managedFields", None) or []
        config = Config(kind.name, convert(whole["metadata"], Metadata))
        if isinstance(status := whole.get("status"), dict):
            kept = (path.split(".")[1] for path in kind.keep if path.startswith("status."))
            whole["status"] = {
                key: status[key] for key in ("conditions", "fairSharing", *kept) if key in status
            }
        whole = cleaned({key: value for key, value in whole.items() if key != "metadata"})
        if kind.shape == "settings":
            if not self.rules.holds_settings(kind, config.metadata.namespace, config.metadata.name):
                return None
            config.kind, config.spec = SETTINGS, settings.READERS[kind.name](whole)
            if kind.name == "Lease":
                # Each renewal is a write, so its time would make each a change.
                return config
        else:
            config.spec = _pick(whole, kind.keep)
            conditions = whole.get("status", {}).get("conditions", [])
            config.conditions = msgspec.convert(conditions, list[Condition])
            if kind.group == KUEUE_GROUP and (shares := whole.get("status", {}).get("fairSharing")):
                config.fair_sharing = msgspec.convert(shares, FairSharing)
        config.written_at, config.manager = _last_edit(msgspec.convert(managed_fields, list[_Write]))
        return config

    def _trim_texts(self, state: State) -> None:
        """A controller copies a runtime's or the API server's message into the status of its object."""
        status = state.status if isinstance(state, (Workload, Pod)) else state
        own = [status] if isinstance(status, (PodStatus, Owner)) else []
        checks = state.status.admission_checks if isinstance(state, Workload) else []
        for holder in (*status.conditions, *own, *checks):
            if holder.message:
                holder.message = without_commands(holder.message)
                if self._filters_namespaces:
                    holder.message = without_excluded_names(holder.message, self.rules)
        if self._filters_namespaces and isinstance(state, Config):
            exclude_from_config(state, self.rules)

    def _trim_metadata(self, metadata: Metadata | TemplateMetadata) -> None:
        if metadata.annotations:
            metadata.annotations = {
                key: value
                for key, value in metadata.annotations.items()
                if key != _LAST_APPLIED and matches(key, self._kept_annotations)
            }
        self._drop_labels(metadata)

    def _drop_labels(self, metadata: Metadata | TemplateMetadata) -> None:
        if dropped := self.rules.drop_labels:
            metadata.labels = {
                key: value for key, value in metadata.labels.items() if not matches(key, dropped)
            }


def _last_edit(writes: list[_Write]) -> tuple[datetime | None, str]:
    """When more than its metadata or status was last written, and by which field manager."""
    edits = [
        (at, write.manager)
        for write in writes
        if (at := plausible(write.time))
        and not write.subresource
        and (write.fields_v1 or {}).keys() - {"f:metadata", "f:status"}
    ]
    last = max((at for at, _ in edits), default=None)
    managers = {manager for at, manager in edits if at == last}
    # Two managers in one second cannot be told apart.
    return last, managers.pop() if len(managers) == 1 else ""


def _pick(whole: dict[str, Any], paths: tuple[str, ...]) -> dict[str, Any]:
    if paths == ("spec",):
        return msgspec.convert(whole.get("spec", {}), dict[str, Any])
    picked = {}
    for path in paths:
        *parents, key = path.split(".")
        holder = reduce(lambda outer, parent: outer.get(parent, {}), parents, whole)
        if key in holder:
            picked[key] = holder[key]
    return picked


def _trim_volumes(spec: PodSpec) -> None:
    if spec.volumes:
        spec.volumes = [each for each in spec.volumes if each.persistent_volume_claim or each.ephemeral]
