"""What every handler works with."""

import asyncio
from collections import Counter
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from litestar import Request
from litestar.concurrency import sync_to_thread
from msgspec.structs import replace

from api.access.reviews import Reviews
from api.access.sessions import Sessions
from history.contract.access import Access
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


class Probing:
    """Threads and connections for probes and scrapes alone, so that they never wait behind questions."""

    def __init__(self, url: str) -> None:
        self.database = Database(url)
        self.probes, self.scrapes = ThreadPoolExecutor(1, "probe"), ThreadPoolExecutor(2, "scrape")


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
    # The texts of the server's own `rates` and `objectives`, for a question that brings none.
    defaults: dict[str, str | None] = field(default_factory=dict)
    # Set when the process is asked to end, so that open streams end too.
    stopping: asyncio.Event = field(default_factory=asyncio.Event)

    @cached_property
    def probing(self) -> Probing:
        return Probing(self.database.url)

    @cached_property
    def sessions(self) -> Sessions:
        return Sessions(self.database.url, self.reviews.cluster if self.reviews else "")

    def close(self) -> None:
        self.probing.database.close()
        self.sessions.close()


def service_of(request: AnyRequest) -> Service:
    service: Service = request.app.state.service
    return service


class _ServersHistory(History):
    """Gives a question the server's rates and objectives, if it takes them and brings none."""

    def __init__(self, database: Database, access: Access, service: Service) -> None:
        super().__init__(database, access, service.time_limit)
        self._defaults = service.defaults

    def ask(self, question: Question[Q, A], query: Q) -> A:
        unset = {name: text for name, text in self._defaults.items() if getattr(query, name, "") is None}
        return super().ask(question, replace(query, **unset) if unset else query)


def history_for(request: AnyRequest) -> History:
    """The history as this caller may see it. Its methods block, so call them in a thread."""
    return _ServersHistory(request.state.database, request.state.access, service_of(request))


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
