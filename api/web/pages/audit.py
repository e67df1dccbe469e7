"""The audit: its conclusion, then fairness, starvation, waits, who preempted whom, goodput and cost."""

from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

from litestar import Response

from api.web.document.rendering import HEADLINES, hours_table
from api.web.links import Value
from api.web.pages.choices import chosen_resource, is_blank
from api.web.pages.matrix import matrices_of
from api.web.rendering import page, render
from api.web.visit import Missing, Visit, refuse_unknown_names
from history.contract.question import Question
from history.contract.reports.audit import AUDIT
from history.contract.reports.cost import COST
from history.contract.reports.fairness import FAIRNESS
from history.contract.reports.goodput import GOODPUT
from history.contract.reports.preemptions import PREEMPTION_REPORT, PreemptionReport
from history.contract.reports.report import Row
from history.contract.reports.starvation import STARVATION
from history.contract.reports.usage import USAGE
from history.contract.reports.waits import WAITS
from history.reports.audit.totals import queue_totals
from history.reports.wording import money
from history.reports.wording.amounts import format_hours, scarcest_first
from history.times import NEVER, TICK

_USUAL_WINDOW = timedelta(days=7)
_FIGURES = "nominal", "used", "borrowed", "lent"
_DOWNLOADS: dict[str, Question[Any, Any]] = {
    "fairness": FAIRNESS,
    "starvation": STARVATION,
    "preemptions": PREEMPTION_REPORT,
    "waits": WAITS,
    "usage": USAGE,
    "goodput": GOODPUT,
}


class _UsageBar(NamedTuple):
    row: Row
    hours: dict[str, str]
    # In percent of the largest figure in the table.
    widths: dict[str, float]


class _Side(NamedTuple):
    label: str
    report: PreemptionReport
    # The filters with which /evictions lists its preemptions.
    filters: dict[str, Value]


@page("/audit", "since", "until", "clusterQueue", "resource")
def audit(visit: Visit) -> Response[str]:
    window, queue, zone = visit.window(_USUAL_WINDOW), visit.given.get("clusterQueue"), visit.pick("timezone")
    if not visit.clusters or is_blank(visit, window):
        return render(visit, "audit.html", window=window, is_blank=True)
    # The record may grow meanwhile, so the first answer settles the window for the rest, and for each link.
    preemptions = visit.part(PREEMPTION_REPORT, since=window.start, until=window.until, clusterQueue=queue)
    refuse_unknown_names(preemptions)
    counted = None if isinstance(preemptions, Missing) else preemptions.until
    until = counted or min(window.until or NEVER, visit.record_end + TICK)
    bounds: dict[str, Value] = {"since": window.start, "until": until}
    # What the record lacks of the time that was asked for counts against an audit.
    audited = bounds | {"until": window.until or until} | zone
    scope = bounds | {"clusterQueue": queue}
    fairness, waits, goodput = (
        visit.part(FAIRNESS, **scope),
        visit.part(WAITS, **scope),
        visit.part(GOODPUT, **scope),
    )
    cost, answer = visit.part(COST, **scope, **zone), visit.part(AUDIT, **audited)
    refuse_unknown_names(fairness, waits)
    rows = [] if isinstance(fairness, Missing) else fairness.items
    spent = [] if isinstance(goodput, Missing) else goodput.items
    resources = scarcest_first(row["resource"] for row in rows or spent)
    resource = chosen_resource(visit, resources)
    totals = queue_totals(rows, None if isinstance(answer, Missing) else answer, resource)
    visit.links.window = bounds
    return render(
        visit,
        "audit.html",
        window=window,
        is_blank=False,
        bounds=bounds,
        last_moment=until - TICK,
        audit=answer,
        headlines=HEADLINES,
        goodput=goodput,
        spent=[row for row in spent if row["resource"] == resource],
        hours_table=hours_table,
        cost=cost,
        money=money,
        fairness=fairness,
        resources=resources,
        resource=resource,
        totals=list(
            zip(totals, _bars([each.figures | {"resource": each.resource} for each in totals]), strict=True)
        ),
        accounts=_bars([row for row in rows if row["resource"] == resource]),
        queues_without=partial(_queues_without, resource),
        preemptions=preemptions,
        sides=[] if isinstance(preemptions, Missing) else _sides(preemptions, queue),
        matrices={} if isinstance(preemptions, Missing) else matrices_of(preemptions, queue),
        waits=waits,
        downloads=_downloads(visit, scope, audited),
        hours=lambda resource, seconds: format_hours(resource, [seconds])[0],
    )


def _downloads(visit: Visit, scope: dict[str, Value], audited: dict[str, Value]) -> dict[str, str]:
    def csv(question: Question[Any, Any], **more: Value) -> str:
        units = None if question is STARVATION else "hours"
        return visit.links.api(question, **scope | more, cluster=visit.cluster, format="csv", units=units)

    return {
        **{name: csv(question) for name, question in _DOWNLOADS.items()},
        "totals": csv(FAIRNESS, groupBy="cluster,clusterQueue"),
        "cost": csv(COST, **visit.pick("timezone")),
        "preemptions made": csv(
            PREEMPTION_REPORT, clusterQueue=None, preemptorClusterQueue=scope["clusterQueue"]
        ),
        **{
            form: visit.links.api(AUDIT, **audited, cluster=visit.cluster, format=form)
            for form in ("html", "json")
        },
    }


def _queues_without(resource: str | None, rows: Sequence[Row]) -> list[str]:
    """The queues that a table of one resource leaves out."""
    queues = {(row.get("cluster"), row["clusterQueue"]): False for row in rows}
    queues |= {(row.get("cluster"), row["clusterQueue"]): True for row in rows if row["resource"] == resource}
    several = len({cluster for cluster, _ in queues}) > 1
    return [
        (name or "unknown") + (f" in {cluster}" if several else "")
        for (cluster, name), has_it in queues.items()
        if not has_it
    ]


def _bars(rows: Sequence[Row]) -> list[_UsageBar]:
    """The bars of one resource have the same decimals and scale."""
    bars = {}
    for resource in {row["resource"] for row in rows}:
        own = {number: row for number, row in enumerate(rows) if row["resource"] == resource}
        seconds = [row[f"{name}Seconds"] for row in own.values() for name in _FIGURES]
        hours, largest = iter(format_hours(resource, seconds)), max(filter(None, seconds), default=1)
        for number, row in own.items():
            bars[number] = _UsageBar(
                row,
                {name: next(hours) for name in _FIGURES},
                {name: round(100 * (row[f"{name}Seconds"] or 0) / largest, 2) for name in _FIGURES},
            )
    return [bars[number] for number in sorted(bars)]


def _sides(report: PreemptionReport, queue: str | None) -> list[_Side]:
    if report.made is None:
        return [_Side("", report, {})]
    return [
        _Side(f"suffered by {queue}", report, {"clusterQueue": queue}),
        _Side(f"made by {queue}", report.made, {"preemptorClusterQueue": queue}),
    ]
