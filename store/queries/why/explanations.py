"""Loads the subject of a "why" question, with its Pods, its intervals and its evictions."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Row, select

from history.contract.decisions.evictions import Eviction
from history.contract.decisions.why import Explanation, WhyQuery
from history.contract.wire import Reference
from history.kubernetes.messages.scheduling import parse_created_pod
from history.lifecycle.view import LifeView
from history.lifecycle.workload.rows import Charge, Phase, Wait
from history.times import NEVER
from history.why.explanation import ended_at, explain, not_yet, unknown_periods
from history.why.parts.records import Inquiry, Part, Pods, PodSpan, Queued
from history.why.subjects.narrative import Narrative
from history.why.subjects.owner import explain_owner
from history.why.subjects.pod import explain_pod
from history.why.subjects.whole_job import explain_job
from store.postgres import schema
from store.postgres.schema import objects, pods
from store.queries.jobs.parts import JobParts, echoes_among, parts_of, without_the_managers_pods
from store.queries.reading.reader import LIFE_KINDS, Reader, among
from store.queries.reading.references import descendants, find_object
from store.queries.why.records import MOST_EVICTIONS, StoredRecords

_MOST_OWNERS = 50
# Of a job's earlier slices, its variants and its copies, each.
_MOST_PARTS = 30


def workload_why(reader: Reader, query: WhyQuery) -> Explanation:
    return _of_its_job(reader, query, find_object(reader, query.uid, "Workload"))


def _of_its_job(reader: Reader, query: WhyQuery, workload: Row[Any]) -> Explanation:
    job = parts_of(reader, workload, query.at)
    return _Gathering(reader, query, job.lead).explain(job)


def pod_why(reader: Reader, query: WhyQuery) -> Explanation:
    return _Gathering(reader, query, find_object(reader, query.uid, "Pod")).explain()


def owner_why(reader: Reader, query: WhyQuery) -> Explanation:
    """If the job had Workloads by then, the latest is explained. A Deployment's belong to its Pods."""
    owner = find_object(reader, query.uid, None)
    made = [
        (each.created_at, each.uid)
        for each in descendants(reader, owner.cluster, [owner.uid])
        if (each.kind, each.namespace) == ("Workload", owner.namespace)
        and each.created_at <= (query.at or NEVER)
    ]
    if not made:
        return _Gathering(reader, query, owner).explain()
    [latest] = reader.rows(select(objects).filter_by(uid=max(made)[1], cluster=owner.cluster))
    return _of_its_job(reader, query, latest)


class _Gathering:
    """Reads one object's side of the answer, and collects the evictions that it meets on the way."""

    def __init__(self, reader: Reader, query: WhyQuery, subject: Row[Any]) -> None:
        self.reader, self.subject, self.cluster, self.asked_at = reader, subject, subject.cluster, query.at
        self.at = min(query.at or NEVER, max(reader.horizon(self.cluster), subject.created_at))
        reader.namespace = subject.namespace or None
        self.records = StoredRecords(reader, self.cluster, self.at)
        self.inquiry = Inquiry(self.records, self.at)
        self.sees_pods = self.records.may_list("Pod", subject.namespace)
        self.evictions: list[Eviction] = []
        self.eviction_count = 0

    def explain(self, job: JobParts | None = None) -> Explanation:
        subject = self.subject
        if subject.created_at > self.at:
            reference = self.records.references([subject.uid])[subject.uid]
            return self._answer(reference, not_yet(reference, self.at, subject.created_at))
        if job:
            return self._job(job)
        return self._pod() if subject.kind == "Pod" else self._owner()

    def _job(self, job: JobParts) -> Explanation:
        lead = self._part([each.uid for each in job.slices])
        earlier = job.slices[: [each.uid for each in job.slices].index(job.lead.uid)]
        slices, variants = (self._others(rows, with_pods=False) for rows in (earlier, job.variants))
        copies, echoes = self._others(job.copies, with_pods=True), echoes_among(self.reader, job)
        narrative = explain_job(lead, slices, variants, copies, echoes)
        repeats = echoes.keys() & {each.id for each in self.evictions}
        self.evictions = [each for each in self.evictions if each.id not in repeats]
        self.eviction_count -= len(repeats)
        view = lead.queued.view
        return self._answer(view.reference, narrative, view, lead.queued.phases, job)

    def _others(self, rows: Sequence[Row[Any]], *, with_pods: bool) -> list[Part]:
        made, parts = [each for each in rows if each.created_at <= self.at], []
        if len(made) > _MOST_PARTS:
            self.inquiry.note_unknown(
                f"Of its {len(made):,} other Workloads, only the last {_MOST_PARTS} are read."
            )
        for row in made[-_MOST_PARTS:]:
            other = _Gathering(self.reader, WhyQuery(uid=row.uid, at=self.at), row)
            other.inquiry.unknowns = self.inquiry.unknowns
            parts.append(other._part([row.uid] * with_pods))
            self.evictions += other.evictions
            self.eviction_count += other.eviction_count
        return parts

    def _part(self, with_pods_of: Sequence[str]) -> Part:
        subject, makers = self.subject, []
        if subject.owner_uid and subject.owner_kind not in ("Pod", "Workload"):
            makers = [subject.owner_uid]
            if subject.owner_kind != "Job":
                below = descendants(self.reader, self.cluster, makers)
                makers += [each.uid for each in below if each.kind not in ("Pod", "Workload")]
        view, *owners = self.records.views([subject.uid, *makers[:_MOST_OWNERS]])
        spans = []
        if self.sees_pods and with_pods_of:
            spans = self._unseen_pods(owners) + self.records.pod_spans(with_pods_of, "workload_uid")
        return Part(self.inquiry, self._queued(view), self._pods(spans, owners if with_pods_of else []))

    def _pod(self) -> Explanation:
        uid = self.subject.uid
        [span] = self.records.pod_spans([uid])
        workload_uid = self.reader.connection.scalar(
            select(pods.c.workload_uid).filter_by(uid=uid, cluster=self.cluster)
        )
        view, *workload = self.records.views(filter(None, [uid, workload_uid]))
        queued = self._queued(workload[0]) if workload and workload[0].life.created_at <= self.at else None
        during = [each for each in self.evictions if span.created_at <= each.at <= (span.ended_at or NEVER)]
        self.evictions, self.eviction_count = during, len(during)
        return self._answer(
            view.reference, explain_pod(self.inquiry, view, self._pods([span], []), queued), view
        )

    def _owner(self) -> Explanation:
        below = descendants(self.reader, self.cluster, [self.subject.uid])
        makers = [each.uid for each in below if each.kind not in ("Pod", "Workload")]
        owners = self.records.views([self.subject.uid, *makers[:_MOST_OWNERS]])
        spans = self.records.pod_spans([each.uid for each in below if each.kind == "Pod" and self.sees_pods])
        narrative = explain_owner(self.inquiry, owners[0], self._pods(spans, owners))
        return self._answer(owners[0].reference, narrative, owners[0])

    def _unseen_pods(self, owners: list[LifeView]) -> list[PodSpan]:
        """Pods that were gone before recording began. Their job's Events still name them."""
        if self.records.watched("Pod", self.subject.created_at):
            return []
        created = (each for owner in owners for each in owner.sightings("SuccessfulCreate"))
        names = filter(None, (parse_created_pod(each.event.message) for each in created))
        statement = select(objects.c.uid).where(among(objects.c.name, names), ~objects.c.resolved)
        there = {"cluster": self.cluster, "namespace": self.subject.namespace, "kind": "Pod"}
        return self.records.pod_spans(list(self.reader.connection.scalars(statement.filter_by(**there))))

    def _pods(self, spans: list[PodSpan], owners: list[LifeView]) -> Pods:
        stopped = self.records.eviction_rows([each.uid for each in spans], self.subject.namespace)
        counts = Counter((each.by, each.reason) for each in stopped)
        latest = {(each.by, each.reason): each.id for each in stopped}
        recent = {each.id for each in stopped[-MOST_EVICTIONS:]} | set(latest.values())
        described = {
            each.id: each for each in self.records.describe([row for row in stopped if row.id in recent])
        }
        self.evictions += described.values()
        self.eviction_count += len(stopped)
        return Pods(spans, owners, [(described[id_], counts[key]) for key, id_ in latest.items()])

    def _queued(self, view: LifeView) -> Queued:
        records, uid = self.records, view.reference.uid or ""
        rows = records.eviction_rows([uid], self.subject.namespace)
        own = records.describe(rows[-MOST_EVICTIONS:])
        self.evictions += own
        self.eviction_count += len(rows)
        phases = records.intervals(schema.phases, Phase, [uid], "started_at")[uid]
        waits = records.intervals(schema.waits, Wait, [uid], "started_at")[uid]
        charges = records.intervals(schema.charges, Charge, [uid], "started_at")[uid]
        if state := view.asked(self.at):
            queue = phases[-1].cluster_queue if phases else view.reference.cluster_queue
            view = view._replace(
                reference=replace(view.reference, priority=state.spec.priority, cluster_queue=queue or None)
            )
        links = records.suffered_by([uid]) if rows else []
        return Queued(view, phases, waits, records.attempts([uid])[uid], charges, own, links)

    def _answer(
        self,
        subject: Reference,
        narrative: Narrative,
        view: LifeView | None = None,
        phases: Sequence[Phase] = (),
        job: JobParts | None = None,
    ) -> Explanation:
        kinds = ("Pod", "Event") if subject.kind == "Pod" else LIFE_KINDS
        until = (ended_at(view) or self.at) if view and narrative.stage == "ended" else self.asked_at
        since = min(self.subject.created_at, self.at)
        coverage = self.reader.coverage(kinds, since, until, None if job else self.cluster)
        return explain(
            self.inquiry,
            subject,
            narrative,
            asked_at=self.asked_at,
            evictions=sorted(self.evictions, key=lambda each: each.at)[-MOST_EVICTIONS:],
            eviction_count=self.eviction_count,
            unknown_periods=unknown_periods(view, phases) if view else [],
            coverage=without_the_managers_pods(coverage, job) if job else coverage,
        )
