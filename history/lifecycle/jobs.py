"""What a Workload or its owner was, from one edit to the next, in the fields that questions select by."""

from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

from history.kubernetes.objects import State, Workload
from history.kubernetes.quantities import Amounts, total_requests
from history.lifecycle.life import Life
from history.times import EPOCH, NEVER


class JobRevision(Struct):
    """The first reaches back to `EPOCH` and the last on to `NEVER`, so that every moment has one."""

    started_at: datetime
    ended_at: datetime
    labels: dict[str, str]
    annotations: dict[str, str]
    # Only a Workload has these.
    priority: int | None = None
    priority_class: str = ""
    local_queue: str = ""
    pod_count: int = 0
    requests: Amounts = {}


def job_revisions(life: Life[Any], open_since: datetime = EPOCH) -> list[JobRevision]:
    """Empty for an object that was never edited, as most are not: its last state then holds for all time.

    `open_since` is the start of the revision of the life's first version.
    """
    revisions: list[JobRevision] = []
    previous: tuple[object, ...] = ()
    for version in life.versions:
        if (read := _read_fields(version.state)) == previous:
            continue
        previous, revision = read, revision_of(version.state)
        if not revisions:
            revision.started_at = open_since
            revisions.append(revision)
        elif astuple(revision)[2:] != astuple(revisions[-1])[2:]:
            revision.started_at = revisions[-1].ended_at = max(version.observed_at, revisions[-1].started_at)
            revisions.append(revision)
    return revisions if len(revisions) > 1 or open_since > EPOCH else []


def revision_of(state: State) -> JobRevision:
    revision = JobRevision(EPOCH, NEVER, state.metadata.labels, state.metadata.annotations)
    if isinstance(state, Workload):
        revision.priority, revision.priority_class = state.spec.priority, state.spec.priority_class
        revision.local_queue, revision.requests = state.spec.queue_name, total_requests(state)
        revision.pod_count = min(max(0, state.pod_count), 2**31 - 1)
    return revision


def _read_fields(state: State) -> tuple[object, ...]:
    """All that `revision_of` reads. Comparing it is much quicker than adding up each version's requests."""
    metadata = state.metadata.labels, state.metadata.annotations
    if isinstance(state, Workload):
        return *metadata, state.spec, state.status.resource_requests, state.status.admission
    return metadata
