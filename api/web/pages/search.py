"""The first page: what happened to the job of a name, and then Workloads and recent evictions."""

from typing import get_args

from litestar import Response

from api.web.empty_lists import why_empty
from api.web.pages.lists import ROWS
from api.web.rendering import page, render
from api.web.visit import Missing, Visit, refuse_unknown_names
from api.web.wording import reference_to
from history.contract.decisions.evictions import EVICTIONS
from history.contract.decisions.why import why_question
from history.contract.objects.lookup import LOOKUP, Lookup
from history.contract.objects.pods import PODS, PodState
from history.contract.objects.workloads import WORKLOADS, WorkloadSummary
from history.contract.wire import Page, Reference
from history.times import EPOCH, NEVER

# Few enough to leave the evictions in sight.
_ROWS_AT_FIRST = 15
_RECENT_EVICTIONS = 8
# Of a name that stands for several things.
_MOST_EXPLAINED = 3
_FILTERS = ("namespace", "clusterQueue", "state", "labelSelector", "since", "until", "at")


@page("/", "name", *_FILTERS, "cursor")
def search(visit: Visit) -> Response[str]:
    typed, is_first_page = visit.given.get("name", ""), "cursor" not in visit.given
    listed = _workloads(visit, typed)
    found = (
        visit.part(LOOKUP, name=typed, **visit.pick("namespace", "at")) if typed and is_first_page else None
    )
    named = _bearers(found) if isinstance(found, Lookup) else []
    matches = [each for each in named if _passes_the_filters(visit, each)]
    rows = [] if isinstance(listed, Missing) else listed.items
    rows.sort(key=lambda row: all(row.uid != each.uid for each in matches))
    if typed and is_first_page and not matches and len(rows) == 1:
        matches = [reference_to(rows[0])]
    explained = matches[: _MOST_EXPLAINED if isinstance(found, Lookup) and found.candidates else 1]
    evictions, narrowed = None, visit.pick("namespace", "clusterQueue", "since")
    narrowed["until"] = min(filter(None, (visit.until, visit.through_at)), default=None)
    if is_first_page and not typed and (visit.since or EPOCH) <= (visit.through_at or NEVER):
        evictions = visit.related(
            EVICTIONS, **narrowed, **visit.pick("labelSelector"), limit=_RECENT_EVICTIONS
        )
    return render(
        visit,
        "search.html",
        answers=[
            (each, visit.part(why_question(each.kind), uid=each.uid, cluster=each.cluster, at=visit.at))
            for each in explained
        ],
        bearers=len(matches),
        others=[each for each in matches[len(explained) :] if all(row.uid != each.uid for row in rows)],
        left_out=named if not matches and not rows else [],
        not_found=found if isinstance(found, Missing) and not rows else None,
        workloads=listed,
        emptiness=why_empty(visit, WORKLOADS, "Workload", "Workload") if listed and not rows else None,
        evictions=evictions,
        narrowed=narrowed | visit.pick("labelSelector"),
    )


def _workloads(visit: Visit, typed: str) -> Page[WorkloadSummary] | Missing:
    filters = visit.pick(*_FILTERS)
    # Before the slash may be a kind, and then only the exact matches find anything.
    prefix, _, part = typed.rpartition("/")
    listed = visit.part(
        WORKLOADS,
        **filters | {"namespace": filters["namespace"] or prefix},
        **visit.pick("cursor"),
        search=part,
        jobs="true",
        limit=ROWS if visit.filters else _ROWS_AT_FIRST,
    )
    if isinstance(listed, Missing) and listed.is_unrecorded and prefix and not filters["namespace"]:
        listed = visit.ask(WORKLOADS, **filters, limit=1)
        listed.items, listed.next_cursor = [], None
    refuse_unknown_names(listed)
    return listed


def _bearers(found: Lookup) -> list[Reference]:
    """These include what no Workload's name leads to: a UID, a Pod, a Deployment, a job outside Kueue."""
    return [found.match, *found.others] if found.match else found.candidates


def _passes_the_filters(visit: Visit, subject: Reference) -> bool:
    """The lookup has seen to the namespace, and a moment alone is what to explain."""
    if visit.given.keys().isdisjoint(("clusterQueue", "state", "labelSelector", "since", "until", "period")):
        return True
    itself = {"name": subject.uid, "cluster": subject.cluster}
    if subject.kind == "Workload":
        return bool(visit.rows(WORKLOADS, **visit.pick(*_FILTERS), **itself, limit=1).items)
    # Only a Workload has a queue or labels on record, and a Pod's state is on record only as last seen.
    states = (None,) if visit.at else (None, *get_args(PodState))
    if visit.given.keys() & {"clusterQueue", "labelSelector"} or visit.given.get("state") not in states:
        return False
    return bool(visit.rows(PODS, **visit.pick("state", "since", "until"), **itself, limit=1).items)
