"""The OpenAPI document, made from the same types that parse questions and encode answers."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec
from litestar import Response, get

from api import problems
from api.routes import CSV, takes_units
from api.web.document.responses import DOCUMENTS
from history.contract.question import PREFIX, Question
from history.contract.wire import Problem
from store.queries.catalog import ANSWERERS

Schema = dict[str, Any]

_DESCRIPTION = (
    "The history of Kueue's workloads. Times are UTC, and quantities are in cores, bytes or units. "
    "Later releases may add routes, fields and the values of enumerations."
)
_ERRORS = {
    "400": "A parameter is unknown or not valid.",
    "401": "The server wants a Kubernetes token.",
    "403": "The token does not allow this question.",
    "404": "Nothing by that name is on record.",
    "503": "Postgres or the cluster did not answer in time.",
}
_FORMAT = {"name": "format", "in": "query", "schema": {"enum": ["json", "csv"], "default": "json"}}
_UNITS = {
    "name": "units",
    "in": "query",
    "description": "With format=csv, hours turns resource-seconds into hours of one unit, core or GiB.",
    "schema": {"enum": ["seconds", "hours"], "default": "seconds"},
}


@get("/schema/openapi.json", sync_to_thread=False)
def openapi_json() -> Response[Schema]:
    return Response(document())


@cache
def document() -> Schema:
    questions = list(ANSWERERS)
    (problem, *answers), components = msgspec.json.schema_components(
        [Problem, *(question.answer for question in questions)], ref_template="#/components/schemas/{name}"
    )
    errors = {
        status: {"description": text, "content": {problems.MEDIA_TYPE: {"schema": problem}}}
        for status, text in _ERRORS.items()
    }
    paths = {
        PREFIX + question.path: {"get": _operation(question, answer, errors)}
        for question, answer in zip(questions, answers, strict=True)
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "kueue-history", "version": "1", "description": _DESCRIPTION},
        "paths": paths,
        "security": [{}, {"kubernetes": []}],
        "components": {
            "schemas": components,
            "securitySchemes": {"kubernetes": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(question: Question[Any, Any], answer: Schema, errors: Schema) -> Schema:
    content = {"application/json": {"schema": answer}}
    parameters = list(_parameters(question))
    if question.to_csv:
        content[CSV] = {"schema": {"type": "string"}}
        parameters += [_FORMAT, _UNITS] if takes_units(question) else [_FORMAT]
    elif question in DOCUMENTS:
        content["text/html"] = {"schema": {"type": "string"}}
        schema = {"type": "string", "enum": ["json", "html"], "default": "json"}
        parameters.append(
            _FORMAT | {"description": "With html, the document, fit to print.", "schema": schema}
        )
    return {
        "operationId": question.operation_id,
        "summary": question.summary,
        "parameters": parameters,
        "responses": {"200": {"description": question.summary, "content": content}, **errors},
    }


def _parameters(question: Question[Any, Any]) -> Iterator[Schema]:
    query = msgspec.json.schema(question.query)["$defs"][question.query.__name__]
    for name, schema in query["properties"].items():
        # A parameter is left out rather than null, and a time may be more than RFC 3339.
        given = next((each for each in schema.pop("anyOf", ()) if each.get("type") != "null"), {}) | schema
        given = {key: value for key, value in given.items() if key != "format" and value is not None}
        yield {
            "name": name,
            "in": "path" if name in question.path_parameters else "query",
            "required": name in query["required"],
            "description": given.pop("description", ""),
            "schema": given,
        }
