"""Each Workload of a job, with its attempts and phases."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Row, case, func, select

from history.contract.objects.workloads import Attempt, JobPart, PhaseSummary
from history.kubernetes.objects import Ref, Workload
from history.lifecycle.life import Version
from history.lifecycle.workload.topology import place_attempts
from history.times import TICK
from store.postgres import whole_job
from store.postgres.columns import Expression
from store.postgres.schema import attempts, phases, shares_time
from store.queries.jobs.parts import JobParts
from store.queries.reading.placements import moves_of
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import Key, references

_CAUSE = whole_job.cause_of(phases.c)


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
    reference = references(reader, [key])[key]
    return JobPart(_role(job, workload), reference, tried, phases_of(reader, [workload.uid])[key])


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


def phases_of(
    reader: Reader, uids: Collection[str], since: datetime | None = None, until: datetime | None = None
) -> dict[Key, list[PhaseSummary]]:
    """Those that touch the window, oldest first, with nothing in them from after the reader's `as_of`."""
    own, at = phases.c, reader.as_of
    cause, ended_at = _CAUSE, own.ended_at.label("ended_at")
    if at:
        period = own.started_at, func.least(own.ended_at, at + TICK)
        cause = whole_job.cause_with_variants(own.cluster, own.workload_uid, cause_at(at), *period)
        ended_at = case((own.ended_at <= at, own.ended_at)).label("ended_at")
    statement = select(*own["cluster", "workload_uid", "state", "cluster_queue", "started_at"], ended_at)
    statement = statement.add_columns(cause.label("cause")).where(
        among(own.workload_uid, uids), shares_time(own.started_at, own.ended_at, since, until)
    )
    found: dict[Key, list[PhaseSummary]] = defaultdict(list)
    for row in reader.rows(statement.order_by(own.started_at)):
        found[row.cluster, row.workload_uid].append(
            PhaseSummary(
                row.state, row.cause or None, row.cluster_queue or None, row.started_at, row.ended_at
            )
        )
    return found


def cause_at(at: datetime) -> Expression:
    """Of a row of `phases`. Kueue can give its reason some time after the phase began."""
    return case((phases.c.explained_at > at, "unevaluated"), else_=phases.c.cause)
