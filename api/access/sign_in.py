"""The forms that sign a browser in and out."""

import re
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote

import jinja2
from litestar import MediaType, Response, Router, get, post
from litestar.concurrency import sync_to_thread
from litestar.datastructures import Cookie

from api.access.tokens import COOKIE, cookie_of, token_of
from api.problems import CHALLENGE
from api.service import AnyRequest, service_of
from history.contract.question import PREFIX
from history.errors import ForbiddenError, HistoryError, UnauthenticatedError, UnavailableError

SIGN_IN = "/sign-in"
SIGN_OUT = "/sign-out"

_LARGEST_FORM = 64 * 1024
# Browsers read a backslash as a slash and skip some blanks, and "//host" is another site.
_OWN_PATH = re.compile(r"/(?!/)[!-\[\]-~]*")
_POLICY = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; frame-ancestors 'none'"

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"), autoescape=True
)


def sign_in_router() -> Router:
    return Router("/", route_handlers=[_show_form, _sign_in, _sign_out], request_max_body_size=_LARGEST_FORM)


def wants_page(request: AnyRequest) -> bool:
    path = request.scope["path"]
    is_page = path == SIGN_OUT or (request.method == "GET" and not path.startswith(PREFIX))
    return is_page and MediaType.HTML in request.headers.get("accept", "")


def form(request: AnyRequest, refusal: str) -> Response[str]:
    """In place of the page that was asked for, to which it leads back."""
    query = request.scope["query_string"].decode("latin-1")
    wanted = quote(request.scope["path"]) + (f"?{query}" if query else "")
    return _page(wanted, refusal if token_of(request) or cookie_of(request) else "", HTTPStatus.UNAUTHORIZED)


@get(SIGN_IN)
async def _show_form(request: AnyRequest) -> Response[str]:
    wanted = request.query_params.get("next", "/")
    return _page(wanted, "", HTTPStatus.OK) if service_of(request).reviews else _redirect(wanted)


@post(SIGN_IN)
async def _sign_in(request: AnyRequest) -> Response[str]:
    _check_origin(request)
    fields, service = await request.form(), service_of(request)
    wanted = str(fields.get("next", "/"))
    if service.reviews is None:
        return _redirect(wanted)
    # A token that was copied from a terminal can have line breaks.
    token = "".join(str(fields.get("token", "")).split())
    try:
        if not token:
            raise UnauthenticatedError("paste a token")
        user = await service.reviews.user(token)
        await _end_session(request)
        cookie = await sync_to_thread(service.sessions.start, user, token)
    except HistoryError as error:
        return _page(wanted, str(error), error.status)
    return _redirect(wanted, _cookie(request, cookie))


@post(SIGN_OUT)
async def _sign_out(request: AnyRequest) -> Response[str]:
    _check_origin(request)
    try:
        await _end_session(request)
    except UnavailableError as error:
        # The cookie stays, for another try.
        raise UnavailableError(f"you are not signed out: {error}") from None
    return _redirect(SIGN_IN, _cookie(request, ""))


async def _end_session(request: AnyRequest) -> None:
    service = service_of(request)
    if service.reviews and (cookie := cookie_of(request)):
        await sync_to_thread(service.sessions.end, cookie)


def _check_origin(request: AnyRequest) -> None:
    """A browser sends one of these headers with every POST. The first survives a proxy that changes Host."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site is not None:
        own = site in ("same-origin", "none")
    else:
        own = origin is None or origin.partition("://")[2] == request.headers.get("host")
    if not own:
        raise ForbiddenError(f"the form was sent from another site; use this server's own, at {SIGN_IN}")


def _cookie(request: AnyRequest, value: str) -> Cookie:
    # Behind a proxy that ends TLS, only the browser knows the scheme.
    secure = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:")
    return Cookie(
        key=COOKIE, value=value, httponly=True, secure=secure, samesite="lax", max_age=None if value else 0
    )


def _own_path(wanted: str) -> str:
    return wanted if _OWN_PATH.fullmatch(wanted) else "/"


def _redirect(wanted: str, *cookies: Cookie) -> Response[str]:
    headers = {"Location": _own_path(wanted)}
    return Response("", status_code=HTTPStatus.SEE_OTHER, headers=headers, cookies=cookies)


def _page(wanted: str, refusal: str, status: int) -> Response[str]:
    text = _templates.get_template("sign_in.html").render(next=_own_path(wanted), refusal=refusal)
    headers = {"Content-Security-Policy": _POLICY, "Cache-Control": "no-store"}
    if status == HTTPStatus.UNAUTHORIZED:
        headers |= CHALLENGE
    return Response(text, status_code=status, media_type=MediaType.HTML, headers=headers)
