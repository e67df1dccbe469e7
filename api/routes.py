"""A route for each question."""

import re
from typing import Any

import msgspec
from litestar import MediaType, Response, Router, get
from litestar.handlers import HTTPRouteHandler

from api.service import AnyRequest, ask, parameters_of
from history.contract.question import PREFIX, Question
from history.errors import UsageError
from store.queries.catalog import ANSWERERS

CSV = "text/csv"


def question_router() -> Router:
    return Router(PREFIX, route_handlers=[_handler(question) for question in ANSWERERS])


def _handler(question: Question[Any, Any]) -> HTTPRouteHandler:
    @get(re.sub(r"\{(\w+)\}", r"{\1:str}", question.path), name=question.operation_id)
    async def answer(request: AnyRequest) -> Response[bytes]:
        parameters = parameters_of(request, question.path_parameters) | request.path_params
        form = parameters.pop("format", "json") if question.to_csv else "json"
        if form not in ("json", "csv"):
            raise UsageError(f"format: {form!r} is neither json nor csv")
        body = await ask(request, question, question.parse(parameters))
        if question.to_csv and form == "csv":
            return _download(question.path.rpartition("/")[2], question.to_csv(body))
        return Response(msgspec.json.encode(body), media_type=MediaType.JSON)

    return answer


def _download(name: str, text: str) -> Response[bytes]:
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(text.encode(), media_type=CSV, headers=headers)
