"""The lists of Pods and of evictions."""

from litestar import Response

from api.web.empty_lists import why_empty
from api.web.rendering import page, render
from api.web.visit import Visit
from history.contract.decisions.evictions import EVICTIONS
from history.contract.objects.pods import PODS

ROWS = 50
_POD_FILTERS = ("name", "namespace", "state", "node", "reason", "workloadUid", "since", "until")
_EVICTION_FILTERS = (
    *("victim", "preemptor", "namespace", "clusterQueue", "preemptorClusterQueue", "node"),
    *("by", "reason", "verdict", "labelSelector", "since", "until"),
)


@page("/pods", *_POD_FILTERS, "cursor")
def pods(visit: Visit) -> Response[str]:
    listed = visit.ask(PODS, **visit.pick(*_POD_FILTERS, "cursor"), limit=ROWS)
    emptiness = None if listed.items else why_empty(visit, PODS, "Pod", "Pod")
    return render(visit, "pods.html", pods=listed, emptiness=emptiness)


@page("/evictions", *_EVICTION_FILTERS, "cursor")
def evictions(visit: Visit) -> Response[str]:
    filters = visit.pick(*_EVICTION_FILTERS)
    listed = visit.ask(EVICTIONS, **filters, **visit.pick("cursor"), limit=ROWS)
    return render(
        visit,
        "evictions.html",
        evictions=listed,
        emptiness=None if listed.items else why_empty(visit, EVICTIONS, "eviction", "Workload", "Pod"),
        as_json=visit.links.api(EVICTIONS, **filters, cluster=visit.cluster),
    )


PAGES = pods, evictions
