"""Connects `--auth kubernetes` to the cluster."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from http import HTTPStatus
from typing import Any

import structlog

from api.access.reviews import Reviews
from api.access.rights import check_identity
from history.errors import UnavailableError
from ingest.kubernetes.client import ApiError, Cluster, connect
from store.postgres.database import Database
from store.queries.reading.namespaces import recorded_identity, recorded_namespaces

_log = structlog.get_logger()


class _Api:
    def __init__(self, cluster: Cluster) -> None:
        self.post = cluster.post
        self._cluster = cluster

    async def identity(self) -> str | None:
        try:
            namespace = await self._cluster.get("/api/v1/namespaces/kube-system", dict[str, Any], None, 10)
        except ApiError as error:
            if error.code != HTTPStatus.FORBIDDEN:
                raise
            return None
        return str(namespace["metadata"]["uid"])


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
