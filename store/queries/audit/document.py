"""Puts the audit together. Every figure is a report's, for the same window."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import select

from history.contract.reports.audit import Audit, AuditQuery, ChangeAndWaits, Objectives, QueueSummary
from history.contract.reports.cost import CostQuery
from history.contract.reports.fairness import FairnessQuery
from history.contract.reports.usage import UsageQuery
from history.contract.reports.waits import WaitsQuery
from history.contract.wire import Gap
from history.errors import NotFoundError, UsageError
from history.reports.audit.changes import with_waits
from history.reports.audit.evidence import ClusterEvidence
from history.reports.audit.findings import Grounds, conclude
from history.reports.audit.results import results_of
from history.reports.inputs.entries import named
from history.reports.inputs.objectives import DEFAULTS, read_objectives
from history.reports.window import recorded_window
from history.times import SECOND, Period
from store.postgres.schema import revisions
from store.queries.audit import evidence
from store.queries.reading.reader import Reader, among
from store.queries.reporting.accounts import RIGHTS, kinds_that_matter
from store.queries.reporting.frame import Frame
from store.queries.reporting.groups import PARENT_COHORT
from store.queries.reporting.ledgers import read_ledgers
from store.queries.reports.cost import report_cost
from store.queries.reports.fairness import fairness_of
from store.queries.reports.goodput import report_goodput
from store.queries.reports.waits import report_waits


def audit(reader: Reader, query: AuditQuery) -> Audit:
    reader.require(*RIGHTS)
    with named("objectives"):
        objectives = read_objectives(query.objectives) if query.objectives else DEFAULTS
        _check_names(reader, objectives)
    window = since, until = _window(reader, query)
    # Otherwise a gap at the record's end would grow with the clock.
    reader.now = until
    kinds = kinds_that_matter(reader)
    coverage = reader.coverage(kinds, query.since, until)
    clusters = {}
    for name in reader.clusters:
        # One cluster's record can begin later than another's.
        first = min(reader.records[name].first_at or until, until)
        if not query.since and first - since >= SECOND:
            coverage.gaps.append(Gap(name, kinds, since, first, "before-recording"))
            coverage.complete = False
        gaps = [each for each in (*coverage.gaps, *coverage.filters) if each.cluster == name]
        clusters[name] = ClusterEvidence(name, window, [(each.start, each.end) for each in gaps])

    scope: dict[str, Any] = {"since": since, "until": until, "timezone": query.timezone}
    by_queue: dict[str, Any] = scope | {"group_by": "cluster,clusterQueue"}
    cost = report_cost(reader, CostQuery(**by_queue, rates=query.rates)) if query.rates else None
    goodput = report_goodput(reader, UsageQuery(**by_queue))
    for row in goodput.items:
        clusters[row["cluster"]].queues[row["clusterQueue"] or ""].goodput.append(row)
    frame = Frame(reader, accounts := FairnessQuery(**scope))
    ledgers = list(read_ledgers(reader, frame.steps.edges, accounts))
    for ledger, episodes in ledgers:
        clusters[ledger.cluster].add_ledger(ledger, episodes)
    evidence.add_waits(reader, clusters, window)
    edits = list(evidence.read_changes(reader, window))[::-1]

    admissions, preemptions = [], []
    changes: list[ChangeAndWaits] = []
    for name, cluster in clusters.items():
        evidence.add_unknown_times(reader, cluster, window)
        admitted, preempted = evidence.in_full(reader, evidence.add_verdicts(reader, cluster, window))
        admissions += admitted
        preemptions += preempted
        changes += with_waits([each for each in edits if each.cluster == name], cluster, window)
    changes.sort(key=lambda each: each.change.at)
    records = [evidence.record_of(reader, each, window) for each in clusters.values()]
    results = [result for each in clusters.values() for result in results_of(each, objectives)]
    queues = [summary for each in clusters.values() for summary in _summaries(each)]
    conclusion, summary, findings = conclude(
        Grounds(objectives, records, results, queues, goodput, cost, changes)
    )
    return Audit(
        conclusion=conclusion,
        summary=summary,
        findings=findings,
        made_at=datetime.now(UTC),
        since=since,
        until=until,
        timezone=query.timezone or "UTC",
        records=records,
        coverage=coverage,
        objectives=objectives,
        results=results,
        queues=queues,
        fairness=fairness_of(frame, accounts, ledgers),
        waits=report_waits(reader, WaitsQuery(**by_queue)),
        goodput=goodput,
        cost=cost,
        wrongful_admissions=admissions,
        wrongful_preemptions=preemptions,
        changes=changes,
    )


def _window(reader: Reader, query: AuditQuery) -> Period:
    """As it was asked for, so that what the record lacks of it is a gap. An open side is the record's."""
    recorded = recorded_window(reader.records.values(), query.since, query.until)
    if not recorded:
        raise NotFoundError("nothing is on record, so there is nothing to audit")
    since = query.since or recorded[0]
    # One that begins after the record's end would have no length.
    return since, query.until or (recorded[1] if since < recorded[1] else max(since, reader.now))


def _check_names(reader: Reader, objectives: Objectives) -> None:
    """A misspelt name would promise nothing, and be met. A name may be of a cluster outside the audit."""
    clusters = [name for name in reader.known if reader.access.everywhere(name, "ClusterQueue")]
    statement = select(revisions.c.kind, revisions.c.name, PARENT_COHORT).where(
        among(revisions.c.cluster, clusters), among(revisions.c.kind, ("ClusterQueue", "Cohort"))
    )
    rows = [] if objectives.are_defaults else reader.connection.execute(statement.distinct()).all()
    known = {each for kind, name, above in rows for each in ((kind, name), ("Cohort", above)) if each[1]}
    for each in objectives.items:
        for kind, name in (("ClusterQueue", each.cluster_queue), ("Cohort", each.cohort)):
            if name and (kind, name) not in known:
                others = sorted(other for its_kind, other in known if its_kind == kind)
                listed = ", ".join(others[:20]) + (" and more" if others[20:] else "")
                raise UsageError(f"no {kind} named {name!r} is on record; there are: {listed or 'none'}")


def _summaries(cluster: ClusterEvidence) -> list[QueueSummary]:
    return [
        QueueSummary(
            cluster=cluster.cluster,
            cluster_queue=name or None,
            starved_seconds=round(cluster.seconds_in(queue.starved), 6),
            admissions=queue.admissions,
            preemptions=queue.preemptions,
        )
        for name, queue in sorted(cluster.queues.items())
        if name or queue.admissions.total or queue.preemptions.total
    ]
