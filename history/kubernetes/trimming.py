"""Cuts raw Kubernetes JSON down to the allow-list. Every source goes through here."""

from functools import reduce
from typing import Any

import msgspec
from msgspec import Raw, field

from history.kubernetes import settings
from history.kubernetes.decoding import MalformedObjectError, cleaned, convert, decode
from history.kubernetes.events import Event
from history.kubernetes.exclusion import exclude_from_config, exclude_from_event, without_excluded_names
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
)
from history.kubernetes.rules import Rules, matches
from history.times import plausible

__all__ = ["MalformedObjectError", "Rules", "Trimmer", "form_of"]

_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class _Identity(Kept):
    name: str
    uid: str
    namespace: str = ""
    resource_version: str = ""
    creation_timestamp: Instant | None = None


class _Source(Kept):
    component: str = ""
    host: str = ""


class _Series(Kept):
    count: int = 1
    last_observed_time: Instant | None = None


class _RawEvent(Kept):
    """The fields of core/v1 and of events.k8s.io/v1 together."""

    metadata: _Identity
    involved_object: Ref | None = None
    regarding: Ref | None = None
    related: Ref | None = None
    type: str = "Normal"
    reason: str = ""
    message: str = ""
    note: str = ""
    source: _Source | None = None
    deprecated_source: _Source | None = None
    reporting_component: str = ""
    reporting_controller: str = ""
    event_time: Instant | None = None
    first_timestamp: Instant | None = None
    deprecated_first_timestamp: Instant | None = None
    last_timestamp: Instant | None = None
    deprecated_last_timestamp: Instant | None = None
    count: int = 0
    deprecated_count: int = 0
    series: _Series | None = None


class _Suspension(Kept):
    suspend: bool | None = None


class _OwnerSpec(Kept):
    suspend: bool | None = None
    run_policy: _Suspension | None = None
    # A RayService's. Newer releases of Kueue use its `suspend` instead.
    ray_cluster_config: _Suspension | None = None


class _ApplicationState(Kept):
    state: Any = None
    error_message: Any = None


class _OwnerStatus(Kept):
    """Each operator has its own words for these, and some use an object where others use text."""

    conditions: list[Condition] = []
    job_deployment_status: Any = None
    terminal_state: Any = None
    state: Any = None
    phase: Any = None
    job_status: Any = None
    reason: Any = None
    message: Any = None
    restarts: Any = None
    resetting_count: Any = None
    application_state: _ApplicationState = field(default_factory=_ApplicationState)


class _RawOwner(Kept):
    metadata: Metadata
    spec: _OwnerSpec = field(default_factory=_OwnerSpec)
    status: _OwnerStatus = field(default_factory=_OwnerStatus)


class _Write(Kept):
    manager: str = ""
    subresource: str = ""
    time: Instant | None = None
    fields_v1: dict[str, Any] | None = None


_FORMS: dict[str, type[Kept]] = {"event": _RawEvent, "workload": Workload, "pod": Pod, "owner": _RawOwner}


def form_of(kind: Kind) -> type[Kept] | None:
    """What its objects are decoded as, if that is known before one is read."""
    return None if _is_deployment(kind) else _FORMS.get(kind.shape)


def _is_deployment(kind: Kind) -> bool:
    return kind.name == "Deployment" and kind.group == "apps"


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
            decoded = _decode_owner(raw) if form is _RawOwner else decode(raw, form)
            return self.trim_decoded(kind, api_version, decoded)
        state = self._config_or_deployment(kind, raw)
        return state and self._trim_state(kind, api_version, state)

    def trim_decoded(self, kind: Kind, api_version: str, decoded: Kept) -> State | Event | None:
        """As `trim`, for an object that was decoded as `form_of` its kind."""
        if isinstance(decoded, _RawEvent):
            return self.trim_event(_event(decoded))
        if isinstance(decoded, _RawOwner):
            return self._trim_state(kind, api_version, _owner(kind, decoded))
        if isinstance(decoded, Workload):
            for pod_set in decoded.spec.pod_sets:
                self._trim_metadata(pod_set.template.metadata)
                _trim_volumes(pod_set.template.spec)
        else:
            assert isinstance(decoded, Pod)
            _trim_volumes(decoded.spec)
        decoded.kind = kind.name
        return self._trim_state(kind, api_version, decoded)

    def trim_event(self, event: Event) -> Event | None:
        event.message = without_commands(event.message)
        return event if not self._filters_namespaces or exclude_from_event(event, self.rules) else None

    def retrim(self, seen: object, about: Ref) -> bool:
        """Applies the rules to what was trimmed under others. Returns whether it is still kept."""
        if isinstance(seen, Event):
            return self.trim_event(seen) is not None
        if isinstance(seen, STATES):
            self._drop_labels(seen.metadata)
            self._trim_texts(seen)
        if isinstance(seen, Workload):
            for pod_set in seen.spec.pod_sets:
                self._drop_labels(pod_set.template.metadata)
        namespace = about.name if about.kind == "Namespace" else about.namespace
        return about.kind == SETTINGS or self.rules.records_namespace(namespace)

    def _trim_state(self, kind: Kind, api_version: str, state: State) -> State | None:
        metadata = state.metadata
        if self._filters_namespaces and state.kind != SETTINGS:
            namespace = metadata.name if kind.name == "Namespace" else metadata.namespace
            if not self.rules.records_namespace(namespace):
                return None
        state.api_version = api_version
        self._trim_metadata(metadata)
        self._trim_texts(state)
        return state

    def _config_or_deployment(self, kind: Kind, raw: bytes | Raw) -> State | None:
        if _is_deployment(kind):
            owner = _owner(kind, _decode_owner(raw))
            if not self._is_kueues(kind, owner.metadata):
                return owner
            if kind.shape == "owner":
                return None
        try:
            return self._config(kind, decode(raw, dict))
        except (msgspec.ValidationError, AttributeError, LookupError, TypeError) as error:
            raise MalformedObjectError(f"not a valid {kind.name}: {error}") from None

    def _is_kueues(self, kind: Kind, metadata: Metadata) -> bool:
        return (metadata.namespace, metadata.name) == (
            self.rules.kueue_namespace,
            self.rules.settings_name(kind),
        )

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
            if not self._is_kueues(kind, config.metadata):
                return None
            config.kind, config.spec = SETTINGS, settings.READERS[kind.name](whole)
            if kind.name == "Lease":
                # Each renewal is a write.
                return config
        else:
            config.spec = _pick(whole, kind.keep)
            conditions = whole.get("status", {}).get("conditions", [])
            config.conditions = msgspec.convert(conditions, list[Condition])
            if kind.group == KUEUE_GROUP and (shares := whole.get("status", {}).get("fairSharing")):
                config.fair_sharing = msgspec.convert(shares, FairSharing)
        writes = [
            (write.time, write.manager)
            for write in msgspec.convert(managed_fields, list[_Write])
            if write.time
            and plausible(write.time)
            and not write.subresource
            and (write.fields_v1 or {}).keys() - {"f:metadata", "f:status"}
        ]
        if writes:
            config.written_at = max(writes)[0]
            managers = {manager for time, manager in writes if time == config.written_at}
            # Two managers in one second cannot be told apart.
            config.manager = managers.pop() if len(managers) == 1 else ""
        return config

    def _trim_texts(self, state: State) -> None:
        """A controller copies a runtime's or the API server's message into the status of its object."""
        status = state.status if isinstance(state, (Workload, Pod)) else state
        own = [status] if isinstance(status, (PodStatus, Owner)) else []
        for holder in (*status.conditions, *own):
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
        if self.rules.drop_labels:
            self._drop_labels(metadata)

    def _drop_labels(self, metadata: Metadata | TemplateMetadata) -> None:
        if dropped := self.rules.drop_labels:
            metadata.labels = {
                key: value for key, value in metadata.labels.items() if not matches(key, dropped)
            }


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


def _event(raw: _RawEvent) -> Event:
    metadata = raw.metadata
    last = plausible(raw.last_timestamp or raw.deprecated_last_timestamp)
    first = plausible(raw.event_time) or plausible(raw.first_timestamp or raw.deprecated_first_timestamp)
    first = first or last or plausible(metadata.creation_timestamp)
    if first is None:
        raise MalformedObjectError("an Event with no time at all")
    count = raw.count or raw.deprecated_count
    if raw.series:
        last, count = plausible(raw.series.last_observed_time) or last, raw.series.count
    source = raw.source or raw.deprecated_source or _Source()
    return Event(
        uid=metadata.uid,
        regarding=raw.involved_object or raw.regarding or Ref(namespace=metadata.namespace),
        first_at=first,
        name=metadata.name,
        resource_version=metadata.resource_version,
        type=raw.type,
        reason=raw.reason,
        message=raw.message or raw.note,
        reporter=raw.reporting_component or raw.reporting_controller or source.component,
        host=source.host,
        related=raw.related,
        repeated_at=last if last and last > first else None,
        count=min(count, 2**31 - 1) if count > 1 else 1,
        series=raw.series is not None,
    )


def _decode_owner(raw: bytes | Raw) -> _RawOwner:
    """A job of any kind can be watched. Whatever its spec and status look like, it still links its Pods."""
    try:
        return decode(raw, _RawOwner)
    except MalformedObjectError:
        return _RawOwner(convert(decode(raw, dict).get("metadata"), Metadata))


def _owner(kind: Kind, raw: _RawOwner) -> Owner:
    if kind.group == "apps":
        return Owner(kind.name, raw.metadata, conditions=raw.status.conditions)
    spec, status = raw.spec, raw.status
    suspend = spec.suspend
    for part in spec.run_policy, spec.ray_cluster_config:
        if part and part.suspend is not None:
            suspend = suspend or part.suspend
    restarts, spark = status.restarts or status.resetting_count, status.application_state
    states = status.job_deployment_status, status.terminal_state, status.state, status.phase, spark.state
    return Owner(
        kind.name,
        raw.metadata,
        suspend=suspend,
        state=_first_text(*states),
        reason=_first_text(status.reason, status.job_status),
        message=_first_text(status.message, spark.error_message),
        restarts=restarts if type(restarts) is int else 0,
        conditions=status.conditions,
    )


def _first_text(*values: Any) -> str:
    for value in values:
        if value and isinstance(value, str):
            return value
    return ""
