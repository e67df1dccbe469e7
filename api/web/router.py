"""All pages, and the files that they load."""

from pathlib import PurePath

from litestar import Response, Router, get

from api.service import AnyRequest
from api.web.pages import audit, lists, lives, places, queues, search, status, what_if
from api.web.rendering import STATIC_FILES
from history.errors import NotFoundError

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def page_router() -> Router:
    pages = [
        search.search,
        *lists.PAGES,
        *lives.PAGES,
        *queues.PAGES,
        *places.PAGES,
        audit.audit,
        what_if.what_if,
        status.status,
    ]
    return Router("/", route_handlers=[*pages, _static_file])


@get("/static/{name:str}", response_headers={"Cache-Control": "max-age=3600"})
async def _static_file(request: AnyRequest) -> Response[bytes]:
    name = request.path_params["name"]
    if name not in STATIC_FILES:
        raise NotFoundError("there is no such file")
    return Response(STATIC_FILES[name], media_type=_MEDIA_TYPES[PurePath(name).suffix])
