"""Asks the cluster who holds a token and what they may do, and remembers its answers briefly."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any, NamedTuple, Protocol

import msgspec
import structlog
from async_lru import alru_cache

from history.errors import HistoryError, UnauthenticatedError, UnavailableError

# How long a token or a right outlives its withdrawal.
TRUST_SECONDS = 30
# How soon a new namespace is noticed, and how often an open stream looks at its rights again.
RECHECK_SECONDS = 5
# Up to this many namespaces, every one is reviewed as often as a right that is held.
_FEW_NAMESPACES = 100
# Beyond that, the ones where a caller had no right are reviewed this many times less often.
_SURVEY_FACTOR = 10
_MOST_AT_ONCE = 32
# So that one caller's survey leaves room for the others.
_MOST_AT_ONCE_FOR_A_CALLER = 8
_PATIENCE_SECONDS = 15
_CREDENTIAL_ID = "authentication.kubernetes.io/credential-id"

_log = structlog.get_logger()


class ClusterApi(Protocol):
    """Both raise a HistoryError if the API server does not answer, or refuses."""

    async def post(self, path: str, body: dict[str, Any]) -> dict[str, Any]: ...

    async def identity(self) -> str | None:
        """The UID of the namespace kube-system, or None if we may not read it."""


class Right(NamedTuple):
    verb: str
    group: str = ""
    resource: str = ""
    # Instead of a resource.
    url: str = ""


AUDIT = Right("get", "kueue-history.io", "history")
METRICS = Right("get", url="/metrics")


class User(NamedTuple):
    name: str
    # As a SubjectAccessReview takes it.
    subject: dict[str, Any]
    # A digest of the subject without the token's own id, so that one user's tokens share their reviews.
    key: bytes


class _Survey(NamedTuple):
    asked: frozenset[str]
    allowed: frozenset[str]


class Reviews:
    """For the cluster recorded as `cluster`. `find_namespaces` gives those that have history there."""

    def __init__(self, api: ClusterApi, cluster: str, find_namespaces: Callable[[], frozenset[str]]) -> None:
        self.cluster = cluster
        self._api, self._find_namespaces = api, find_namespaces
        # Callers who ask the same at once share one call, and a failure is not remembered. Nor is a token.
        self._users = alru_cache(
            10_000, ttl=TRUST_SECONDS, key=lambda token: sha256(token.encode()).digest()
        )(self._review_token)
        self._decisions = alru_cache(100_000, ttl=TRUST_SECONDS, key=lambda user, *asked: (user.key, *asked))(
            self._review_access
        )
        self._surveys = alru_cache(
            5_000, ttl=TRUST_SECONDS * _SURVEY_FACTOR, key=lambda user, right, _: (user.key, right)
        )(self._survey)
        self._namespaces = alru_cache(1, ttl=RECHECK_SECONDS)(self._load_namespaces)
        self._identity = alru_cache(1, ttl=TRUST_SECONDS)(self._find_identity)
        self._last_namespaces: frozenset[str] = frozenset()
        # Apart, so that a flood of bad tokens does not hold up callers who are already known.
        self._token_slots = asyncio.Semaphore(_MOST_AT_ONCE)
        self._access_slots = asyncio.Semaphore(_MOST_AT_ONCE)

    async def user(self, token: str) -> User:
        return await self._users(token)

    async def identity(self) -> str | None:
        return await self._identity()

    async def allows(self, user: User, right: Right, namespace: str = "") -> bool:
        """With no namespace, in the whole cluster."""
        return await self._decisions(user, right, namespace)

    async def namespaces(self, user: User, right: Right) -> frozenset[str]:
        """Of the namespaces that have history, those where the user has this right."""
        recorded = wanted = await self._namespaces()
        if len(recorded) > _FEW_NAMESPACES:
            survey = await self._surveys(user, right, recorded)
            wanted = survey.allowed | (recorded - survey.asked)
        return await _those_that_pass(wanted, partial(self.allows, user, right))

    async def _find_identity(self) -> str | None:
        found: str | None = await self._call(self._api.identity, self._access_slots)
        return found

    async def _load_namespaces(self) -> frozenset[str]:
        found = await asyncio.to_thread(self._find_namespaces)
        # While it is unchanged, all surveys share one copy.
        if found != self._last_namespaces:
            self._last_namespaces = found
        return self._last_namespaces

    async def _survey(self, user: User, right: Right, namespaces: frozenset[str]) -> _Survey:
        allowed = await _those_that_pass(namespaces, partial(self._review_access, user, right))
        return _Survey(namespaces, allowed)

    async def _review_token(self, token: str) -> User:
        status = await self._review("authentication", "TokenReview", {"token": token}, self._token_slots)
        found = status.get("user") or {}
        if status.get("authenticated") is not True or not found.get("username"):
            raise UnauthenticatedError("the cluster does not accept this token; it may have expired")
        subject = {"user": found["username"]} | {name: found.get(name) for name in ("uid", "groups", "extra")}
        # The rest of `extra` can narrow a token's rights, as its scopes or its Pod's Node do.
        extra = {key: value for key, value in (subject["extra"] or {}).items() if key != _CREDENTIAL_ID}
        shared = subject | {"groups": sorted(subject["groups"] or ()), "extra": extra}
        return User(found["username"], subject, sha256(msgspec.json.encode(shared, order="sorted")).digest())

    async def _review_access(self, user: User, right: Right, namespace: str) -> bool:
        if right.url:
            asked = {"nonResourceAttributes": {"verb": right.verb, "path": right.url}}
        else:
            resource = {"verb": right.verb, "group": right.group, "resource": right.resource}
            asked = {"resourceAttributes": resource | {"namespace": namespace}}
        spec = user.subject | asked
        status = await self._review("authorization", "SubjectAccessReview", spec, self._access_slots)
        return status.get("allowed") is True

    async def _review(
        self, group: str, kind: str, spec: dict[str, Any], slots: asyncio.Semaphore
    ) -> dict[str, Any]:
        version = f"{group}.k8s.io/v1"
        body = {"apiVersion": version, "kind": kind, "spec": spec}
        answer = await self._call(partial(self._api.post, f"/apis/{version}/{kind.lower()}s", body), slots)
        return answer.get("status") or {}

    async def _call(self, request: Callable[[], Awaitable[Any]], slots: asyncio.Semaphore) -> Any:
        """Fails closed. The caller may be anonymous, so the cause goes only to the log."""
        cause = "the API server did not answer in time"
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(_PATIENCE_SECONDS), slots:
                    return await request()
        except HistoryError as error:
            cause = str(error)
        _log.warning("cannot review a caller", cause=cause)
        raise UnavailableError("the cluster cannot confirm your rights just now; the server's log says why")


async def _those_that_pass(names: Collection[str], test: Callable[[str], Awaitable[bool]]) -> frozenset[str]:
    waiting, passed = list(names), set()

    async def work() -> None:
        try:
            while waiting:
                if await test(name := waiting.pop()):
                    passed.add(name)
        finally:
            # After a failure the other workers stop too.
            waiting.clear()

    await asyncio.gather(*(work() for _ in range(_MOST_AT_ONCE_FOR_A_CALLER)))
    return frozenset(passed)
