"""What every handler works with."""

import asyncio
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Protocol

from litestar import Request
from litestar.concurrency import sync_to_thread

from api.access.reviews import Reviews
from history.contract.access import NoAccess
from history.contract.question import A, Q, Question
from history.errors import UsageError
from store.postgres.database import Database
from store.queries.catalog import History

AnyRequest = Request[Any, Any, Any]


class WatcherStats(Protocol):
    leader: bool
    batches: int
    batch_seconds: float
    changes_recorded: int
    malformed_objects: int
    relists: int
    buffered: int
    errors: Counter[tuple[str, str]]


class WatcherHealth(Protocol):
    @property
    def ready(self) -> bool: ...

    @property
    def stats(self) -> WatcherStats: ...


@dataclass
class Service:
    database: Database
    # In seconds, for each statement.
    time_limit: float = 30
    # The watcher of this process, if it has one.
    watcher: WatcherHealth | None = None
    # With this, callers need a token, and see what the cluster's RBAC allows them.
    reviews: Reviews | None = None
    # Without `reviews`, whether to answer under any name, and not only as localhost.
    any_host: bool = False
    # Set when the process is asked to end, so that open streams end too.
    stopping: asyncio.Event = field(default_factory=asyncio.Event)


def service_of(request: AnyRequest) -> Service:
    service: Service = request.app.state.service
    return service


def history_for(request: AnyRequest) -> History:
    """The history as this caller may see it. Its methods block, so call them in a thread."""
    service = service_of(request)
    return History(service.database, request.state.get("access") or NoAccess(), service.time_limit)


async def ask(request: AnyRequest, question: Question[Q, A], query: Q) -> A:
    return await sync_to_thread(history_for(request).ask, question, query)


def parameters_of(request: AnyRequest, reserved: Collection[str] = ()) -> dict[str, str]:
    """The query string. `reserved` are names that the path supplies."""
    parameters: dict[str, str] = {}
    for name, value in request.query_params.multi_items():
        if name in reserved:
            raise UsageError(f"unknown parameter {name!r}; it is part of the path")
        if name in parameters:
            raise UsageError(f"{name}: given more than once")
        parameters[name] = value
    return parameters
