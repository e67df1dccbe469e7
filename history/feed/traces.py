"""A Workload that has ended, as a trace. Every id derives from UIDs, so a repeat is the same trace."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from hashlib import blake2b
from typing import NamedTuple

from history.contract.decisions.evictions import Eviction
from history.contract.objects.pods import PodSummary
from history.contract.objects.workloads import Attempt, WorkloadDetail
from history.contract.record.feed import CloudEvent
from history.contract.wire import Page

Attributes = dict[str, str | int | float | bool | list[str] | None]

# The kinds of owner that OpenTelemetry has attributes for.
_KNOWN_OWNERS = ("Job", "CronJob", "Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Pod")


class TracedWait(NamedTuple):
    started_at: datetime
    ended_at: datetime | None
    cluster_queue: str
    outcome: str
    cause: str


class Link(NamedTuple):
    trace_id: bytes
    span_id: bytes
    attributes: Attributes


class TraceSpan(NamedTuple):
    id: bytes
    parent: bytes
    name: str
    start: datetime
    end: datetime
    attributes: Attributes
    error: str | None = None
    links: Sequence[Link] = ()


class Trace(NamedTuple):
    id: bytes
    resource: Attributes
    spans: list[TraceSpan]
    # False if the Workload was deleted before it finished.
    finished: bool


def ends_a_workload(event: CloudEvent) -> bool:
    step = event.data
    # Where the MultiKueue manager is recorded too, the end of a worker's copy is a step of type `event`.
    of_a_copy = step.object.uid == step.subject.uid and step.reason in ("Finished", "CopyDeleted")
    is_end = step.type in ("finished", "deleted") or step.reason == "WorkloadSliceReplaced" or of_a_copy
    return is_end and step.object.kind == "Workload" and not event.retracts


def trace_of(
    workload: WorkloadDetail,
    ended_at: datetime,
    waits: Sequence[TracedWait],
    pods: Page[PodSummary],
    evictions: Sequence[Eviction],
    link: str | None = None,
) -> Trace:
    cluster, uid = workload.cluster, workload.uid
    about: Attributes = {
        "kueue.workload.name": workload.name,
        "kueue.workload.uid": uid,
        "kueue.workload.outcome": workload.outcome,
        "kueue.workload.priority": workload.priority,
        "kueue.workload.priority_class": workload.priority_class,
        "kueue.local_queue.name": workload.local_queue,
        "kueue.cluster_queue.name": workload.cluster_queue,
        "kueue_history.coverage.complete": workload.coverage.complete,
        "kueue_history.link": link,
        "kueue_history.pods_left_out": True if pods.next_cursor else None,
        **{f"kueue.workload.label.{key}": value for key, value in workload.labels.items()},
        **{f"kueue.workload.request.{key}": value for key, value in workload.requests.items()},
    }
    name = (workload.owner and workload.owner.name) or workload.name
    error = "failed" if workload.outcome == "failed" else None
    # The root links to a preemptor only if no attempt does, as when the reservation was missed.
    numbers = {each.number for each in workload.attempts}
    links = [link for each in evictions if each.attempt not in numbers for link in _to_preemptor(each)]
    root = TraceSpan(_span_id(cluster, uid), b"", name, workload.created_at, ended_at, about, error, links)
    attempts = [_attempt(workload, root, each, evictions) for each in workload.attempts]
    spans = [root, *_waits(workload, root, waits), *attempts]
    spans += [_scheduling(each, root, attempts) for each in pods.items]
    spans = [each._replace(end=max(each.start, each.end)) for each in spans]
    return Trace(trace_id(cluster, uid), _resource(workload), spans, workload.state == "finished")


def trace_id(cluster: str, uid: str) -> bytes:
    return blake2b(f"{cluster} {uid}".encode(), digest_size=16).digest()


def _span_id(cluster: str, uid: str, part: str = "") -> bytes:
    return blake2b(f"{cluster} {uid} {part}".encode(), digest_size=8).digest()


def _resource(workload: WorkloadDetail) -> Attributes:
    resource: Attributes = {
        "service.name": "kueue",
        "k8s.cluster.name": workload.cluster,
        "k8s.namespace.name": workload.namespace,
    }
    for owner in filter(None, (workload.owner, workload.root_owner)):
        if owner.kind in _KNOWN_OWNERS:
            resource |= {
                f"k8s.{owner.kind.lower()}.name": owner.name,
                f"k8s.{owner.kind.lower()}.uid": owner.uid,
            }
    return resource


def _waits(workload: WorkloadDetail, root: TraceSpan, waits: Sequence[TracedWait]) -> Iterator[TraceSpan]:
    for number, wait in enumerate(waits, 1):
        attributes: Attributes = {
            "kueue.wait.outcome": wait.outcome,
            "kueue.wait.cause": wait.cause or None,
            "kueue.cluster_queue.name": wait.cluster_queue or None,
        }
        own = _span_id(workload.cluster, workload.uid, f"wait {number}")
        yield TraceSpan(own, root.id, "wait", wait.started_at, wait.ended_at or root.end, attributes)


def _attempt(
    workload: WorkloadDetail, root: TraceSpan, attempt: Attempt, evictions: Sequence[Eviction]
) -> TraceSpan:
    own = [each for each in evictions if each.attempt == attempt.number]
    attributes: Attributes = {
        "kueue.attempt.number": attempt.number,
        "kueue.attempt.ending": attempt.ending,
        "kueue.attempt.reason": attempt.reason or None,
        "kueue.attempt.flavors": attempt.flavors,
        "kueue.attempt.nodes": attempt.nodes,
        "kueue.cluster_queue.name": attempt.cluster_queue,
        "kueue_history.inferred": attempt.inferred,
    }
    return TraceSpan(
        _span_id(workload.cluster, workload.uid, f"attempt {attempt.number}"),
        root.id,
        "attempt",
        attempt.reserved_at,
        attempt.ended_at or root.end,
        attributes,
        (attempt.reason or attempt.ending) if attempt.ending in ("evicted", "failed") else None,
        [each for eviction in own for each in _to_preemptor(eviction)],
    )


def _scheduling(pod: PodSummary, root: TraceSpan, attempts: list[TraceSpan]) -> TraceSpan:
    """From the Pod's creation, or from the reservation that let it be scheduled, to its binding."""
    end = pod.scheduled_at or pod.ended_at or root.end
    attempt = next((each for each in reversed(attempts) if each.start.replace(microsecond=0) <= end), root)
    attributes: Attributes = {"k8s.pod.name": pod.name, "k8s.pod.uid": pod.uid, "k8s.node.name": pod.node}
    start, error = max(pod.created_at, attempt.start), None if pod.scheduled_at else "never scheduled"
    return TraceSpan(
        _span_id(pod.cluster, pod.uid, "scheduling"), attempt.id, "scheduling", start, end, attributes, error
    )


def _to_preemptor(eviction: Eviction) -> Iterator[Link]:
    party = eviction.preemptor
    if party and party.uid and party.kind == "Workload":
        attributes: Attributes = {
            "kueue.preemption.reason": eviction.preemption_reason,
            "kueue.workload.name": party.name,
            "kueue.workload.uid": party.uid,
            "k8s.namespace.name": party.namespace,
        }
        yield Link(trace_id(party.cluster, party.uid), _span_id(party.cluster, party.uid), attributes)
