"""Loads what the audit needs beyond the reports."""

from collections.abc import Iterator, Sequence

import numpy as np
from sqlalchemy import Double, case, cast, func, select, text

from history.contract.decisions.admissions import Admission, AdmissionsQuery
from history.contract.decisions.evictions import Eviction, EvictionsQuery
from history.contract.objects.changes import ChangesQuery, ConfigChange
from history.contract.question import MOST_ITEMS
from history.contract.reports.audit import AuditedJournal, SetAside
from history.contract.reports.waits import WaitsQuery
from history.errors import UnavailableError
from history.reports.audit.changes import is_of_quota_or_policy
from history.reports.audit.evidence import ClusterEvidence, Waits
from history.reports.step_functions import PER_SECOND, micros
from history.times import TICK, Period
from history.verdicts.verdict import CONSISTENT, VIOLATION
from store.journal.entries import heads
from store.postgres import schema
from store.postgres.schema import phases, within
from store.postgres.tables import set_aside
from store.queries.admissions import list_admissions
from store.queries.changes import list_config_changes
from store.queries.evictions.listing import list_preemptions
from store.queries.reading.reader import Reader
from store.queries.reporting.frame import Frame
from store.queries.reporting.packing import packed, unpack
from store.queries.reports.waits import chosen_waits
from store.queries.verdicts.decisions import Verdict
from store.queries.verdicts.stored import count_decisions, standing_stretches, tally, unjudged_periods

_MOST_LISTED = 100
_MOST_IN_FULL = 50
# What a server judges while its caller waits.
_MOST_UNJUDGED = 2000
_ADMITTED, _UNKNOWN = 1, 2


def record_of(reader: Reader, evidence: ClusterEvidence, window: Period) -> AuditedJournal:
    cluster = evidence.cluster
    head, record = heads(reader.connection)[cluster], reader.records[cluster]
    own, dated = set_aside.c.cluster == cluster, set_aside.c.observed_at
    count, in_window = reader.connection.execute(
        select(func.count(), func.count().filter(within(dated, *window))).where(own)
    ).one()
    earliest = select(set_aside.c.seq, dated).where(own).order_by(dated, set_aside.c.seq).limit(_MOST_LISTED)
    return AuditedJournal(
        cluster=cluster,
        seq=head.seq,
        link=head.link.hex(),
        recorded_from=record.first_at,
        recorded_until=record.horizon,
        pruned_before=record.pruned_before,
        watched_share=evidence.watched_share,
        unwatched_seconds=evidence.unwatched_seconds,
        set_aside_count=count,
        set_aside_in_window=in_window,
        set_aside=[SetAside(row.seq, row.observed_at) for row in reader.rows(earliest)],
    )


def add_waits(reader: Reader, clusters: dict[str, ClusterEvidence], window: Period) -> None:
    """Each wait that the waits report counts, by queue."""
    query = WaitsQuery(since=window[0], until=window[1], group_by="cluster,clusterQueue")
    frame = Frame(reader, query)
    chosen, until = chosen_waits(frame, query).c, frame.steps.until
    ended = chosen.ended_at < until
    end = case((ended, chosen.ended_at), else_=func.least(chosen.horizon, until))
    outcome = case({"admitted": _ADMITTED, "unknown": _UNKNOWN}, value=case((ended, chosen.outcome)), else_=0)
    string = packed(chosen.started_at, end, amount=cast(outcome, Double))
    statement = select(chosen.key0, chosen.key1, string).group_by(chosen.key0, chosen.key1)
    for cluster, queue, found in (
        [] if frame.is_empty else reader.connection.execute(statement.where(end >= window[0]))
    ):
        (starts, ends), outcomes = unpack([found], 2)
        order = np.argsort(ends, kind="stable")
        columns = ends, (ends - starts) / PER_SECOND, outcomes == _ADMITTED, outcomes == _UNKNOWN
        clusters[cluster].queues[queue or ""].waits = Waits._make(each[order] for each in columns)


def add_unknown_times(reader: Reader, evidence: ClusterEvidence, window: Period) -> None:
    statement = select(
        phases.c.cluster_queue, phases.c.started_at, func.least(phases.c.ended_at, window[1])
    ).where(phases.c.cluster == evidence.cluster, phases.c.state == "unknown", schema.during(phases, *window))
    for queue, start, end in reader.connection.execute(statement.distinct()):
        evidence.queues[queue].unknown.append((micros(start), micros(end)))


def add_verdicts(reader: Reader, evidence: ClusterEvidence, window: Period) -> list[Verdict]:
    """Returns the violations."""
    cluster = evidence.cluster
    standing = standing_stretches(reader, cluster, window)
    has_time_limit = reader.connection.scalar(text("SHOW statement_timeout")) != "0"
    unjudged = list(unjudged_periods(standing, window))
    if has_time_limit and count_decisions(reader, cluster, unjudged, _MOST_UNJUDGED) > _MOST_UNJUDGED:
        raise UnavailableError(
            f"over {_MOST_UNJUDGED:,} decisions in this period have no stored verdict yet: "
            "have `kueue-history judge` run on the database, or take a shorter period"
        )
    counts, violations = tally(reader, cluster, window, standing)
    for (name, is_preemption, verdict), count in counts.items():
        queue = evidence.queues[name]
        field = {CONSISTENT: "consistent", VIOLATION: "violations"}.get(verdict, "undetermined")
        setattr(queue.preemptions if is_preemption else queue.admissions, field, count)
    return violations


def in_full(reader: Reader, violations: Sequence[Verdict]) -> tuple[list[Admission], list[Eviction]]:
    """The newest of one cluster's, with their evidence."""
    admissions, preemptions = [], []
    newest = sorted(violations, reverse=True)[:_MOST_IN_FULL]
    for at, is_preemption, cluster in dict.fromkeys(
        (each.at, each.preemption, each.cluster) for each in newest
    ):
        if is_preemption:
            evicted = list_preemptions(reader, EvictionsQuery(since=at, until=at + TICK, verdict="violation"))
            preemptions += [each for each in evicted.items if each.cluster == cluster]
        else:
            admitted = list_admissions(
                reader, AdmissionsQuery(since=at, until=at + TICK, verdict="violation")
            )
            admissions += [each for each in admitted.items if each.cluster == cluster]
    return admissions, preemptions


def read_changes(reader: Reader, window: Period) -> Iterator[ConfigChange]:
    """Of quota or policy, newest first."""
    cursor = None
    while True:
        query = ChangesQuery(since=window[0], until=window[1], limit=MOST_ITEMS, cursor=cursor)
        page = list_config_changes(reader, query)
        yield from filter(is_of_quota_or_policy, page.items)
        if not (cursor := page.next_cursor):
            return
