"""A replay, as a page and as a document that stands by itself."""

from datetime import timedelta, tzinfo
from typing import Any, NamedTuple

from litestar import Response
from markupsafe import Markup

from api.web.charts.axis import Axis
from api.web.charts.plots import Plot, replay_plot
from api.web.pages.choices import is_blank
from api.web.rendering import STATIC_FILES, page, render, render_text
from api.web.visit import Visit
from history.contract.decisions.what_if import WHAT_IF, Course, Outcome, WhatIf
from history.errors import NotFoundError, UsageError
from history.reports.wording.what_if import HEADERS, TOTAL, main_resources, tables

_FIELDS = ("since", "until", "set", "apply")
_MOST_CHARTS = 24


class _Figure(NamedTuple):
    title: str
    resource: str
    plot: Plot
    # Recorded, replayed and proposed.
    values: list[list[float]]


@page("/what-if", *_FIELDS)
def what_if(visit: Visit) -> Response[str]:
    """A replay is costly, so none is made until the form is sent."""
    if not visit.request.query_params.keys() & {*_FIELDS, "period"}:
        return render(visit, "what_if.html", answer=None, error=None)
    if is_blank(visit, window := visit.window(timedelta.max)):
        return render(visit, "what_if.html", answer=None, error=None, window=window)
    try:
        answer = visit.ask(WHAT_IF, **visit.pick(*_FIELDS))
    except (UsageError, NotFoundError) as error:
        # The form keeps what was typed.
        return render(visit, "what_if.html", error.status, answer=None, error=str(error))
    return render(visit, "what_if.html", error=None, **_context(answer, visit.zone))


def as_document(answer: WhatIf, zone: tzinfo) -> str:
    """It loads nothing, and runs no script."""
    styles = Markup((STATIC_FILES["style.css"] + STATIC_FILES["charts.css"]).decode())
    return render_text("what_if_document.html", styles=styles, **_context(answer, zone))


def _context(answer: WhatIf, zone: tzinfo) -> dict[str, Any]:
    axis, resources = Axis(answer.since, answer.until, zone), main_resources(answer)
    busy = [each for each in answer.items if each.recorded.resource_seconds or each.recorded.pending_seconds]
    busy.sort(key=lambda each: each.effect == "no-clear-change")
    return {
        "answer": answer,
        "axis": axis,
        "headers": HEADERS,
        "tables": list(tables(answer)),
        "main": ["", *resources],
        "charts": [
            (each.cluster_queue or TOTAL, each, _figures(answer, each, axis, resources))
            for each in (answer.total, *busy[:_MOST_CHARTS])
        ],
        "uncharted": len(busy[_MOST_CHARTS:]),
    }


def _figures(answer: WhatIf, outcome: Outcome, axis: Axis, resources: list[str]) -> list[_Figure]:
    series = outcome.series
    courses: list[Course] = [
        series.recorded,
        series.replayed,
        *([series.proposed] if answer.proposal else []),
    ]
    found = [("Pending", "", [each.pending for each in courses])]
    found += [
        ("In use", name, [each.used[name] for each in courses])
        for name in resources
        if name in courses[0].used
    ]
    return [
        _Figure(title, resource, replay_plot(axis, answer.times, values, resource), values)
        for title, resource, values in found
    ]
