"""Who preempts whom in Kueue, at what cost, and whether its rules allowed it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

from msgspec.structs import asdict
from sqlalchemy import select

from history.contract.evictions import Eviction
from history.contract.preemptions import (
    INTERRUPTED,
    Loop,
    PreemptionReport,
    PreemptionReportQuery,
    PreemptionTotals,
    RepeatVictim,
)
from history.contract.report import Row as ReportRow
from history.contract.steps import check_rows
from history.kubernetes.quantities import Amounts
from history.reports.loops import loops
from history.verdicts.case import UNDETERMINED
from history.verdicts.verdict import CONSISTENT, VIOLATION
from store.postgres.schema import evictions
from store.queries.evictions.listing import describe, select_evictions
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import Key, references
from store.queries.reporting.frame import Frame
from store.queries.verdicts.cases import CaseRow
from store.queries.verdicts.judging import BY_KUEUE_PREEMPTION, VERDICT_KINDS, Judged, judge_preemptions

K = TypeVar("K", bound=Hashable)

MOST_LISTED = 100

_FIGURES = ("preemptions", "victims", "consistent", "undetermined", "violations", INTERRUPTED)
# Bounds the memory that the evidence takes.
_BATCH = 5000


class _Preemption(NamedTuple):
    row: CaseRow
    at: datetime
    victim: Key
    preemptor: Key
    judged: Judged


def report_preemptions(reader: Reader, query: PreemptionReportQuery) -> PreemptionReport:
    found = _read(reader, query)
    frame = Frame(reader, query, found[0].at if found else None)
    report = frame.report([*query.groups, *_FIGURES], _items(reader, frame, found), VERDICT_KINDS)
    repeats = [each for each in _grouped(found, lambda each: each.victim).values() if len(each) > 1]
    rings = _rings(found)
    violations = [each for each in reversed(found) if each.judged.judgement.verdict == VIOLATION]
    totals = PreemptionTotals(
        preemptions=len(found),
        **_verdict_counts(found),
        repeat_victims=len(repeats),
        loops=len(rings),
        interrupted_resource_seconds=_interrupted(found),
    )
    repeats, rings = (sorted(each, key=len, reverse=True)[:MOST_LISTED] for each in (repeats, rings))
    known = references(reader, (each.victim for group in (*repeats, *rings) for each in group))
    return PreemptionReport(
        **asdict(report),
        totals=totals,
        repeat_victims=[
            RepeatVictim(known[each[0].victim], len(each), each[0].at, each[-1].at, _interrupted(each))
            for each in repeats
        ],
        loops=[
            Loop(
                [known[key] for key in dict.fromkeys(p.victim for p in ring)],
                len(ring),
                ring[0].at,
                ring[-1].at,
            )
            for ring in rings
        ],
        violations=_in_full(reader, violations[:MOST_LISTED]),
    )


def _read(reader: Reader, query: PreemptionReportQuery) -> list[_Preemption]:
    """Oldest first. A window leaves out its end, so that adjoining ones add up."""
    conditions = [BY_KUEUE_PREEMPTION, reader.visible(evictions, "Workload", query.namespace)]
    if query.since:
        conditions.append(evictions.c.at >= query.since)
    if query.until:
        conditions.append(evictions.c.at < query.until)
    if query.namespace:
        conditions.append(evictions.c.namespace == query.namespace)
    if query.cluster_queue:
        conditions.append(evictions.c.cluster_queue == query.cluster_queue)
    columns = [evictions.c[name] for name in CaseRow._fields]
    order = evictions.c.at, evictions.c.id, evictions.c.cluster
    rows = list(map(CaseRow._make, reader.rows(select(*columns).where(*conditions).order_by(*order))))
    found = []
    for start in range(0, len(rows), _BATCH):
        batch = rows[start : start + _BATCH]
        for row, judged in zip(batch, judge_preemptions(reader, batch), strict=True):
            victim, preemptor = (row.cluster, row.victim_uid), (row.cluster, row.preemptor_uid or "")
            found.append(_Preemption(row, row.at, victim, preemptor, judged))
    return found


def _grouped(found: Iterable[_Preemption], key: Callable[[_Preemption], K]) -> dict[K, list[_Preemption]]:
    groups = defaultdict(list)
    for each in found:
        groups[key(each)].append(each)
    return groups


def _items(reader: Reader, frame: Frame, found: Sequence[_Preemption]) -> list[ReportRow]:
    names = frame.query.groups
    wanted = (each.preemptor for each in found if each.preemptor[1] and "preemptorNamespace" in names)
    preemptors = references(reader, wanted)

    def preemptor_namespace(each: _Preemption) -> str | None:
        if each.preemptor in preemptors:
            return preemptors[each.preemptor].namespace
        named = each.row.preemptor_namespace
        return named if named and reader.sees(each.row.cluster, "Workload", named, each.at) else None

    values: dict[str, Callable[[_Preemption], str | None]] = {
        "cluster": lambda each: each.row.cluster,
        "preemptorClusterQueue": lambda each: each.judged.preemptor_queue,
        "victimClusterQueue": lambda each: each.row.cluster_queue,
        "preemptorNamespace": preemptor_namespace,
        "victimNamespace": lambda each: each.row.namespace,
        "preemptionReason": lambda each: each.row.preemption_reason,
        "verdict": lambda each: each.judged.judgement.verdict,
    }
    getters = [values[name] for name in names]
    groups = _grouped(
        found, lambda each: (frame.steps.index(each.at), tuple(get(each) or "" for get in getters))
    )
    check_rows(len(groups))
    return [
        frame.period(step)
        | {name: key or None for name, key in zip(names, keys, strict=True)}
        | {"preemptions": len(members), "victims": len({each.victim for each in members})}
        | _verdict_counts(members)
        | {INTERRUPTED: _interrupted(members)}
        for (step, keys), members in sorted(groups.items())
    ]


def _verdict_counts(found: Iterable[_Preemption]) -> dict[str, int]:
    counts = Counter(each.judged.judgement.verdict for each in found)
    return {
        "consistent": counts[CONSISTENT],
        "undetermined": counts[UNDETERMINED],
        "violations": counts[VIOLATION],
    }


def _interrupted(found: Iterable[_Preemption]) -> Amounts:
    total: Amounts = defaultdict(float)
    for each in found:
        for resource, seconds in each.judged.interrupted.items():
            total[resource] += seconds
    return {resource: round(total[resource], 6) for resource in sorted(total)}


def _rings(found: Sequence[_Preemption]) -> list[list[_Preemption]]:
    """The preemptions within each loop."""
    rings = loops((each.preemptor, each.victim) for each in found if each.preemptor[1])
    ring_of = {member: number for number, ring in enumerate(rings) for member in ring}
    inner = (
        each
        for each in found
        if each.victim in ring_of and ring_of[each.victim] == ring_of.get(each.preemptor)
    )
    return list(_grouped(inner, lambda each: ring_of[each.victim]).values())


def _in_full(reader: Reader, chosen: Sequence[_Preemption]) -> list[Eviction]:
    if not chosen:
        return []
    of_victims = among(evictions.c.victim_uid, {each.row.victim_uid for each in chosen})
    rows = reader.rows(select_evictions(reader, any_victim=True).where(of_victims))
    by_id = {(row.cluster, row.id): row for row in rows}
    wanted = [by_id[each.row.cluster, each.row.id] for each in chosen]
    return describe(reader, wanted, [each.judged.judgement for each in chosen])
