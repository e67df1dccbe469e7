"""Where a request carries its token. Wherever it came from, only the cluster can say whose it is."""

from api.service import AnyRequest

COOKIE = "kueue-history-token"
# As oauth2-proxy sets them: when it is the proxy, and when an ingress consults it.
_PROXY_HEADERS = ("x-forwarded-access-token", "x-auth-request-access-token")


def token_of(request: AnyRequest) -> str | None:
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    offered = [
        bearer if scheme.lower() == "bearer" else "",
        *(request.headers.get(name, "") for name in _PROXY_HEADERS),
    ]
    return next((each.strip() for each in offered if each.strip()), None)


def cookie_of(request: AnyRequest) -> str | None:
    """The key of a browser's session, which is no token."""
    return request.cookies.get(COOKIE) or None
