"""The page of one life: a Workload, a Pod, or a job that has no Workload."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property
from typing import Any

from litestar import Response

from api.web.charts.axis import Axis
from api.web.charts.lanes import Lane, Mark, attempt_spells, bars, marks, phase_spells, pod_spells
from api.web.pages.queues import recorded_flavors
from api.web.rendering import page, render
from api.web.visit import Missing, Visit
from api.web.wording import reference_to
from history.contract.decisions.evictions import EVICTIONS, PREEMPTIONS, Eviction
from history.contract.decisions.why import OWNER_WHY, Explanation, why_question
from history.contract.objects.jobs import part_name
from history.contract.objects.pods import POD, PODS, PodSummary
from history.contract.objects.queues import CLUSTER_QUEUE
from history.contract.objects.timelines import timeline_question
from history.contract.objects.workloads import WORKLOAD, WORKLOADS, JobPart, WorkloadDetail, WorkloadSummary
from history.contract.question import MOST_ITEMS
from history.contract.wire import Page, Reference
from history.errors import UsageError

_FIELDS = "at", "since", "until", "entries", "cursor"
_MOST_PODS = 40
_MOST_EVICTIONS = 50
_MOST_PARTS = 12
# Of preemptors and of victims, each.
_MOST_RIVALS = 4
_ENTRIES = 300


@page("/workloads/{uid:str}", *_FIELDS)
def workload(visit: Visit, uid: str) -> Response[str]:
    detail = visit.part(WORKLOAD, uid=uid)
    if isinstance(detail, Missing):
        return _known_by_its_victims(visit, uid, detail)
    if job := detail.part_of:
        detail = visit.ask(WORKLOAD, uid=job.uid, cluster=job.cluster)
    life = _LifePage(visit, reference_to(detail), parts=detail.parts)
    began = min([detail.created_at, *(part.phases[0].started_at for part in detail.parts if part.phases)])
    axis = life.axis(began, detail.ended_at or detail.deleted_at)
    window = visit.pick("since", "until")
    holders = [life.subject, *life.parts]
    found = [
        visit.rows(PODS, workloadUid=each.uid, cluster=each.cluster, **window, limit=_MOST_PODS)
        for each in holders
    ]
    pods = sorted(
        (pod for each in found for pod in each.items),
        key=lambda each: (each.created_at, len(each.name), each.name),
    )
    own = [life.workload_lane(axis, detail, "Workload")]
    if detail.attempts:
        own.append(
            Lane("Held quota", bars(axis, attempt_spells(detail.attempts, detail.phases, life.record_end)))
        )
    groups = {
        "": own,
        "Its other Workloads": [life.part_lane(axis, each) for each in detail.parts[-_MOST_PARTS:]],
        "Pods": [life.pod_lane(axis, each) for each in pods[-_MOST_PODS:]],
        **life.rival_lanes(axis),
    }
    then = visit.at or _telling_moment(detail)
    summary = _as_of(visit, detail)
    queue = summary.cluster_queue if summary else None
    return life.render(
        "workload.html",
        detail=detail,
        summary=summary,
        axis=axis,
        groups=groups,
        more_pods=[each for each, own in zip(holders, found, strict=True) if own.items]
        if len(pods) > _MOST_PODS or any(each.next_cursor for each in found)
        else [],
        then=then,
        cohort=_cohort_of(visit, queue, then) if queue else None,
        flavors=recorded_flavors(visit, then) if detail.flavors else set(),
    )


def _as_of(visit: Visit, detail: WorkloadDetail) -> WorkloadSummary | None:
    """The Workload at the page's moment, or None if it did not exist yet."""
    if visit.at is None or (detail.deleted_at and detail.deleted_at <= visit.at):
        return detail
    named = visit.rows(WORKLOADS, namespace=detail.namespace, name=detail.name, at=visit.at)
    return next((each for each in named.items if each.uid == detail.uid), None)


def _cohort_of(visit: Visit, cluster_queue: str, at: datetime) -> str | None:
    queue = visit.part(CLUSTER_QUEUE, name=cluster_queue, at=at)
    return None if isinstance(queue, Missing) else queue.cohort


def _telling_moment(detail: WorkloadDetail) -> datetime:
    """When its queue last mattered to it: as it was given quota, or as it began its last wait."""
    if detail.attempts and detail.state != "pending":
        return detail.attempts[-1].reserved_at
    waits = [each.started_at for each in detail.phases if each.state == "pending"]
    return max(waits, default=detail.created_at)


@page("/pods/{uid:str}", *_FIELDS)
def pod(visit: Visit, uid: str) -> Response[str]:
    detail = visit.part(POD, uid=uid)
    if isinstance(detail, Missing):
        return _known_by_its_victims(visit, uid, detail)
    life = _LifePage(visit, reference_to(detail))
    axis = life.axis(detail.created_at, detail.ended_at or detail.deleted_at)
    own = life.pod_lane(axis, detail)
    groups = {
        "": [Lane("Pod", own.bars, own.marks)],
        "Its Workload": life.lanes_of(axis, [detail.workload]),
        **life.rival_lanes(axis),
    }
    return life.render("pod.html", detail=detail, axis=axis, groups=groups)


@page("/owners/{uid:str}", *_FIELDS)
def owner(visit: Visit, uid: str) -> Response[str]:
    why = visit.ask(OWNER_WHY, uid=uid, at=visit.at)
    return _LifePage(visit, why.subject, why).render("life.html")


def _known_by_its_victims(visit: Visit, uid: str, missing: Missing) -> Response[str]:
    """A log or an Event can name a preemptor of which nothing else is on record."""
    if missing.is_unrecorded:
        caused = visit.rows(PREEMPTIONS, preemptor=uid, limit=_MOST_EVICTIONS)
        for each in caused.items:
            if each.preemptor and each.preemptor.uid == uid and each.preemptor.resolution != "resolved":
                victims = visit.rows(
                    PREEMPTIONS, preemptor=uid, until=visit.through_at, limit=_MOST_EVICTIONS
                )
                return render(visit, "preemptor.html", subject=each.preemptor, victims=victims)
    raise missing.error


class _LifePage:
    """What the three kinds of page share."""

    def __init__(
        self, visit: Visit, subject: Reference, why: Explanation | None = None, parts: Sequence[JobPart] = ()
    ) -> None:
        if visit.given.get("entries", "all") != "all":
            raise UsageError("entries: give all, to show routine Events too, or nothing")
        visit.cluster = subject.cluster
        self.visit, self.subject, self.record_end = visit, subject, visit.record_end
        self.parts = [each.workload for each in parts if each.attempts][-_MOST_PARTS:]
        self.why = why or visit.part(why_question(subject.kind), uid=subject.uid, at=visit.at)
        self.evictions, self.caused = self._evictions(None)
        self.extent = visit.extent

    def _evictions(self, until: datetime | None) -> tuple[Page[Eviction], Page[Eviction]]:
        """The evictions that the subject suffered, oldest first, and those that it caused, newest first."""
        visit, uid = self.visit, self.subject.uid
        suffered = visit.rows(EVICTIONS, victim=uid, until=until, limit=_MOST_EVICTIONS)
        # A Pod's explanation also has the evictions of its Workload.
        explained = [] if isinstance(self.why, Missing) else self.why.evictions
        caused = visit.rows(PREEMPTIONS, preemptor=uid, until=until, limit=_MOST_EVICTIONS)
        for part in self.parts:
            caused.items += visit.rows(
                PREEMPTIONS, preemptor=part.uid, cluster=part.cluster, until=until, limit=_MOST_EVICTIONS
            ).items
        # A job's variants are among those that its own UID finds.
        caused.items = sorted(
            {each.id: each for each in caused.items}.values(), key=lambda each: each.at, reverse=True
        )
        # Of a job with several Workloads, only the explanation has each eviction once.
        by_id = {
            each.id: each for each in (*explained, *([] if self.parts and explained else suffered.items))
        }
        suffered.items = sorted(by_id.values(), key=lambda each: each.at)[-_MOST_EVICTIONS:]
        return suffered, caused

    def render(self, template: str, **context: Any) -> Response[str]:
        visit, question = self.visit, timeline_question(self.subject.kind)
        timeline = visit.part(
            question, uid=self.subject.uid, **visit.pick("since", "until", "cursor"), limit=_ENTRIES
        )
        # The chart has its whole life, and the tables only what had happened by then.
        evictions, victims = self._evictions(visit.through_at) if visit.at else (self.evictions, self.caused)
        return render(
            visit,
            template,
            subject=self.subject,
            why=self.why,
            timeline=timeline,
            evictions=evictions,
            victims=victims,
            extent=self.extent,
            as_json=visit.links.api(question, uid=self.subject.uid, cluster=self.subject.cluster),
            **context,
        )

    def axis(self, start: datetime, end: datetime | None) -> Axis:
        """Over the whole life, unless the reader chose a window."""
        self.extent = start, end or max(self.record_end, start)
        since, until = self.visit.since, self.visit.until
        return Axis(since or min(start, until or start), until or self.extent[1], self.visit.zone)

    def workload_lane(self, axis: Axis, detail: WorkloadDetail, label: str) -> Lane:
        spells = phase_spells(detail.phases, self.record_end)
        return Lane(label, bars(axis, spells), self._marks(axis, detail.uid))

    def part_lane(self, axis: Axis, part: JobPart) -> Lane:
        drawn = bars(axis, phase_spells(part.phases, self.record_end))
        return Lane(part_name(part), drawn, self._marks(axis, part.workload.uid or ""))

    def pod_lane(self, axis: Axis, summary: PodSummary) -> Lane:
        drawn = bars(axis, pod_spells(summary, self.record_end))
        return Lane(summary.name, drawn, self._marks(axis, summary.uid), reference_to(summary), summary.state)

    def rival_lanes(self, axis: Axis) -> dict[str, list[Lane]]:
        return {
            "Preempted by": self.lanes_of(axis, (each.preemptor for each in self._charted)),
            "Its victims": self.lanes_of(axis, (each.victim for each in reversed(self.caused.items))),
        }

    def lanes_of(self, axis: Axis, references: Iterable[Reference | None]) -> list[Lane]:
        """Lanes for the last few of these Workloads or Pods that are on record."""
        recorded = {each.uid: each for each in references if each and each.resolution == "resolved"}
        lanes = []
        for reference in list(recorded.values())[-_MOST_RIVALS:]:
            if lane := self._lane_of(axis, reference):
                lane.label, lane.reference = reference.label, reference
                lanes.append(lane)
        return lanes

    def _lane_of(self, axis: Axis, reference: Reference) -> Lane | None:
        if reference.kind == "Pod":
            summary = self.visit.part(POD, uid=reference.uid, cluster=reference.cluster)
            return None if isinstance(summary, Missing) else self.pod_lane(axis, summary)
        detail = self.visit.part(WORKLOAD, uid=reference.uid, cluster=reference.cluster)
        return None if isinstance(detail, Missing) else self.workload_lane(axis, detail, reference.label)

    @cached_property
    def _charted(self) -> list[Eviction]:
        """The table has only the last few, and the chart may show an earlier time."""
        if not self.evictions.next_cursor:
            return self.evictions.items
        window = self.visit.pick("since", "until")
        return self.visit.rows(EVICTIONS, victim=self.subject.uid, **window, limit=MOST_ITEMS).items[::-1]

    def _marks(self, axis: Axis, uid: str) -> list[Mark]:
        known: Sequence[Eviction] = [*self._charted, *self.caused.items]
        own = {each.id: each for each in known if each.victim.uid == uid}
        moments = [
            (each.at, f"Preempted by {each.preemptor.label}", self.visit.links.life(each.preemptor))
            if each.preemptor
            else (each.at, f"Evicted ({each.reason})", None)
            for each in own.values()
        ]
        return marks(axis, "eviction", moments)


PAGES = workload, pod, owner
