"""Probes for Kubernetes."""

import asyncio
from functools import partial

import structlog
from litestar import get

from api.service import AnyRequest, service_of
from history.errors import HistoryError, UnavailableError

_log = structlog.get_logger()


@get("/healthz", sync_to_thread=False)
def healthz() -> str:
    return "ok\n"


@get("/readyz")
async def readyz(request: AnyRequest) -> str:
    service = service_of(request)
    if service.stopping.is_set():
        raise UnavailableError("shutting down")
    try:
        check = partial(service.probing.database.prepare, create=False)
        await asyncio.get_running_loop().run_in_executor(service.probing.probes, check)
    except HistoryError as error:
        # Anyone may ask, so the cause goes only to the log.
        _log.warning("not ready", cause=str(error))
        raise UnavailableError("not ready; the server's log says why") from error
    if service.watcher and not service.watcher.ready:
        raise UnavailableError("the watcher is not keeping up with the cluster; see `kueue-history status`")
    return "ok\n"
