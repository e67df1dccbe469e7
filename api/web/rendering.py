"""Turns a view into a route, and its context or its error into HTML."""

import hashlib
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any, get_args

import jinja2
from litestar import MediaType, Response, get
from litestar.handlers import HTTPRouteHandler

from api import problems
from api.access.sign_in import wants_page
from api.service import AnyRequest
from api.web import wording
from api.web.visit import Visit
from history import words
from history.contract import caveats
from history.contract.decisions.evictions import EvictedBy
from history.contract.objects import jobs
from history.contract.objects.pods import PodState
from history.contract.objects.workloads import WorkloadState
from history.errors import HistoryError
from history.kubernetes.quantities import format_quantity
from history.reports.wording.amounts import format_lost, format_share, hours_name, scarcest_first
from history.times import format_duration

POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

_FOLDER = Path(__file__).parent
STATIC_FILES = {path.name: path.read_bytes() for path in sorted((_FOLDER / "static").iterdir())}

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_FOLDER / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "breakable": wording.breakable,
    "duration": format_duration,
    "json": wording.as_json,
    "scarcest_first": scarcest_first,
    "sentence": wording.sentence,
    "share": format_share,
}
_templates.globals |= {
    "attempts_of_job": jobs.attempts_of_job,
    "between": words.between,
    "clock": wording.clock,
    "counted": words.counted,
    "format_lost": format_lost,
    "held": caveats.held,
    "hours_name": hours_name,
    "job_kind": wording.job_kind,
    "part_name": jobs.part_name,
    "period": wording.period,
    "placement": jobs.placement,
    "quantity": format_quantity,
    "reference_to": wording.reference_to,
    "lasted": wording.lasted,
    "set_aside": caveats.set_aside,
    "behind": caveats.behind,
    "unknown_bounds": caveats.unknown_bounds,
    "waited": caveats.waited,
    "pod_states": get_args(PodState),
    "choices": {
        "state": get_args(WorkloadState),
        "by": get_args(EvictedBy),
        "verdict": ("consistent", "violation", "undetermined"),
    },
    # In the files' addresses, so that browsers may keep them and still notice an upgrade.
    "edition": hashlib.sha256(b"".join(STATIC_FILES.values())).hexdigest()[:10],
}

View = Callable[..., Response[str]]


def page(path: str, *fields: str) -> Callable[[View], HTTPRouteHandler]:
    """The view is called in a thread, with the Visit and the path's parameters."""

    def route(view: View) -> HTTPRouteHandler:
        @get(path, name=f"page:{path}", sync_to_thread=True)
        def show(request: AnyRequest) -> Response[str]:
            visit = Visit(request, fields)
            try:
                visit.begin()
                return view(visit, **request.path_params)
            except HistoryError as error:
                return _error_page(visit, error)

        return show

    return route


def render_text(template: str, **context: Any) -> str:
    return _templates.get_template(template).render(context)


def render(visit: Visit, template: str, status_code: int = HTTPStatus.OK, **context: Any) -> Response[str]:
    text = render_text(template, **context, visit=visit, links=visit.links)
    headers = {
        "Content-Security-Policy": POLICY,
        "Referrer-Policy": "same-origin",
        "Cache-Control": "no-store",
    }
    return Response(text, status_code=status_code, media_type=MediaType.HTML, headers=headers)


def respond(request: AnyRequest, error: Exception) -> Response[Any]:
    """For errors outside a view: a page for a browser, and a problem document for anyone else."""
    return _error_page(Visit(request), error) if wants_page(request) else problems.respond(request, error)


def _error_page(visit: Visit, error: Exception) -> Response[str]:
    problem = problems.describe(error)
    return render(visit, "error.html", problem.status, problem=problem)
