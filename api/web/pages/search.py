"""The lists: Workloads, Pods and evictions."""

from litestar import Response

from api.web.rendering import page, render
from api.web.visit import Missing, Visit, refuse_unknown_names
from history.contract.evictions import EVICTIONS
from history.contract.lookup import LOOKUP
from history.contract.pods import PODS
from history.contract.wire import Reference
from history.contract.workloads import WORKLOADS
from history.times import EPOCH, NEVER

_ROWS = 50
# Few enough to leave the evictions in sight.
_ROWS_AT_FIRST = 15
_RECENT_EVICTIONS = 8
_WORKLOAD_FILTERS = ("namespace", "clusterQueue", "state", "since", "until", "at", "labelSelector")
_POD_FILTERS = ("name", "namespace", "node", "reason", "since", "until", "workloadUid")
_EVICTION_FILTERS = (
    *("victim", "preemptor", "namespace", "clusterQueue", "preemptorClusterQueue", "node"),
    *("by", "reason", "verdict", "labelSelector", "since", "until"),
)


@page("/", "name", *_WORKLOAD_FILTERS, "cursor")
def search(visit: Visit) -> Response[str]:
    filters = visit.pick(*_WORKLOAD_FILTERS)
    typed, is_first_page = visit.given.get("name", ""), "cursor" not in visit.given
    # Before the slash may be a kind, and then only the exact matches find anything.
    prefix, _, part = typed.rpartition("/")
    listed = visit.part(
        WORKLOADS,
        **filters | {"namespace": filters["namespace"] or prefix},
        **visit.pick("cursor"),
        search=part,
        jobs="true",
        limit=_ROWS if visit.given.keys() & visit.fields else _ROWS_AT_FIRST,
    )
    if isinstance(listed, Missing) and listed.is_unrecorded and prefix and not filters["namespace"]:
        listed = visit.ask(WORKLOADS, **filters, limit=1)
        listed.items, listed.next_cursor = [], None
    refuse_unknown_names(listed)
    matches = _exact_matches(visit, typed) if typed and is_first_page else []
    if not isinstance(listed, Missing):
        exact, shown = {each.uid for each in matches}, {each.uid for each in listed.items}
        listed.items.sort(key=lambda each: each.uid not in exact)
        matches = [each for each in matches if each.uid not in shown]
    evictions, narrowed = None, visit.pick("namespace", "clusterQueue", "since")
    narrowed["until"] = min(filter(None, (visit.until, visit.through_at)), default=None)
    if is_first_page and not typed and (visit.since or EPOCH) <= (visit.through_at or NEVER):
        evictions = visit.related(EVICTIONS, **narrowed, limit=_RECENT_EVICTIONS)
    return render(
        visit, "search.html", workloads=listed, matches=matches, evictions=evictions, narrowed=narrowed
    )


def _exact_matches(visit: Visit, name: str) -> list[Reference]:
    """These include what no Workload's name leads to: a UID, a Pod, a Deployment, a job outside Kueue."""
    found = visit.part(LOOKUP, name=name, **visit.pick("namespace", "at"))
    if isinstance(found, Missing):
        return []
    return [found.match, *found.others] if found.match else found.candidates


@page("/pods", *_POD_FILTERS, "cursor")
def pods(visit: Visit) -> Response[str]:
    listed = visit.ask(PODS, **visit.pick(*_POD_FILTERS, "cursor"), limit=_ROWS)
    return render(visit, "pods.html", pods=listed)


@page("/evictions", *_EVICTION_FILTERS, "cursor")
def evictions(visit: Visit) -> Response[str]:
    filters = visit.pick(*_EVICTION_FILTERS)
    listed = visit.ask(EVICTIONS, **filters, **visit.pick("cursor"), limit=_ROWS)
    as_json = visit.links.api(EVICTIONS, **filters, cluster=visit.cluster)
    return render(visit, "evictions.html", evictions=listed, as_json=as_json)


PAGES = search, pods, evictions
