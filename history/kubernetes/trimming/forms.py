"""The forms in which Events and jobs of any kind are decoded, and what is kept of each."""

from typing import Any

from msgspec import Raw, field

from history.kubernetes.events import Event
from history.kubernetes.kinds import Kind
from history.kubernetes.objects import (
    Condition,
    Instant,
    Kept,
    Metadata,
    Owner,
    Pod,
    Ref,
    Workload,
)
from history.kubernetes.trimming.decoding import MalformedObjectError, convert, decode
from history.times import plausible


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


class RawEvent(Kept):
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


class RawOwner(Kept):
    metadata: Metadata
    spec: _OwnerSpec = field(default_factory=_OwnerSpec)
    status: _OwnerStatus = field(default_factory=_OwnerStatus)


_FORMS: dict[str, type[Kept]] = {"event": RawEvent, "workload": Workload, "pod": Pod, "owner": RawOwner}


def form_of(kind: Kind) -> type[Kept] | None:
    """The type that the kind's objects are decoded as, if that is known before one is read."""
    return None if is_deployment(kind) else _FORMS.get(kind.shape)


def is_deployment(kind: Kind) -> bool:
    return kind.name == "Deployment" and kind.group == "apps"


def event_of(raw: RawEvent) -> Event:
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


def decode_owner(raw: bytes | Raw) -> RawOwner:
    """A job of any kind can be watched. Whatever its spec and status look like, it still links its Pods."""
    try:
        return decode(raw, RawOwner)
    except MalformedObjectError:
        return RawOwner(convert(decode(raw, dict).get("metadata"), Metadata))


def owner_of(kind: Kind, raw: RawOwner) -> Owner:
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
