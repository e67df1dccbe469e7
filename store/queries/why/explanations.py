"""Answers the three "why" questions."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Row, Table, select

from history.contract.evictions import Eviction
from history.contract.why import Explanation, WhyQuery
from history.contract.wire import Reference
from history.kubernetes.messages.scheduling import parse_created_pod
from history.lifecycle.workload.facts import is_elastic
from history.lifecycle.workload.rows import Attempt, Charge, Phase
from history.times import NEVER, SECOND
from history.why.evictions import MOST_EXPLAINED
from history.why.findings import Inquiry
from history.why.records import Disruption, Pods, PodSpan, Queued, Story
from history.why.summary import Account
from history.why.unqueued import explain_owner, explain_pod
from history.why.words import between, listed
from history.why.workload import explain_workload
from store.postgres import bulk, schema
from store.postgres.schema import evictions, objects
from store.queries.evictions.listing import describe, select_evictions
from store.queries.reading.reader import LIFE_KINDS, Reader, among
from store.queries.reading.references import descendants, find_object, slices_of
from store.queries.verdicts.judging import judgements_of
from store.queries.why.records import StoredRecords

T = TypeVar("T", bound=Struct)

_MOST_EVICTIONS = 100
_MOST_OWNERS = 50


def workload_why(reader: Reader, query: WhyQuery) -> Explanation:
    return _Gathering(reader, query, find_object(reader, query.uid, "Workload")).explain()


def pod_why(reader: Reader, query: WhyQuery) -> Explanation:
    return _Gathering(reader, query, find_object(reader, query.uid, "Pod")).explain()


def owner_why(reader: Reader, query: WhyQuery) -> Explanation:
    """If the job had a Workload by then, that is what is explained."""
    owner = find_object(reader, query.uid, None)
    own = reader.rows(
        select(objects).where(
            objects.c.owner_uid == owner.uid, objects.c.cluster == owner.cluster, objects.c.kind == "Workload"
        )
    )
    made = [each for each in own if each.created_at <= (query.at or NEVER)]
    return _Gathering(reader, query, max(made, key=lambda each: each.created_at, default=owner)).explain()


class _Gathering:
    def __init__(self, reader: Reader, query: WhyQuery, subject: Row[Any]) -> None:
        self.reader, self.subject, self.cluster, self.asked_at = reader, subject, subject.cluster, query.at
        self.at = min(query.at or NEVER, max(reader.horizon(self.cluster), subject.created_at))
        self.records = StoredRecords(reader, self.cluster, self.at)
        self.inquiry = Inquiry(self.records, self.at)
        self.sees_pods = reader.access.allows(self.cluster, "Pod", subject.namespace)
        self.evictions: list[Eviction] = []
        self.eviction_count = 0

    def explain(self) -> Explanation:
        subject = self.subject
        if subject.created_at > self.at:
            reference = self.records.references([subject.uid])[subject.uid]
            later = between(self.at, subject.created_at)
            what = f"did not exist yet. It was created {later} later"
            if not subject.resolved:
                what = f"had not been heard of yet. The first word of it came {later} later"
            return self._answer(
                reference, Account("unknown", "not-created", f"{reference.label} {what}."), self.at
            )
        if subject.kind == "Workload":
            story, account = self._workload()
        elif subject.kind == "Pod":
            story, account = self._pod()
        else:
            story, account = self._owner()
        ends = [each.at for each in story.facts if each.type in ("finished", "ended", "deleted")]
        return self._answer(story.reference, account, min(ends, default=self.at))

    def _workload(self) -> tuple[Story[Any], Account]:
        subject = self.subject
        makers = []
        if subject.owner_uid and subject.owner_kind != "Pod":
            makers = [subject.owner_uid]
            if subject.owner_kind != "Job":
                below = descendants(self.reader, self.cluster, makers)
                makers += [each.uid for each in below if each.kind not in ("Pod", "Workload")]
        story, *owners = self.records.stories([subject.uid, *makers[:_MOST_OWNERS]])
        elastic = any(is_elastic(each.state) for each in story.versions)
        rows = self._pod_rows("workload_uid", slices_of(self.reader, subject) if elastic else [subject.uid])
        if self.sees_pods and not self.records.watched("Pod", subject.created_at):
            rows = [*self._pod_rows("uid", self._unseen_pods(owners)), *rows]
        queued = self._queued(story)
        return story, explain_workload(self.inquiry, queued, self._pods(rows, owners))

    def _pod(self) -> tuple[Story[Any], Account]:
        rows = self._pod_rows("uid", [self.subject.uid])
        story, *workload = self.records.stories(filter(None, [self.subject.uid, rows[0].workload_uid]))
        queued = self._queued(workload[0]) if workload and workload[0].created_at <= self.at else None
        during = [
            each for each in self.evictions if rows[0].created_at <= each.at <= (rows[0].ended_at or NEVER)
        ]
        self.evictions, self.eviction_count = during, len(during)
        return story, explain_pod(self.inquiry, story, self._pods(rows, []), queued)

    def _owner(self) -> tuple[Story[Any], Account]:
        below = descendants(self.reader, self.cluster, [self.subject.uid])
        makers = [each.uid for each in below if each.kind not in ("Pod", "Workload")]
        owners = self.records.stories([self.subject.uid, *makers[:_MOST_OWNERS]])
        rows = self._pod_rows("uid", [each.uid for each in below if each.kind == "Pod"])
        return owners[0], explain_owner(self.inquiry, owners[0], self._pods(rows, owners))

    def _unseen_pods(self, owners: list[Story[Any]]) -> list[str]:
        """Pods that were gone before recording began. Their job's Events still name them."""
        created = (each for owner in owners for each in owner.events("SuccessfulCreate"))
        names = filter(None, (parse_created_pod(each.event.message) for each in created))
        statement = select(objects.c.uid).where(among(objects.c.name, names), ~objects.c.resolved)
        there = {"cluster": self.cluster, "namespace": self.subject.namespace, "kind": "Pod"}
        return list(self.reader.connection.scalars(statement.filter_by(**there)))

    def _so_far(self, moment: datetime | None) -> datetime | None:
        return moment if moment and moment <= self.at else None

    def _pod_rows(self, key: str, values: list[str]) -> list[Any]:
        """Those that existed, oldest first. `key` is a column of `pods`."""
        if not self.sees_pods:
            self.inquiry.note_unknown(
                "You may not see Pods in this namespace, so what happened to them is left out."
            )
            return []
        sql = f"""SELECT uid, state, workload_uid,
                         created_at, unschedulable_at, scheduled_at, running_at, ended_at
                  FROM pods WHERE {key} = ANY(%(values)s::text[]) AND cluster = %(cluster)s"""
        rows = bulk.execute(self.reader.connection, sql, values=values, cluster=self.cluster)
        return sorted(
            (each for each in rows if each.created_at <= self.at),
            key=lambda each: (each.created_at, each.uid),
        )

    def _pods(self, rows: Sequence[Row[Any]], owners: list[Story[Any]]) -> Pods:
        spans = []
        for row in rows:
            uid, created_at, state = row.uid, row.created_at, row.state
            times = row.unschedulable_at, row.scheduled_at, row.running_at, row.ended_at
            refused, scheduled, running, ended = map(self._so_far, times)
            # One that is known only from Events cannot be taken to be there still.
            ended = created_at if state == "unknown" else ended
            spans.append(
                PodSpan(
                    uid, created_at, refused, scheduled, running, ended, bool(ended) and state == "failed"
                )
            )
        stopped = self._eviction_rows([each.uid for each in spans])
        counts = Counter((each.by, each.reason) for each in stopped)
        latest = {(each.by, each.reason): each.id for each in stopped}
        recent = {each.id for each in stopped[-_MOST_EVICTIONS:]} | set(latest.values())
        described = {each.id: each for each in self._describe([row for row in stopped if row.id in recent])}
        self.evictions += described.values()
        disruptions = [Disruption(described[id_], counts[key]) for key, id_ in latest.items()]
        return Pods(spans, owners, disruptions, self.sees_pods)

    def _eviction_rows(self, victims: list[str]) -> Sequence[Row[Any]]:
        if not victims:
            return []
        statement = select_evictions(self.reader, namespace=self.subject.namespace).where(
            among(evictions.c.victim_uid, victims), evictions.c.cluster == self.cluster
        )
        rows = [each for each in self.reader.rows(statement) if each.at <= self.at]
        self.eviction_count += len(rows)
        return sorted(rows, key=lambda each: (each.at, each.attempt or 0, each.id))

    def _describe(self, rows: Sequence[Row[Any]]) -> list[Eviction]:
        described = describe(self.reader, rows, judgements_of(self.reader, rows)) if rows else []
        for each in described:
            each.victim = self.records.as_then(each.victim)
            each.workload = each.workload and self.records.as_then(each.workload)
            each.preemptor = each.preemptor and self.records.as_then(each.preemptor)
        return described

    def _queued(self, story: Story[Any]) -> Queued:
        uid = story.reference.uid or ""
        rows = self._eviction_rows([uid])
        own = self._describe(rows[-_MOST_EVICTIONS:])
        for row, eviction in zip(rows[-MOST_EXPLAINED:], own[-MOST_EXPLAINED:], strict=True):
            if eviction.preemptor and row.preemptor_uid and row.preemptor_priority is None:
                for priority in self.records.priorities([row.preemptor_uid], row.at).values():
                    eviction.preemptor = replace(eviction.preemptor, priority=priority)
        self.evictions += own
        phases = self._parts(schema.phases, Phase, uid, "started_at")
        attempts = self._parts(schema.attempts, Attempt, uid, "reserved_at")
        charges = self._parts(schema.charges, Charge, uid, "started_at")
        if state := story.asked(self.at):
            queue = phases[-1].cluster_queue if phases else story.reference.cluster_queue
            story.reference = replace(
                story.reference, priority=state.spec.priority, cluster_queue=queue or None
            )
        elsewhere = bool(state and state.status.cluster_name)
        pods_known = not elsewhere and self.records.watched(
            "Pod", attempts[-1].reserved_at if attempts else self.at
        )
        return Queued(
            story, phases, attempts, charges, own, sum(each.preemption for each in rows), pods_known
        )

    def _parts(self, table: Table, shape: type[T], uid: str, start: str) -> list[T]:
        """Those that had begun, without the times that were still to come."""
        sql = f"""SELECT {", ".join(shape.__struct_fields__)} FROM {table.name}
                  WHERE workload_uid = %(uid)s AND cluster = %(cluster)s"""
        rows = bulk.execute(self.reader.connection, sql, uid=uid, cluster=self.cluster)
        rows = [each for each in rows if getattr(each, start) <= self.at]
        rows.sort(key=lambda each: (getattr(each, start), each.ended_at or NEVER))
        return [
            shape(*(self._so_far(each) if isinstance(each, datetime) else each for each in row))
            for row in rows
        ]

    def _answer(self, subject: Reference, account: Account, ended_at: datetime) -> Explanation:
        kinds = ("Pod", "Event") if subject.kind == "Pod" else LIFE_KINDS
        causes = [cause for each in account.findings for cause in each.causes]
        until = self.asked_at
        if account.stage == "ended":
            until = ended_at
        elif (
            self.asked_at
            and self.asked_at - self.at >= SECOND
            and not self.records.watched(kinds[0], self.asked_at)
        ):
            self.inquiry.note_unknown(
                "The record ends before the time asked about. This is how things stood then."
            )
        coverage = self.reader.coverage(kinds, min(self.subject.created_at, self.at), until, self.cluster)
        if missed := sorted(
            {f"{kind}s" for gap in coverage.gaps if gap.start < self.at for kind in gap.kinds}
        ):
            self.inquiry.note_unknown(
                f"For part of its life, {listed(missed)} were not watched. Causes may be missing."
            )
        if not self.reader.access.allows(self.cluster, "Event", self.subject.namespace):
            self.inquiry.note_unknown(
                "You may not see Events in this namespace, so what only they tell is left out."
            )
        return Explanation(
            subject=subject,
            at=self.at,
            stage=account.stage,
            state=account.state,
            summary=account.summary(subject.label),
            causes=causes,
            scheduling=next((each.scheduling for each in account.findings if each.scheduling), None),
            waited=account.waited,
            evictions=sorted(self.evictions, key=lambda each: each.at)[-_MOST_EVICTIONS:],
            eviction_count=self.eviction_count,
            unknowns=self.inquiry.unknowns,
            coverage=coverage,
        )
