"""A route for each question."""

import re
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, cast

import msgspec
from litestar import MediaType, Response, Router, get
from litestar.concurrency import sync_to_thread
from litestar.handlers import HTTPRouteHandler
from litestar.response import Stream
from msgspec.structs import replace

from api.downloads import csv_in_hours, disposition
from api.service import AnyRequest, ask, parameters_of
from history.contract.question import MOST_ITEMS, PREFIX, Question
from history.contract.reports.report import Report
from history.errors import UsageError
from store.queries.catalog import ANSWERERS

CSV = "text/csv"

AsHtml = Callable[[Any], Response[Any]]


def question_router(documents: Mapping[Question[Any, Any], AsHtml]) -> Router:
    """`documents` are the questions that also take format=html."""
    return Router(
        PREFIX, route_handlers=[_handler(question, documents.get(question)) for question in ANSWERERS]
    )


def takes_units(question: Question[Any, Any]) -> bool:
    return not question.is_list and issubclass(question.answer, Report)


def _handler(question: Question[Any, Any], as_html: AsHtml | None) -> HTTPRouteHandler:
    @get(re.sub(r"\{(\w+)\}", r"{\1:str}", question.path), name=question.operation_id)
    async def answer(request: AnyRequest) -> Response[Any]:
        parameters = parameters_of(request, question.path_parameters) | request.path_params
        other = "html" if as_html else "csv" if question.to_csv else None
        form = parameters.pop("format", "json") if other else "json"
        if form not in ("json", other):
            raise UsageError(f"format: {form!r} is neither json nor {other}")
        units = parameters.pop("units", "seconds") if takes_units(question) else "seconds"
        if units not in ("seconds", "hours") or (units == "hours" and form != "csv"):
            raise UsageError("units: give seconds, or with format=csv, hours")
        query = question.parse(parameters)
        if form == "csv":
            whole = question.is_list and "limit" not in parameters
            return await _as_csv(request, question, query, whole=whole, hours=units == "hours")
        found = await ask(request, question, query)
        if as_html and form == "html":
            response = await sync_to_thread(as_html, found)
        else:
            response = Response(msgspec.json.encode(found), media_type=MediaType.JSON)
        if as_html:
            response.set_header("Content-Disposition", disposition("inline", question, query, found, form))
        return response

    return answer


async def _as_csv(
    request: AnyRequest, question: Question[Any, Any], query: Any, *, whole: bool, hours: bool
) -> Response[Any]:
    """A file has no place for a cursor, so a list is whole unless it is given a limit."""
    to_csv = cast("Callable[[Any], str]", question.to_csv)
    query = replace(query, limit=MOST_ITEMS) if whole else query
    first = await ask(request, question, query)
    headers = {"Content-Disposition": disposition("attachment", question, query, first, "csv")}
    if coverage := getattr(first, "coverage", None):
        headers["Coverage-Complete"] = str(coverage.complete).lower()
    cursor = getattr(first, "next_cursor", None)
    if not (whole and cursor):
        return Response(
            (csv_in_hours(to_csv(first)) if hours else to_csv(first)).encode(),
            media_type=CSV,
            headers=headers | ({"Next-Cursor": cursor} if cursor else {}),
        )

    async def pages() -> AsyncIterator[bytes]:
        # If a later page fails, the connection ends short of the body's end, which a client reports.
        page, onward = first, replace(query, after=None) if hasattr(query, "after") else query
        yield to_csv(page).encode()
        while page.next_cursor:
            page = await ask(request, question, replace(onward, cursor=page.next_cursor))
            yield to_csv(page).partition("\n")[2].encode()

    return Stream(pages(), media_type=CSV, headers=headers)
