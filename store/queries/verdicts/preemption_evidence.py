"""Gathers the evidence on a batch of one cluster's preemptions, with a fixed number of queries."""

from collections.abc import Sequence
from datetime import datetime
from functools import cache
from math import fsum
from typing import Any, NamedTuple

from history.admission.results import IN_QUEUE
from history.admission.state.workloads import BOOST
from history.kubernetes.objects import Workload
from history.kubernetes.quantities import Amounts
from history.kubernetes.specs import Slot, to_units
from history.lifecycle.life import Life
from history.times import from_seconds
from history.verdicts.circumstances import LAG, LEAD
from history.verdicts.preemptions.case import Bounds, Party, PreemptionCase
from history.verdicts.preemptions.holdings import Charges
from store.journal.entries import plan_by_key
from store.postgres import bulk
from store.queries.reading.reader import Reader

# Beyond this many moments, one scan from the first to the last is cheaper than a search for each.
_MOST_WINDOWS = 200
_CASES_AT_A_TIME = 250

# A boost explains why Kueue's figure is not the spec's, so then the spec's is left out.
_SPEC_PRIORITY = """
    CASE WHEN {priority} <> e.{party}_stated AND EXISTS (
        SELECT FROM objects WHERE (uid, cluster) = (e.{party}_uid, %(cluster)s) AND annotations ? %(boost)s
    ) THEN NULL ELSE {priority} END"""

_PRIORITY_THEN = "coalesce(edited.priority, preemptor.priority)"

_PARTIES = f"""
    SELECT date_part('epoch', e.at) AS at, coalesce(edited.requests, preemptor.requests) AS requests,
           preemptor.eviction_count > 0 AS ever_evicted,
           {_SPEC_PRIORITY.format(party="victim", priority="victim.priority")} AS victim_priority,
           {_SPEC_PRIORITY.format(party="preemptor", priority=_PRIORITY_THEN)} AS preemptor_priority,
           date_part('epoch', victim.created_at) AS victim_created_at,
           date_part('epoch', preemptor.created_at) AS preemptor_created_at,
           CASE WHEN NOT e.has_path THEN ARRAY(
               SELECT DISTINCT cluster_queue FROM phases
               WHERE workload_uid = e.preemptor_uid AND cluster = %(cluster)s AND cluster_queue <> ''
               AND started_at <= e.at + %(lead)s * interval '1s'
               AND coalesce(ended_at, 'infinity') >= e.at - %(lag)s * interval '1s'
           ) END AS preemptor_queues
    FROM unnest(%(ats)s::timestamptz[], %(victims)s::text[], %(preemptors)s::text[],
                %(victim_stated)s::bigint[], %(preemptor_stated)s::bigint[], %(has_path)s::boolean[])
         WITH ORDINALITY
         AS e (at, victim_uid, preemptor_uid, victim_stated, preemptor_stated, has_path, place)
    LEFT JOIN workloads victim
         ON (victim.uid, victim.cluster) = (e.victim_uid, %(cluster)s) AND victim.state <> 'unknown'
    LEFT JOIN workloads preemptor
         ON (preemptor.uid, preemptor.cluster) = (e.preemptor_uid, %(cluster)s)
         AND preemptor.state <> 'unknown'
    LEFT JOIN job_revisions edited ON (edited.uid, edited.cluster) = (preemptor.uid, %(cluster)s)
         AND edited.started_at <= e.at AND e.at < edited.ended_at
    ORDER BY place"""

# A Workload can be evicted in the very write that admits it, and then the eviction has no attempt.
_HELD = """
    SELECT place - 1, flavor, resource, amount, coalesce(c.ended_at >= e.at OR a.number IS NULL, true),
           CASE WHEN a.number IS NULL THEN 0
                ELSE date_part('epoch', least(c.ended_at, e.at) - c.started_at) END
    FROM unnest(%(ats)s::timestamptz[], %(victims)s::text[], %(attempts)s::integer[])
         WITH ORDINALITY AS e (at, victim_uid, attempt, place)
    LEFT JOIN attempts a ON (a.workload_uid, a.cluster, a.number) = (e.victim_uid, %(cluster)s, e.attempt)
    JOIN charges c ON (c.workload_uid, c.cluster) = (e.victim_uid, %(cluster)s)
    WHERE CASE WHEN a.number IS NULL
               THEN c.started_at <= e.at + %(lead)s * interval '1s'
                    AND coalesce(c.ended_at, 'infinity') >= e.at - %(lead)s * interval '1s'
               ELSE c.started_at BETWEEN a.reserved_at AND least(e.at, a.ended_at) END"""

_CHARGES = """
    SELECT cluster_queue, flavor, resource, array_agg(date_part('epoch', started_at)) AS starts,
           array_agg(coalesce(date_part('epoch', ended_at), 'infinity')) AS ends, array_agg(amount) AS amounts
    FROM charges
    WHERE tstzrange(started_at, ended_at, '[)') && %(windows)s::tstzmultirange AND cluster = %(cluster)s
    GROUP BY cluster_queue, flavor, resource"""

_AROUND = """
    (SELECT place - 1 AS place, to_timestamp(at) AS at, to_timestamp(since) AS since,
            to_timestamp(at + %(lead)s) AS until
     FROM unnest(%(ats)s::float8[], %(sinces)s::float8[]) WITH ORDINALITY AS e (at, since, place)) e"""

_BOUNDS = f"""
    SELECT place, found.* FROM {_AROUND}, LATERAL (
        SELECT cluster_queue, flavor, resource, sum(amount) AS held,
               sum(amount) FILTER (WHERE started_at < since AND coalesce(ended_at > until, true)) AS steady,
               sum(amount) FILTER (WHERE started_at < e.at - %(lead)s * interval '1s'
                                   AND coalesce(ended_at > until, true)
                                   AND workload_uid IN (
                   SELECT workload_uid FROM phases
                   WHERE tstzrange(started_at, ended_at, '[)') && tstzrange(until, until, '[]')
                   AND state = 'evicted' AND cluster = %(cluster)s
               )) AS leaving
        FROM charges
        WHERE tstzrange(started_at, ended_at, '[)') && tstzrange(since, until, '[]') AND cluster = %(cluster)s
        GROUP BY cluster_queue, flavor, resource
    ) found"""

# A victim is back in the queue a moment later, and must not count twice.
_WAITING = f"""
    SELECT place, found.* FROM {_AROUND}, LATERAL (
        SELECT waiting.cluster_queue, key AS resource, sum(value::float8) AS amount
        FROM (SELECT DISTINCT workload_uid, cluster_queue FROM phases
              WHERE tstzrange(started_at, ended_at, '[)') && tstzrange(since, until, '[]')
              AND state IN ('pending', 'unknown') AND cluster = %(cluster)s AND NOT EXISTS (
                  SELECT FROM charges c WHERE (c.workload_uid, c.cluster) = (phases.workload_uid, %(cluster)s)
                  AND e.at BETWEEN c.started_at AND coalesce(c.ended_at, 'infinity') OFFSET 0
              )) waiting
        JOIN workloads ON (uid, cluster) = (workload_uid, %(cluster)s), jsonb_each_text(requests)
        GROUP BY 1, 2
    ) found"""


class CaseRow(NamedTuple):
    """What a verdict needs of a row of `evictions`. SQLAlchemy's own rows are slow to read by name."""

    cluster: str
    id: str
    at: datetime
    not_before: datetime | None
    attempt: int | None
    preemption_reason: str | None
    namespace: str
    victim_uid: str
    cluster_queue: str | None
    victim_priority: int | None
    preemptor_uid: str | None
    preemptor_namespace: str | None
    preemptor_path: str | None
    preemptor_priority: int | None


class PreemptionEvidence:
    def __init__(self, reader: Reader, cluster: str) -> None:
        self.reader, self.cluster = reader, cluster

    def _rows(self, sql: str, **parameters: Any) -> list[Any]:
        shared = {"cluster": self.cluster, "lag": LAG, "lead": LEAD}
        return bulk.execute(self.reader.connection, sql, **shared, **parameters)

    def read_cases(self, rows: Sequence[CaseRow]) -> tuple[list[PreemptionCase], list[Amounts]]:
        """For each row its case, and the resource-seconds of the attempt that was interrupted."""
        keys = {"ats": [row.at for row in rows], "victims": [row.victim_uid for row in rows]}
        # Kueue states both priorities or neither.
        stated = [(row.victim_priority, row.preemptor_priority) for row in rows]
        # For some thousands of rows the planner would read whole tables, and do so again for each batch.
        plan_by_key(self.reader.connection)
        found = self._rows(
            _PARTIES,
            **keys,
            boost=BOOST,
            preemptors=[row.preemptor_uid for row in rows],
            victim_stated=[None if preemptor is None else victim for victim, preemptor in stated],
            preemptor_stated=[preemptor for _, preemptor in stated],
            has_path=[row.preemptor_path is not None for row in rows],
        )
        cases = list(map(_case, rows, found))
        parts: list[dict[str, list[float]]] = [{} for _ in rows]
        charges = self._rows(_HELD, **keys, attempts=[row.attempt for row in rows])
        plan_by_key(self.reader.connection, on=False)
        units = cache(to_units)
        for place, flavor, resource, amount, still_held, seconds in charges:
            if still_held:
                cases[place].held[flavor, resource] = units(resource, amount)
            parts[place].setdefault(resource, []).append(amount * seconds)
        # An exact sum does not depend on the order of the rows.
        return cases, [{resource: fsum(own) for resource, own in each.items()} for each in parts]

    def read_charges(self, moments: Sequence[float]) -> dict[tuple[str, Slot], Charges]:
        """At least those that touch these moments."""
        many = len(moments) > _MOST_WINDOWS
        periods = [(min(moments), max(moments))] if many else [(each, each) for each in moments]
        # The extra second keeps rounding from dropping a charge at the very edge.
        ranges = (
            f"[{from_seconds(start - LEAD - 1)},{from_seconds(end + LEAD + 1)}]" for start, end in periods
        )
        rows = self._rows(_CHARGES, windows=f"{{{','.join(ranges)}}}")
        return {
            (row.cluster_queue, (row.flavor, row.resource)): (row.starts, row.ends, row.amounts)
            for row in rows
        }

    def add_bounds(self, cases: Sequence[PreemptionCase]) -> None:
        if not cases:
            return
        windows = {"ats": [case.at for case in cases], "sinces": [case.since for case in cases]}
        bounds = [Bounds({}, {}, {}, {}) for _ in cases]
        for row in self._rows(_BOUNDS, **windows):
            key, each = (row.cluster_queue, (row.flavor, row.resource)), bounds[row.place]
            for units, amount in (
                (each.held, row.held),
                (each.steady, row.steady),
                (each.leaving, row.leaving),
            ):
                units[key] = to_units(row.resource, amount or 0.0)
        for row in self._rows(_WAITING, **windows):
            bounds[row.place].waiting[row.cluster_queue, row.resource] = to_units(row.resource, row.amount)
        for case, each in zip(cases, bounds, strict=True):
            case.bounds = each

    def add_states(self, cases: Sequence[tuple[CaseRow, PreemptionCase]]) -> None:
        for start in range(0, len(cases), _CASES_AT_A_TIME):
            chunk = cases[start : start + _CASES_AT_A_TIME]
            uids = {uid for row, _ in chunk for uid in (row.victim_uid, row.preemptor_uid) if uid}
            loader = self.reader.loader(self.cluster)
            loader.fetch(uids)
            versions = {uid: Life[Workload](loader.about(uid)).versions for uid in uids}
            for row, case in chunk:
                case.recall(versions[row.victim_uid], versions.get(row.preemptor_uid or "", []))


def _case(row: CaseRow, found: Any) -> PreemptionCase:
    queue: str | None
    if row.preemptor_path:
        queue = row.preemptor_path.rpartition("/")[2]
    elif row.preemption_reason == IN_QUEUE and row.cluster_queue in (
        found.preemptor_queues or [row.cluster_queue]
    ):
        queue = row.cluster_queue
    else:
        queue = found.preemptor_queues[0] if len(found.preemptor_queues or ()) == 1 else None
    if row.preemptor_priority is not None:
        victim = Party(row.cluster_queue, row.victim_priority, found.victim_priority, found.victim_created_at)
    else:
        priority = found.victim_priority if row.victim_priority is None else row.victim_priority
        victim = Party(row.cluster_queue, None, priority, found.victim_created_at)
    preemptor = Party(
        queue,
        row.preemptor_priority,
        found.preemptor_priority,
        found.preemptor_created_at,
        bool(found.ever_evicted),
    )
    return PreemptionCase(
        at=found.at,
        since=found.at - LAG,
        timed=row.not_before is None,
        reason=row.preemption_reason,
        victim=victim,
        preemptor=preemptor,
        queues_stated=row.preemptor_path is not None,
        held={},
        request=found.requests or {},
    )
