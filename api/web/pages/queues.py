"""Queues, cohorts and flavors as they were at a moment, and what went on in them."""

from datetime import datetime
from typing import Any, TypeVar

from litestar import Response

from api.web.charts.axis import Axis
from api.web.charts.lanes import Lane, bars, marks, phase_spells
from api.web.charts.plots import usage_plot, waiting_plot
from api.web.links import Value
from api.web.pages.choices import chosen_resource, is_blank
from api.web.rendering import page, render
from api.web.visit import ChartWindow, Missing, Visit, required
from history.contract.objects.changes import CONFIG_CHANGES, ConfigChange
from history.contract.objects.queues import (
    CLUSTER_QUEUE,
    CLUSTER_QUEUES,
    COHORT,
    COHORTS,
    LOCAL_QUEUE,
    LOCAL_QUEUES,
    RESOURCE_FLAVOR,
    RESOURCE_FLAVORS,
    ClusterQueue,
    Configured,
)
from history.contract.objects.workloads import LINE, WORKLOAD_PHASES, WORKLOADS
from history.contract.question import MOST_ITEMS, Q, Question
from history.contract.reports.series import CLUSTER_QUEUE_USAGE, COHORT_USAGE, UsageSeries
from history.contract.wire import Page
from history.reports.wording.amounts import scarcest_first

C = TypeVar("C", bound=Configured)

_FIELDS = "since", "until", "at", "resource", "cursor"
_MOST_LANES = 100
_MOST_CHANGES = 50
_RECENT_CHANGES = 15
_MOST_QUEUES = 200
_MOST_IN_LINE = 25
_POINTS = 240


@page("/queues", "at")
def index(visit: Visit) -> Response[str]:
    then: dict[str, Value] = {"at": visit.at, "limit": _MOST_QUEUES}
    moments: dict[datetime, list[str]] = {}
    for each in visit.chosen_clusters:
        if each.last_at:
            moments.setdefault(min(visit.at or each.last_at, each.last_at), []).append(each.cluster)
    return render(
        visit,
        "queues.html",
        moments=moments,
        cluster_queues=visit.part(CLUSTER_QUEUES, **then),
        cohorts=visit.part(COHORTS, **then),
        local_queues=visit.part(LOCAL_QUEUES, **then),
        flavors=visit.part(RESOURCE_FLAVORS, **then),
        changes=visit.part(CONFIG_CHANGES, until=visit.through_at, limit=_RECENT_CHANGES),
    )


@page("/cluster-queues/{name:str}", *_FIELDS)
def cluster_queue(visit: Visit, name: str) -> Response[str]:
    subject = _ConfiguredPage(visit, "ClusterQueue", name)
    detail = subject.read(CLUSTER_QUEUE, clusterQueue=name)
    return subject.render(
        "cluster_queue.html",
        **subject.usage(CLUSTER_QUEUE_USAGE),
        **subject.workloads(clusterQueue=name),
        line=visit.related(LINE, name=name, at=subject.then, limit=_MOST_IN_LINE),
        whole_line=visit.links.api(LINE, name=name, cluster=visit.cluster, at=subject.then, format="csv"),
        changes=subject.changes(),
        local_queues=visit.related(LOCAL_QUEUES, clusterQueue=name, at=subject.then, limit=_MOST_QUEUES),
        flavors=recorded_flavors(visit, subject.then) if detail else set(),
    )


@page("/cohorts/{name:str}", *_FIELDS)
def cohort(visit: Visit, name: str) -> Response[str]:
    subject = _ConfiguredPage(visit, "Cohort", name)
    required(subject.read(COHORT))
    members = _queues_below(visit, name, at=subject.then)
    window = subject.window
    # A queue that left within the window still had Workloads here.
    charted = {
        each.name for each in members + _queues_below(visit, name, since=window.start, until=window.end)
    }
    return subject.render(
        "cohort.html",
        **subject.usage(COHORT_USAGE),
        **subject.workloads(clusterQueue=",".join(sorted(charted))) if charted else {},
        changes=subject.changes(charted),
        members=members,
        flavors=recorded_flavors(visit, subject.then),
    )


def _queues_below(visit: Visit, cohort: str, **when: Value) -> list[ClusterQueue]:
    listed = visit.ask(CLUSTER_QUEUES, **when, limit=MOST_ITEMS)
    return [each for each in listed.items if cohort in each.path.split("/")[:-1]]


@page("/local-queues/{name:str}", "namespace", "since", "until", "at", "cursor")
def local_queue(visit: Visit, name: str) -> Response[str]:
    subject = _ConfiguredPage(visit, "LocalQueue", name, visit.given.get("namespace"))
    detail = subject.read(LOCAL_QUEUE, localQueue=name, namespace=subject.namespace)
    if not isinstance(detail, Missing):
        subject.namespace = detail.namespace
    return subject.render(
        "local_queue.html",
        **subject.workloads(localQueue=name, namespace=subject.namespace),
        changes=subject.changes(),
    )


@page("/resource-flavors/{name:str}", "at")
def flavor(visit: Visit, name: str) -> Response[str]:
    subject = _ConfiguredPage(visit, "ResourceFlavor", name)
    required(subject.read(RESOURCE_FLAVOR))
    subject.window = ChartWindow(*visit.extent, since=None, until=visit.through_at)
    # The quotas that it shows are the ClusterQueues'.
    queue_changes = visit.part(CONFIG_CHANGES, kind="ClusterQueue", until=visit.through_at, limit=1)
    return subject.render("flavor.html", changes=subject.changes(), queue_changes=queue_changes)


def recorded_flavors(visit: Visit, at: datetime | None) -> set[str]:
    """The flavors that have a page for this reader."""
    listed = visit.part(RESOURCE_FLAVORS, at=at, limit=MOST_ITEMS)
    return set() if isinstance(listed, Missing) else {each.name for each in listed.items}


class _ConfiguredPage:
    """Call `read` first: it settles the cluster, and so the window."""

    window: ChartWindow
    axis: Axis

    def __init__(self, visit: Visit, kind: str, name: str, namespace: str | None = None) -> None:
        self.visit, self.kind, self.name, self.namespace = visit, kind, name, namespace
        self.then = visit.at
        self.detail: Configured | Missing | None = None
        self.absent_then = False
        self.edits: list[ConfigChange] = []
        self.own_changes: Page[ConfigChange] | Missing | None = None

    def read(self, question: Question[Q, C], **its_workloads: Value) -> C | Missing:
        """One that is not on record still has a page if Workloads name it."""
        visit = self.visit
        detail = visit.part(question, name=self.name, namespace=self.namespace, at=visit.at)
        if isinstance(detail, Missing) and detail.is_unrecorded and visit.at:
            detail = visit.part(question, name=self.name, namespace=self.namespace)
            self.absent_then = bool(detail)
        if not isinstance(detail, Missing):
            visit.cluster, self.then = detail.cluster, detail.at
        elif detail.is_unrecorded and not (
            its_workloads and visit.rows(WORKLOADS, **its_workloads, limit=1).items
        ):
            raise detail.error
        self.detail, self.window = detail, visit.window()
        visit.links.window = visit.pick("since", "until")
        self.axis = Axis(self.window.start, self.window.end, visit.zone)
        return detail

    def usage(self, question: Question[Q, UsageSeries]) -> dict[str, Any]:
        usage = self.visit.part(question, name=self.name, **self.window.bounds, points=_POINTS)
        if isinstance(usage, Missing) or not usage.times:
            return {"usage": usage}
        resources = scarcest_first(each.resource for each in usage.series)
        resource = chosen_resource(self.visit, resources)
        shown = [each for each in usage.series if each.resource == resource]
        return {
            "usage": usage,
            "resources": resources,
            "resource": resource,
            "plots": [(each, usage_plot(self.axis, usage, each)) for each in shown],
            "backlog": waiting_plot(self.axis, usage),
        }

    def workloads(self, **filters: Value) -> dict[str, Any]:
        visit, record_end = self.visit, self.visit.record_end
        filters |= self.window.bounds | {"limit": _MOST_LANES}
        if visit.at and self.axis.holds(visit.at):
            # Where not all fit, the newest of the window might hide those that the reader came for.
            in_window = visit.part(WORKLOADS, **filters)
            if not isinstance(in_window, Missing) and in_window.next_cursor:
                filters["at"] = visit.at
        listed = visit.related(WORKLOAD_PHASES, **filters, **visit.pick("cursor"))
        lanes = []
        for each in [] if isinstance(listed, Missing) else reversed(listed.items):
            evicted = [(at, "Evicted", visit.links.life(each.workload, at)) for at in each.evicted_at]
            drawn = bars(self.axis, phase_spells(each.phases, record_end))
            lanes.append(
                Lane(each.workload.label, drawn, marks(self.axis, "eviction", evicted), each.workload)
            )
        return {"workloads": listed, "lanes": lanes, "only_then": "at" in filters}

    def changes(self, members: set[str] | None = None) -> list[ConfigChange] | Missing:
        """Its own edits and those of these ClusterQueues, newest first."""
        visit, bounds = self.visit, self.window.bounds
        whose: dict[str, Value] = {"kind": self.kind, "name": self.name, "namespace": self.namespace}
        own = self.own_changes = visit.related(CONFIG_CHANGES, **whose, **bounds, limit=MOST_ITEMS)
        if isinstance(own, Missing):
            return own
        self.edits = own.items
        if members:
            others = visit.ask(CONFIG_CHANGES, kind="ClusterQueue", **bounds, limit=MOST_ITEMS)
            self.edits += [each for each in others.items if each.name in members]
        self.edits.sort(key=lambda each: each.at, reverse=True)
        return self.edits

    def render(self, template: str, **context: Any) -> Response[str]:
        edits = [(each.at, f"{each.kind} {each.name} {each.type}", "#changes") for each in self.edits]
        return render(
            self.visit,
            template,
            kind=self.kind,
            name=self.name,
            namespace=self.namespace,
            detail=self.detail,
            absent_then=self.absent_then,
            then=self.then,
            window=self.window,
            is_blank=is_blank(self.visit, self.window),
            axis=self.axis,
            edits=Lane("Config changes", [], marks(self.axis, "edit", edits)),
            own_changes=self.own_changes,
            most_changes=_MOST_CHANGES,
            **context,
        )


PAGES = index, cluster_queue, cohort, local_queue, flavor
