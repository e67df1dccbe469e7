"""Every request passes here. A route is closed unless it is listed as open."""

from functools import partial
from urllib.parse import urlsplit

from litestar import Request
from litestar.concurrency import sync_to_thread
from litestar.types import ASGIApp, Receive, Scope, Send

from api.access.reviews import AUDIT, METRICS, Reviews
from api.access.rights import CallerAccess
from api.access.sign_in import SIGN_IN, SIGN_OUT, form, wants_page
from api.access.tokens import cookie_of, token_of
from api.service import AnyRequest, service_of
from history.addresses import is_loopback
from history.contract.access import Access, NoAccess
from history.errors import ForbiddenError, UnauthenticatedError, UsageError

_OPEN_ROUTES = ("/healthz", "/readyz", SIGN_IN, SIGN_OUT)
# Styles and scripts, which the sign-in form needs too.
_OPEN_FOLDER = "/static/"


def gate(app: ASGIApp) -> ASGIApp:
    """Sets `request.state.access`, and `request.state.user`, which is a name or None."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        request: AnyRequest = Request(scope)
        try:
            await _admit(request)
        except UnauthenticatedError as error:
            if not wants_page(request):
                raise
            await form(request, str(error)).to_asgi_response(None, request)(scope, receive, send)
        else:
            await app(scope, receive, send)

    return guarded


async def _admit(request: AnyRequest) -> None:
    service, route = service_of(request), request.scope["path_template"]
    request.state.access, request.state.user = NoAccess(), None
    if service.reviews is None:
        if not service.any_host:
            _check_host(request.headers.get("host", ""))
        request.state.access = Access()
    elif route not in _OPEN_ROUTES and not route.startswith(_OPEN_FOLDER):
        await _authenticate(request, service.reviews, metrics=route == METRICS.url)


def _check_host(header: str) -> None:
    """Otherwise any web site could point a name of its own at 127.0.0.1, and read through the browser."""
    try:
        host = urlsplit(f"//{header}").hostname or ""
    except ValueError:
        host = ""
    if not is_loopback(host):
        raise UsageError(
            "without --auth this server answers only as localhost or 127.0.0.1. To reach it by another "
            "name, start it with --auth kubernetes, or with --auth none if all may see everything"
        )


async def _authenticate(request: AnyRequest, reviews: Reviews, *, metrics: bool) -> None:
    sessions, token = service_of(request).sessions, token_of(request)
    cookie = None if token else cookie_of(request)
    if cookie:
        token = await sync_to_thread(sessions.token, cookie)
    if token is None:
        raise UnauthenticatedError(
            "this server needs a Kubernetes token, as `Authorization: Bearer TOKEN`; "
            "`kubectl create token ACCOUNT` makes one"
        )
    try:
        user = await reviews.user(token)
    except UnauthenticatedError:
        if cookie:
            await sync_to_thread(sessions.end, cookie)
        raise
    if metrics and not (await reviews.allows(user, METRICS) or await reviews.allows(user, AUDIT)):
        raise ForbiddenError("this needs the right to get the nonResourceURL /metrics, or the auditor role")
    check_session = partial(sessions.token, cookie) if cookie else None
    request.state.access = CallerAccess(reviews, token, check_session, whole=metrics)
    request.state.user = user.name
