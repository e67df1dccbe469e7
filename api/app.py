"""Puts the HTTP application together."""

from litestar import Litestar
from litestar.datastructures import State
from litestar.types import ControllerRouterHandler

from api import problems
from api.abandoning import cancel_when_abandoned
from api.access.gate import gate
from api.access.sign_in import sign_in_router
from api.health import healthz, readyz
from api.metrics import health_metrics, metrics
from api.openapi import openapi_json
from api.routes import question_router
from api.service import Service
from api.streams import feed_stream, journal_stream
from api.web import rendering
from api.web.document.responses import DOCUMENTS
from api.web.router import page_router


def create_app(service: Service, *, answers: bool = True) -> Litestar:
    """Without `answers` it has only what a watcher's Pod needs."""
    handlers: list[ControllerRouterHandler] = [healthz, readyz, metrics if answers else health_metrics]
    if answers:
        handlers += [sign_in_router(), page_router()]
        handlers += [question_router(DOCUMENTS), journal_stream, feed_stream, openapi_json]
    return Litestar(
        handlers,
        state=State({"service": service}),
        middleware=[cancel_when_abandoned, gate],
        on_shutdown=[lambda: service.close()],
        exception_handlers={Exception: rendering.respond if answers else problems.respond},
        response_headers={"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"},
        openapi_config=None,
        logging_config=None,
    )
