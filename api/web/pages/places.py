"""What happened on a Node, or in a ClusterQueue, in a window."""

from typing import Any

from litestar import Response

from api.web.charts.axis import Axis
from api.web.charts.lanes import Lane, bars, marks, pod_spells
from api.web.pages.choices import is_blank
from api.web.rendering import page, render
from api.web.visit import ChartWindow, Missing, Visit
from api.web.wording import reference_to
from history.contract.decisions.evictions import EVICTIONS
from history.contract.objects.places import PLACE_TIMELINES, withheld
from history.contract.objects.pods import PODS
from history.contract.question import MOST_ITEMS
from history.reports.places.losses import in_sentences
from history.times import TICK

_FIELDS = "since", "until", "at", "cursor"
_ENTRIES = 300
_MOST_PODS = 100


@page("/nodes/{name:str}", *_FIELDS)
def node(visit: Visit, name: str) -> Response[str]:
    return _place(visit, "Node", name)


@page("/cluster-queues/{name:str}/timeline", *_FIELDS)
def cluster_queue_timeline(visit: Visit, name: str) -> Response[str]:
    return _place(visit, "ClusterQueue", name)


def _place(visit: Visit, kind: str, name: str) -> Response[str]:
    """`at` only says which day of a long record to show."""
    question, window = PLACE_TIMELINES[kind], visit.window()
    place = visit.ask(question, name=name, **window.bounds, **visit.pick("cursor"), limit=_ENTRIES)
    if visit.cluster is None:
        visit.cluster = place.subject.cluster
        # The record of its own cluster may end sooner than another's.
        if visit.window() != window:
            return _place(visit, kind, name)
    visit.links.window = visit.pick("since", "until")
    exact = window.bounds | {"until": window.until or max(visit.record_end + TICK, window.start)}
    return render(
        visit,
        "place.html",
        place=place,
        window=window,
        is_blank=is_blank(visit, window),
        sentences=in_sentences(place.summary, kind) if place.summary else [],
        withheld=withheld(place),
        as_json=visit.links.api(question, name=name, **exact, cluster=visit.cluster),
        **_pods(visit, name, window) if kind == "Node" and place.summary else {},
    )


def _pods(visit: Visit, name: str, window: ChartWindow) -> dict[str, Any]:
    axis, record_end = Axis(window.start, window.end, visit.zone), visit.record_end
    pods = visit.related(PODS, node=name, **window.bounds, limit=_MOST_PODS)
    evictions = visit.related(EVICTIONS, node=name, **window.bounds, limit=MOST_ITEMS)
    if isinstance(pods, Missing) or isinstance(evictions, Missing):
        return {}
    lanes = []
    for pod in reversed(pods.items):
        here = [
            each
            for each in pod_spells(pod, record_end)
            if pod.scheduled_at and each.start >= pod.scheduled_at
        ]
        whose = {pod.uid, pod.workload and pod.workload.uid}
        evicted = [
            (each.at, f"Evicted ({each.reason})", visit.links.life(each.victim, each.at))
            for each in evictions.items
            if each.victim.uid in whose and pod.created_at <= each.at <= (pod.ended_at or each.at)
        ]
        if drawn := bars(axis, here):
            label = f"{pod.namespace}/{pod.name}"
            lanes.append(Lane(label, drawn, marks(axis, "eviction", evicted), reference_to(pod), pod.state))
    return {"axis": axis, "lanes": lanes, "more_pods": pods.next_cursor is not None}


PAGES = node, cluster_queue_timeline
