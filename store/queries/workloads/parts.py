"""Each Workload of a job, with its attempts and phases."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Row, select

from history.contract.objects.workloads import Attempt, JobPart, PhaseSummary
from history.kubernetes.objects import Ref, Workload
from history.lifecycle.life import Version
from history.lifecycle.workload.topology import place_attempts
from store.postgres.schema import attempts, phases
from store.queries.jobs.parts import JobParts
from store.queries.reading.placements import moves_of
from store.queries.reading.reader import Reader
from store.queries.reading.references import references


def versions_of(reader: Reader, workload: Row[Any]) -> list[Version[Workload]]:
    ref = Ref("Workload", workload.namespace, workload.name)
    return reader.loader(workload.cluster).lives({workload.uid: ref})[workload.uid].versions


def part_of_job(
    reader: Reader, job: JobParts, workload: Row[Any], versions: Sequence[Version[Workload]]
) -> JobPart:
    key, own = (workload.cluster, workload.uid), {"workload_uid": workload.uid, "cluster": workload.cluster}
    made = reader.rows(select(attempts).filter_by(**own).order_by(attempts.c.number))
    tried = [_attempt(reader, each) for each in made]
    place_attempts(tried, moves_of(reader, workload.cluster, versions))
    lived = reader.rows(select(phases).filter_by(**own).order_by(phases.c.started_at))
    reference = references(reader, [key])[key]
    return JobPart(_role(job, workload), reference, tried, [phase_summary(each) for each in lived])


def _role(job: JobParts, workload: Row[Any]) -> str:
    if workload.cluster != job.lead.cluster:
        return "copy"
    if any(each.uid == workload.uid for each in job.variants):
        return "variant"
    return "slice" if len(job.slices) > 1 else "parent" if job.variants else "original"


def _attempt(reader: Reader, row: Row[Any]) -> Attempt:
    so_far = max(reader.open_until(row.cluster, row.queued_at), row.reserved_at) - row.queued_at
    stored = {name: getattr(row, name) for name in Attempt.__struct_fields__ if name in attempts.c}
    return Attempt(
        **stored | {"wait_seconds": so_far.total_seconds() if row.wait_seconds is None else row.wait_seconds}
    )


def phase_summary(row: Row[Any]) -> PhaseSummary:
    return PhaseSummary(row.state, row.cause or None, row.cluster_queue or None, row.started_at, row.ended_at)
