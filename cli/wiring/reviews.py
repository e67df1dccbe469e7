"""Connects `--auth kubernetes` to the cluster."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from http import HTTPStatus
from typing import Any

import structlog

from api.access.reviews import Reviews
from api.access.rights import check_identity
from history.errors import UnavailableError
from ingest.kubernetes.client import ApiError, ApiServer, connect
from ingest.kubernetes.pace import Backoff
from store.postgres.database import Database
from store.queries.reading.namespaces import recorded_identity, recorded_namespaces

_log = structlog.get_logger()


class _Api:
    def __init__(self, cluster: ApiServer) -> None:
        self._cluster = cluster

    async def post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        return await _when_there_is_room(partial(self._cluster.post, path, body))

    async def identity(self) -> str | None:
        try:
            get = partial(self._cluster.get, "/api/v1/namespaces/kube-system", dict[str, Any], None, 10)
            namespace = await _when_there_is_room(get)
        except ApiError as error:
            if error.code != HTTPStatus.FORBIDDEN:
                raise
            return None
        return str(namespace["metadata"]["uid"])


async def _when_there_is_room(request: Callable[[], Awaitable[dict[str, Any]]]) -> dict[str, Any]:
    """Asks again while the API server says to come back later. `Reviews` limits the time."""
    backoff = Backoff()
    while True:
        try:
            return await request()
        except ApiError as error:
            if error.code != HTTPStatus.TOO_MANY_REQUESTS and not error.retry_after:
                raise
            await backoff.wait(error.retry_after, longest=1)


@asynccontextmanager
async def reviewing(
    database: Database, cluster: str, kubeconfig: str | None, context: str | None
) -> AsyncIterator[Reviews]:
    client = await connect(kubeconfig, context)
    try:
        reviews = Reviews(_Api(client), cluster, partial(recorded_namespaces, database, cluster))
        # If either is down just now, no harm is done: each question checks again.
        with suppress(UnavailableError):
            actual = await reviews.identity()
            if actual is None:
                _log.warning("cannot tell which cluster this is: allow `get` on the namespace kube-system")
            check_identity(cluster, await asyncio.to_thread(recorded_identity, database, cluster), actual)
        yield reviews
    finally:
        await client.close()
