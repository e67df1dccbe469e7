"""The questions whose routes also answer with a document."""

from collections.abc import Callable
from typing import Any

from litestar import MediaType, Response

from api.web.document.rendering import POLICY, render_document
from history.contract.question import Question
from history.contract.reports.audit import AUDIT, Audit


def _as_document(answer: Audit) -> Response[str]:
    headers = {"Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'"}
    return Response(render_document(answer), media_type=MediaType.HTML, headers=headers)


DOCUMENTS: dict[Question[Any, Any], Callable[[Any], Response[Any]]] = {AUDIT: _as_document}
