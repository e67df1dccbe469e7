"""When, and on which nodes, an attempt's Pods ran."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from history.lifecycle.workload.rows import Attempt
from history.times import NEVER, Period


class PodRun(NamedTuple):
    node: str | None
    scheduled_at: datetime | None
    running_at: datetime | None
    ended_at: datetime | None


def within(periods: list[Period], start: datetime, end: datetime) -> list[Period]:
    return [
        (max(since, start), min(until, end))
        for since, until in periods
        if max(since, start) < min(until, end)
    ]


def place_pods(
    attempt: Attempt, pods: Sequence[PodRun], ready: Sequence[Period], inherits: bool
) -> list[Period]:
    """Fills in the attempt's nodes, and returns the periods in which any of its Pods ran."""
    start, end = attempt.admitted_at, attempt.ended_at or NEVER
    if start is None:
        return []
    # A new slice or a restored attempt inherits running Pods. Otherwise older Pods are an earlier attempt's.
    oldest = start.replace(microsecond=0)
    placed = [
        pod
        for pod in pods
        if pod.scheduled_at
        and (inherits or pod.scheduled_at >= oldest)
        and pod.scheduled_at <= end
        and (pod.ended_at or NEVER) >= oldest
    ]
    attempt.nodes = sorted({pod.node for pod in placed if pod.node})
    ran = [(pod.running_at, pod.ended_at or NEVER) for pod in placed if pod.running_at]
    # With no Pod on record, as on a MultiKueue manager, Kueue's own condition is the evidence.
    if not placed:
        ran = [(since, until) for since, until in ready if since >= oldest]
    runs: list[Period] = []
    for since, until in sorted(ran):
        since, until = max(since, start), min(until, end)
        if runs and since <= runs[-1][1]:
            runs[-1] = runs[-1][0], max(until, runs[-1][1])
        elif since <= until:
            runs.append((since, until))
    attempt.running_at = runs[0][0] if runs else None
    return runs
