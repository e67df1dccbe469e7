"""Raw requests to the API server."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar

import aiohttp
import msgspec

from history.errors import HistoryError, UnavailableError
from history.kubernetes.objects import Kept
from ingest.kubernetes.credentials import Credentials, Login

T = TypeVar("T")

Query = Mapping[str, str | int]

_CONNECT_SECONDS = 10
_POST_SECONDS = 10
# However many requests are refused at once, a credential plugin runs this seldom.
_RELOAD_SECONDS = 1


class _Details(Kept):
    retry_after_seconds: int = 0


class ListMetadata(Kept):
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class ListPage(Kept):
    metadata: ListMetadata
    items: list[msgspec.Raw] | None = None


class _Status(Kept):
    code: int = 0
    message: str = ""
    details: _Details = msgspec.field(default_factory=_Details)
    metadata: ListMetadata = msgspec.field(default_factory=ListMetadata)


class ApiError(UnavailableError):
    """`code` is the HTTP status, or 0 if there was no answer."""

    def __init__(self, message: str, code: int = 0, retry_after: float = 0, next_page: str = "") -> None:
        super().__init__(message)
        self.code, self.retry_after, self.next_page = code, retry_after, next_page

    @property
    def reason(self) -> str:
        return str(self.code or "unreachable")


def refusal(body: bytes | msgspec.Raw, code: int = 0, retry_after: str = "") -> ApiError:
    """The error in a Status, which is the body of a response or the last object of a watch."""
    try:
        status = msgspec.json.decode(body, type=_Status)
    except ValueError:
        status = _Status()
    code = code or status.code or 500
    message = f"the API server answered {code}: {status.message[:500]}".removesuffix(": ")
    if code == 401:
        message += "; renew the credentials in the kubeconfig"
    wait = int(retry_after) if retry_after.isdecimal() else status.details.retry_after_seconds
    return ApiError(message, code, wait, status.metadata.next_page)


class ApiServer:
    def __init__(self, credentials: Credentials) -> None:
        self.server = ""
        self._credentials = credentials
        self._login: Login | None = None
        self._expires_at = self._loaded_at = 0.0
        self._loading = asyncio.Lock()
        # The newest is last. The one before it may still carry watches.
        self._pools: list[aiohttp.ClientSession] = []

    async def close(self) -> None:
        while self._pools:
            await self._pools.pop().close()

    async def get(self, path: str, shape: type[T], query: Query | None, seconds: float) -> T:
        return await self._call("GET", path, shape, query, None, seconds)

    async def post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        return await self._call("POST", path, dict[str, Any], None, body, _POST_SECONDS)

    @asynccontextmanager
    async def stream(self, path: str, query: Query, seconds: float) -> AsyncIterator[aiohttp.StreamReader]:
        """`seconds` limits the wait for the headers. The caller limits its own reads."""
        with self._translated_errors():
            async with await self._open("GET", path, query, None, seconds) as response:
                yield response.content

    async def _call(
        self, method: str, path: str, shape: type[T], query: Query | None, body: object, seconds: float
    ) -> T:
        with self._translated_errors():
            response = await self._open(method, path, query, body, seconds)
            async with response, asyncio.timeout(seconds):
                content = await response.read()
        try:
            return msgspec.json.decode(content, type=shape)
        except (ValueError, RecursionError) as error:
            raise ApiError(f"{self.server}{path} did not answer as Kubernetes does: {error}") from None

    async def _open(
        self, method: str, path: str, query: Query | None, body: object, seconds: float
    ) -> aiohttp.ClientResponse:
        await self._refresh(refused=False)
        async with asyncio.timeout(seconds):
            response = await self._send(method, path, query, body)
        if response.status == 401:
            response.close()
            await self._refresh(refused=True)
            async with asyncio.timeout(seconds):
                response = await self._send(method, path, query, body)
        if response.status >= 300:
            async with response, asyncio.timeout(seconds):
                raise refusal(await response.read(), response.status, response.headers.get("Retry-After", ""))
        return response

    async def _send(
        self, method: str, path: str, query: Query | None, body: object
    ) -> aiohttp.ClientResponse:
        assert self._login
        transport, authorization, _, impersonation = self._login
        headers = [("Accept", "application/json"), ("User-Agent", "kueue-history"), *impersonation]
        try:
            return await self._pools[-1].request(
                method,
                self.server + path,
                params=query,
                headers=[*headers, ("Authorization", authorization)] if authorization else headers,
                json=body,
                server_hostname=transport.server_name,
                timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
            )
        except aiohttp.ClientConnectionError as error:
            if transport.certificate_and_key and _may_be_a_refused_handshake(error):
                self._expires_at = min(self._expires_at, self._loaded_at + 10 * _RELOAD_SECONDS)
            raise

    async def _refresh(self, *, refused: bool) -> None:
        async with self._loading:
            now = time.time()
            if (refused or now >= self._expires_at) and abs(now - self._loaded_at) >= _RELOAD_SECONDS:
                try:
                    await self.log_in()
                except HistoryError as error:
                    # Until they are refused, the old credentials may still serve.
                    if refused:
                        raise ApiError(str(error), 401) from None
                    self._expires_at = now + 10 * _RELOAD_SECONDS
                finally:
                    self._loaded_at = time.time()

    async def log_in(self) -> None:
        login = await self._credentials.load()
        try:
            if not self._login or login.transport != self._login.transport:
                self._pools.append(login.transport.open())
        except OSError as error:
            raise HistoryError(f"cannot load the kubeconfig's certificates ({error}): renew them") from None
        self.server, self._login, self._expires_at = login.transport.server, login, login.expires_at
        if len(self._pools) > 2:
            await self._pools.pop(0).close()

    @contextmanager
    def _translated_errors(self) -> Iterator[None]:
        try:
            yield
        except TimeoutError:
            raise ApiError(f"the API server at {self.server} has gone silent") from None
        except (aiohttp.ClientError, OSError) as error:
            # The text of some of these errors holds the request's headers.
            plain = isinstance(error, aiohttp.ClientConnectorError | OSError)
            reason = str(error) if plain else type(error).__name__
            raise ApiError(f"cannot reach the API server at {self.server}: {reason}") from None


def _may_be_a_refused_handshake(error: aiohttp.ClientConnectionError) -> bool:
    """A refused handshake gives no 401. Under TLS 1.3 it may show only as a connection that was closed."""
    if isinstance(error, aiohttp.ClientConnectorError) and not isinstance(error, aiohttp.ClientSSLError):
        return isinstance(error.os_error, ConnectionResetError)
    return not isinstance(error, TimeoutError)


async def connect(kubeconfig: str | None, context: str | None) -> ApiServer:
    """Loads the credentials. It makes no request, so an API server that is down is no error yet."""
    api = ApiServer(Credentials(kubeconfig, context))
    await api.log_in()
    return api


async def bearer_token(kubeconfig: str | None, context: str | None) -> str | None:
    """None if the context logs in some other way."""
    scheme, _, token = (await Credentials(kubeconfig, context).load()).authorization.partition(" ")
    return token if scheme == "Bearer" else None
