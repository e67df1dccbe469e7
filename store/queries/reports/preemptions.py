"""Loads and judges the preemptions for their report."""

from collections.abc import Callable, Iterator, Sequence

from msgspec.structs import asdict, replace
from sqlalchemy import select

from history.contract.decisions.evictions import Eviction
from history.contract.question import several
from history.contract.reports.preemptions import PreemptionReport, PreemptionReportQuery
from history.reports.preemptions import FIGURES, Preemption, PreemptionSummary, preemption_cells
from history.verdicts.circumstances import VERDICT_KINDS
from store.postgres import whole_job
from store.postgres.schema import evictions, objects, within
from store.queries.evictions.filters import PREEMPTOR_QUEUE
from store.queries.evictions.listing import describe, select_evictions
from store.queries.evictions.lost_time import lost_to_kueue
from store.queries.jobs.once import has_parts
from store.queries.jobs.parts import leads_of
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import references
from store.queries.reporting.frame import Frame
from store.queries.verdicts.preemption_evidence import CaseRow
from store.queries.verdicts.preemptions import BY_KUEUE_PREEMPTION, Brief, judgements_of
from store.queries.verdicts.stored import briefs_of


def report_preemptions(reader: Reader, query: PreemptionReportQuery) -> PreemptionReport:
    report = _report(reader, query)
    if query.cluster_queue and not query.preemptor_cluster_queue:
        report.made = _report(
            reader, replace(query, cluster_queue=None, preemptor_cluster_queue=query.cluster_queue)
        )
    return report


def _report(reader: Reader, query: PreemptionReportQuery) -> PreemptionReport:
    rows = _read(reader, query)
    # It counts what the list of preemptions has for the same window, and a prune leaves some there.
    frame = Frame(reader, query, rows[0].at if rows else None, into_pruned=True)
    found = list(_judged(reader, rows, frame.groups))
    found = _by_job(reader, found) if has_parts(reader) else found
    cells = [
        (step, [key or None for key in keys], figures)
        for step, keys, figures in preemption_cells(found, frame.steps)
    ]
    summary = PreemptionSummary(found)
    known = references(reader, summary.named)
    return PreemptionReport(
        **asdict(frame.report(frame.groups, FIGURES, cells, VERDICT_KINDS)),
        totals=summary.totals,
        repeat_victims=summary.repeat_victims(known),
        loops=summary.loops(known),
        violations=_in_full(reader, summary.violations),
    )


def _read(reader: Reader, query: PreemptionReportQuery) -> list[CaseRow]:
    """Oldest first."""
    conditions = [
        BY_KUEUE_PREEMPTION,
        reader.visible(evictions, "Workload", query.namespace),
        within(evictions.c.at, query.since, query.until),
    ]
    if not query.since:
        conditions.append(evictions.c.at >= reader.kept_from(evictions))
    if query.namespace:
        conditions.append(evictions.c.namespace == query.namespace)
    for column, value in (
        (evictions.c.cluster_queue, query.cluster_queue),
        (PREEMPTOR_QUEUE, query.preemptor_cluster_queue),
    ):
        if value:
            conditions.append(column.in_(several(value)))
    columns = [evictions.c[name] for name in CaseRow._fields]
    order = evictions.c.at, evictions.c.id, evictions.c.cluster
    return list(map(CaseRow._make, reader.rows(select(*columns).where(*conditions).order_by(*order))))


def _judged(reader: Reader, rows: Sequence[CaseRow], groups: list[str]) -> Iterator[Preemption]:
    wanted = (
        (row.cluster, row.preemptor_uid)
        for row in rows
        if row.preemptor_uid and "preemptorNamespace" in groups
    )
    preemptors = references(reader, wanted)

    def preemptor_namespace(row: CaseRow) -> str | None:
        if known := preemptors.get((row.cluster, row.preemptor_uid or "")):
            return known.namespace
        named = row.preemptor_namespace
        return named if named and reader.sees(row.cluster, "Workload", named, row.at) else None

    values: dict[str, Callable[[CaseRow, Brief], str | None]] = {
        "cluster": lambda row, _: row.cluster,
        "preemptorClusterQueue": lambda _, judged: judged.preemptor_queue,
        "victimClusterQueue": lambda row, _: row.cluster_queue,
        "preemptorNamespace": lambda row, _: preemptor_namespace(row),
        "victimNamespace": lambda row, _: row.namespace,
        "preemptionReason": lambda row, _: row.preemption_reason,
        "verdict": lambda _, judged: judged.verdict,
    }
    getters = [values[name] for name in groups]
    for row, judged, lost in zip(rows, briefs_of(reader, rows), lost_to_kueue(reader, rows), strict=True):
        parties = (row.cluster, row.victim_uid), (row.cluster, row.preemptor_uid or "")
        keys = tuple([get(row, judged) or "" for get in getters])
        yield Preemption(row.id, row.at, *parties, judged.verdict, judged.interrupted, lost, keys)


def _by_job(reader: Reader, found: list[Preemption]) -> list[Preemption]:
    """A job gets a new copy or variant after a preemption. The one that was preempted last stands for all."""
    uids = {uid for each in found for _, uid in (each.victim, each.preemptor)}
    is_part = whole_job.is_copy(objects) | (objects.c.owner_kind == "Workload")
    parts = reader.rows(
        select(objects).where(among(objects.c.uid, uids), is_part, reader.visible(objects, "Workload"))
    )
    if not parts:
        return found
    leads = leads_of(reader, parts)
    jobs = {
        (part.cluster, part.uid): (lead.cluster, lead.uid) for part, lead in zip(parts, leads, strict=True)
    }
    last = {jobs.get(each.victim, each.victim): each.victim for each in found}
    return [
        each._replace(
            stand_in=last[jobs.get(each.victim, each.victim)],
            preemptor=last.get(jobs.get(each.preemptor, each.preemptor), each.preemptor),
        )
        for each in found
    ]


def _in_full(reader: Reader, chosen: Sequence[Preemption]) -> list[Eviction]:
    if not chosen:
        return []
    of_victims = among(evictions.c.victim_uid, {each.victim[1] for each in chosen})
    rows = reader.rows(select_evictions(reader, any_victim=True).where(of_victims))
    by_id = {(row.cluster, row.id): row for row in rows}
    wanted = [by_id[each.victim[0], each.id] for each in chosen]
    return describe(reader, wanted, judgements_of(reader, wanted))
