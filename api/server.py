"""Serves the application on a socket, until told to stop."""

import asyncio
import errno
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import uvicorn
from litestar import Litestar
from litestar.concurrency import set_asyncio_executor

from api.tls import Certificate
from history.addresses import is_loopback
from history.errors import HistoryError, UsageError

_GRACE_SECONDS = 5
# Fewer than the database's pool has connections, so that reviews can always get one.
_THREADS = 12


class PortInUseError(HistoryError):
    pass


def listen(address: str, *, beyond_loopback: bool = False) -> socket.socket:
    """Binds HOST:PORT. With no host it is loopback, and with port 0 any free port."""
    host, _, port = address.rpartition(":")
    if not (port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65535):
        raise UsageError(f"--listen: {address!r} is not HOST:PORT, as in 127.0.0.1:8080")
    host = host.strip("[]") or "127.0.0.1"
    if not (beyond_loopback or is_loopback(host)):
        raise UsageError(
            f"--listen {address} would show all history to anyone who can reach it. Add --auth kubernetes "
            "to let the cluster's RBAC decide, or --auth none if that is what you want"
        )
    try:
        listener = socket.create_server(
            (host, int(port)), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise PortInUseError(f"{address} is already in use: choose another port with --listen") from None
        raise HistoryError(f"cannot listen on {address}: {error}") from None
    # Connections inherit this. Without it, each answer on a kept connection waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket, scheme: str = "http") -> str:
    host, port = listener.getsockname()[:2]
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def use_own_threads() -> None:
    """A question waits in its thread for reviews, which need the event loop's threads. Call it first."""
    set_asyncio_executor(ThreadPoolExecutor(_THREADS, "question"))


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are for the whole process, which may have a watcher to stop too."""
        yield


async def serve(
    app: Litestar, listener: socket.socket, stop: asyncio.Event, certificate: Certificate | None = None
) -> None:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    config.load()
    config.ssl = certificate.context if certificate else None
    server = _Uvicorn(config)
    stopped = asyncio.ensure_future(stop.wait())
    stopped.add_done_callback(lambda _: setattr(server, "should_exit", True))
    try:
        await server.serve([listener])
    finally:
        stopped.cancel()
