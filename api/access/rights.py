"""A caller's rights, for questions, which run in threads while the reviews run on the event loop."""

import asyncio
import re
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from api.access.reviews import AUDIT, RECHECK_SECONDS, Reviews, Right
from history.contract.access import Access
from history.errors import HistoryError, UnavailableError
from history.kubernetes.kinds import KINDS, SETTINGS

T = TypeVar("T")

_KINDS = {kind.name: kind for kind in KINDS}
_KINDS[SETTINGS] = _KINDS["ConfigMap"]
_NAMESPACE = re.compile(r"[a-z0-9-]{1,63}")
_BRIEF_SECONDS = 3
_PATIENCE_SECONDS = 25
# A waiting question holds a thread and a database connection, so only some may wait for long.
_long_waits = threading.Semaphore(6)


def check_identity(cluster: str, recorded: str | None, actual: str | None) -> None:
    if recorded and actual and recorded != actual:
        raise HistoryError(
            f"the name {cluster!r} belongs to a different cluster than the one that checks tokens (its "
            f"kube-system has the UID {recorded}, and this one's {actual}): check --cluster and --context"
        )


class CallerAccess(Access):
    """Make it on the event loop, and use it from a thread. With `whole`, the caller sees all of the cluster.

    An open stream keeps it for long, so it checks the session, the token and the rights again as they age.
    """

    def __init__(
        self, reviews: Reviews, token: str, check_session: Callable[[], object] | None, *, whole: bool
    ) -> None:
        self._check_session = check_session
        self._reviews, self._token, self._whole = reviews, token, whole
        self._loop = asyncio.get_running_loop()
        self._known: dict[tuple[object, ...], Any] = {}
        self._known_until = time.monotonic() + RECHECK_SECONDS

    def opens(self, cluster: str, identity: str | None, *, alone: bool) -> bool:
        if cluster != self._reviews.cluster:
            return False
        if identity:
            actual = self._wait(self._reviews.identity)
            if actual is None and not alone:
                raise UnavailableError(
                    f"the database holds several clusters, and this server cannot tell whether {cluster!r} "
                    "is the one that checks tokens: grant its account `get` on the namespace kube-system"
                )
            try:
                check_identity(cluster, identity, actual)
            except HistoryError as error:
                raise UnavailableError(str(error)) from None
        return True

    def everywhere(self, cluster: str, kind: str) -> bool:
        return cluster == self._reviews.cluster and self._wait(self._everywhere, kind)

    def namespaces(self, cluster: str, kind: str) -> frozenset[str] | None:
        if self.everywhere(cluster, kind):
            return None
        return self._wait(self._namespaces, kind) if self._by_namespace(cluster, kind) else frozenset()

    def allows(self, cluster: str, kind: str, namespace: str) -> bool:
        if self.everywhere(cluster, kind):
            return True
        possible = self._by_namespace(cluster, kind) and _NAMESPACE.fullmatch(namespace) is not None
        return possible and self._wait(self._allows, kind, namespace)

    def _by_namespace(self, cluster: str, kind: str) -> bool:
        # RBAC lets a RoleBinding name a cluster-wide kind, but that opens nothing in the cluster.
        return cluster == self._reviews.cluster and kind in _KINDS and _KINDS[kind].namespaced

    async def _everywhere(self, kind: str) -> bool:
        user = await self._reviews.user(self._token)
        if self._whole or await self._reviews.allows(user, AUDIT):
            return True
        return kind in _KINDS and await self._reviews.allows(user, _listing(kind))

    async def _namespaces(self, kind: str) -> frozenset[str]:
        return await self._reviews.namespaces(await self._reviews.user(self._token), _listing(kind))

    async def _allows(self, kind: str, namespace: str) -> bool:
        return await self._reviews.allows(await self._reviews.user(self._token), _listing(kind), namespace)

    def _wait(self, review: Callable[..., Awaitable[T]], *arguments: str) -> T:
        async def run() -> T:
            return await review(*arguments)

        if time.monotonic() >= self._known_until:
            if self._check_session:
                self._check_session()
            self._known, self._known_until = {}, time.monotonic() + RECHECK_SECONDS
        known, key = self._known, (review, *arguments)
        if key not in known:
            known[key] = _outcome(asyncio.run_coroutine_threadsafe(run(), self._loop))
        outcome: T = known[key]
        return outcome


def _outcome(review: Future[T]) -> T:
    """A review that is given up on runs to its end all the same, for the next try to find."""
    with suppress(TimeoutError):
        return review.result(_BRIEF_SECONDS)
    if _long_waits.acquire(blocking=False):
        try:
            with suppress(TimeoutError):
                return review.result(_PATIENCE_SECONDS)
        finally:
            _long_waits.release()
    raise UnavailableError("your rights are still being reviewed; try again, or name a namespace")


def _listing(kind: str) -> Right:
    return Right("list", _KINDS[kind].group, _KINDS[kind].plural)
