"""The audit: its conclusion, then fairness, starvation, waits, who preempted whom, goodput and cost."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from math import ceil
from typing import Any, NamedTuple

from litestar import MediaType, Response

from api.web.document.rendering import POLICY, hours_table, render_document
from api.web.links import Value
from api.web.pages.queues import chosen_resource
from api.web.rendering import page, render
from api.web.visit import Missing, Visit, refuse_unknown_names
from history.contract.audit import AUDIT, Audit
from history.contract.cost import COST
from history.contract.fairness import FAIRNESS
from history.contract.goodput import GOODPUT
from history.contract.preemptions import PREEMPTION_REPORT, PreemptionReport
from history.contract.question import Question
from history.contract.report import Row
from history.contract.starvation import STARVATION
from history.contract.usage import USAGE
from history.contract.waits import WAITS
from history.reports import money
from history.reports.amounts import format_hours, scarcest_first

_USUAL_WINDOW = timedelta(days=7)
_MOST_IN_MATRIX = 20
_SHADES = 4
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
    # Those that list its preemptions.
    filters: dict[str, Value]


@dataclass
class _Matrix:
    """A queue that is not known is None."""

    preemptors: list[str | None]
    victims: list[str | None]
    counts: Counter[tuple[str | None, str | None]]
    made: Counter[str | None]
    suffered: Counter[str | None]

    @property
    def is_cut(self) -> bool:
        return len(self.made) > len(self.preemptors) or len(self.suffered) > len(self.victims)

    def shade(self, count: int) -> int:
        return ceil(_SHADES * count / max(self.counts.values()))


@page("/audit", "since", "until", "clusterQueue", "resource")
def audit(visit: Visit) -> Response[str]:
    window = visit.window(_USUAL_WINDOW)
    scope: dict[str, Value] = window.bounds | visit.pick("clusterQueue")
    fairness = visit.part(FAIRNESS, **scope)
    preemptions, waits = visit.part(PREEMPTION_REPORT, **scope), visit.part(WAITS, **scope)
    refuse_unknown_names(fairness, preemptions, waits)
    rows = [] if isinstance(fairness, Missing) else fairness.items
    resources = scarcest_first(row["resource"] for row in rows)
    queue = visit.given.get("clusterQueue")
    downloads = {
        name: visit.links.api(question, **scope, cluster=visit.cluster, format="csv")
        for name, question in _DOWNLOADS.items()
    }
    downloads["preemptions made"] = visit.links.api(
        PREEMPTION_REPORT, **window.bounds, preemptorClusterQueue=queue, cluster=visit.cluster, format="csv"
    )
    zone = visit.pick("timezone")
    downloads["cost"] = visit.links.api(COST, **scope, **zone, cluster=visit.cluster, format="csv")
    for form in ("html", "json"):
        downloads[form] = visit.links.api(AUDIT, **window.bounds, **zone, cluster=visit.cluster, format=form)
    goodput, cost = visit.part(GOODPUT, **scope), visit.part(COST, **scope, **zone)
    spent = [] if isinstance(goodput, Missing) else goodput.items
    resources = resources or scarcest_first(row["resource"] for row in spent)
    resource = chosen_resource(visit, resources)
    return render(
        visit,
        "audit.html",
        window=window,
        audit=visit.part(AUDIT, **window.bounds, **zone),
        goodput=goodput,
        spent=[row for row in spent if row["resource"] == resource],
        hours_table=hours_table,
        cost=cost,
        money=money,
        fairness=fairness,
        resources=resources,
        resource=resource,
        accounts=_accounts([row for row in rows if row["resource"] == resource]),
        preemptions=preemptions,
        sides=[] if isinstance(preemptions, Missing) else _sides(preemptions, queue),
        matrices={} if isinstance(preemptions, Missing) else _matrices(preemptions, queue),
        waits=waits,
        downloads=downloads,
        hours=lambda resource, seconds: format_hours(resource, [seconds])[0],
    )


def _accounts(rows: Sequence[Row]) -> list[_UsageBar]:
    if not rows:
        return []
    # Formatted together, so that all have the same decimals.
    seconds = [row[f"{name}Seconds"] for row in rows for name in _FIGURES]
    hours = iter(format_hours(rows[0]["resource"], seconds))
    largest = max(filter(None, seconds), default=1)
    return [
        _UsageBar(
            row,
            {name: next(hours) for name in _FIGURES},
            {name: round(100 * (row[f"{name}Seconds"] or 0) / largest, 2) for name in _FIGURES},
        )
        for row in rows
    ]


def _sides(report: PreemptionReport, queue: str | None) -> list[_Side]:
    if report.made is None:
        return [_Side("", report, {})]
    return [
        _Side(f"suffered by {queue}", report, {"clusterQueue": queue}),
        _Side(f"made by {queue}", report.made, {"preemptorClusterQueue": queue}),
    ]


def _matrices(report: PreemptionReport, queue: str | None) -> dict[str, _Matrix]:
    """By cluster, as queues of one name in two clusters have nothing to do with each other."""
    # What a queue did to itself is on both sides.
    made = [row for row in report.made.items if row["victimClusterQueue"] != queue] if report.made else []
    matrices: dict[str, _Matrix] = defaultdict(lambda: _Matrix([], [], Counter(), Counter(), Counter()))
    for row in report.items + made:
        matrix = matrices[row.get("cluster") or report.coverage.clusters[0]]
        preemptor, victim = row["preemptorClusterQueue"], row["victimClusterQueue"]
        matrix.counts[preemptor, victim] += row["preemptions"]
        matrix.made[preemptor] += row["preemptions"]
        matrix.suffered[victim] += row["preemptions"]
    for matrix in matrices.values():
        matrix.preemptors, matrix.victims = _busiest(matrix.made), _busiest(matrix.suffered)
    return dict(sorted(matrices.items()))


def _busiest(counts: Counter[str | None]) -> list[str | None]:
    names = [name for name, _ in counts.most_common(_MOST_IN_MATRIX)]
    return sorted(names, key=lambda name: (name is None, name))


def _as_document(answer: Audit) -> Response[str]:
    headers = {"Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'"}
    return Response(render_document(answer), media_type=MediaType.HTML, headers=headers)


DOCUMENTS: dict[Question[Any, Any], Callable[[Any], Response[Any]]] = {AUDIT: _as_document}
