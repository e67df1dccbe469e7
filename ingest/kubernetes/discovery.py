"""Keeps asking the API server which cluster it is and which kinds it serves."""

import asyncio
from datetime import UTC, datetime
from typing import NamedTuple, TypeVar

import structlog

from history.errors import HistoryError
from history.kubernetes.kinds import KUEUE_GROUP, Kind
from history.kubernetes.objects import Kept, Metadata
from ingest.kubernetes.client import ApiError, ApiServer
from ingest.kubernetes.pace import Backoff, Pace, wait_for
from ingest.kubernetes.stats import Stats

T = TypeVar("T")

log = structlog.get_logger()

_BUILT_IN_GROUPS = ("", "apps", "batch", "scheduling.k8s.io", "storage.k8s.io")
# The versions whose fields the allow-list knows, best first.
_KUEUE_VERSIONS = [f"{KUEUE_GROUP}/{version}" for version in ("v1beta2", "v1beta1", "v1alpha1")]


class Resource(NamedTuple):
    api_version: str
    plural: str
    namespaced: bool

    def path(self, namespace: str) -> str:
        root = "apis" if "/" in self.api_version else "api"
        within = f"/namespaces/{namespace}" if namespace else ""
        return f"/{root}/{self.api_version}{within}/{self.plural}"


class _Version(Kept):
    group_version: str


class _Group(Kept):
    name: str
    # In the server's order of preference.
    versions: list[_Version] | None = None


class _Groups(Kept):
    groups: list[_Group] | None = None


class _Served(Kept):
    name: str
    kind: str = ""
    namespaced: bool = True


class _Resources(Kept):
    resources: list[_Served] | None = None


class _Namespace(Kept):
    metadata: Metadata


class _Release(Kept):
    git_version: str = ""


class Discovery:
    def __init__(self, api: ApiServer, kinds: tuple[Kind, ...], pace: Pace, stats: Stats) -> None:
        self._api, self._kinds, self._pace, self._stats = api, kinds, pace, stats
        self.reachable = False
        # The UID of kube-system. Empty if we may not read it.
        self.identity = ""
        self.kubernetes_version = ""
        # When the last round that succeeded began.
        self.checked_at = datetime.min.replace(tzinfo=UTC)
        self._resources: dict[Kind, Resource] = {}
        self._broken_groups: dict[str, ApiError] = {}
        self._wanted = asyncio.Event()
        self._finished = asyncio.Condition()

    def resource(self, kind: Kind) -> Resource | None:
        """None if the cluster has no such kind."""
        if kind.group in _BUILT_IN_GROUPS and kind.plural:
            return Resource(f"{kind.group}/v1".lstrip("/"), kind.plural, kind.namespaced)
        if kind not in self._resources and (error := self._broken_groups.get(kind.group)):
            raise ApiError(str(error), error.code)
        return self._resources.get(kind)

    def hurry(self) -> None:
        self._wanted.set()

    async def checked_after(self, moment: datetime) -> None:
        async with self._finished:
            await self._finished.wait_for(lambda: self.checked_at > moment)

    async def run(self) -> None:
        """Raises HistoryError if another cluster takes this one's address."""
        backoff, complaint = Backoff(), ""
        while True:
            self._wanted.clear()
            try:
                await self._check()
            except ApiError as error:
                self.reachable = False
                self._stats.errors["", error.reason] += 1
                if str(error) != complaint or backoff.failures % 20 == 0:
                    log.warning("the API server is unavailable; retrying", error=str(error))
                complaint = str(error)
                await backoff.wait(error.retry_after, longest=min(3, self._pace.discovery))
                continue
            if not self.reachable:
                log.info("connected", server=self._api.server, version=self.kubernetes_version)
            self.reachable, backoff, complaint = True, Backoff(), ""
            async with self._finished:
                self._finished.notify_all()
            await asyncio.sleep(0.2)
            await wait_for(self._wanted, self._pace.discovery)

    async def _check(self) -> None:
        began = datetime.now(UTC)
        await self._check_identity()
        self.kubernetes_version = (await self._get("/version", _Release)).git_version
        groups = (await self._get("/apis", _Groups)).groups or []
        versions = {group.name: [each.group_version for each in group.versions or []] for group in groups}
        sought = [kind for kind in self._kinds if kind.group not in _BUILT_IN_GROUPS or not kind.plural]
        for group in sorted({kind.group for kind in sought}):
            try:
                await self._check_group(
                    [kind for kind in sought if kind.group == group], versions.get(group, [])
                )
                self._broken_groups.pop(group, None)
            except ApiError as error:
                if not error.code:
                    raise
                self._broken_groups[group] = error
        self.checked_at = began

    async def _check_identity(self) -> None:
        try:
            identity = (await self._get("/api/v1/namespaces/kube-system", _Namespace)).metadata.uid
        except ApiError as error:
            if error.code != 403:
                raise
            if not self.reachable:
                log.warning("cannot tell which cluster this is: allow `get` on the namespace kube-system")
            return
        if self.identity not in ("", identity):
            raise HistoryError(
                f"a different cluster now answers at {self._api.server}: "
                "start again with a new --cluster name for it"
            )
        self.identity = identity

    async def _check_group(self, kinds: list[Kind], versions: list[str]) -> None:
        known = [version for version in _KUEUE_VERSIONS if version in versions]
        found: dict[str, Resource] = {}
        for version in dict.fromkeys([*known, *versions]):
            for served in (await self._get(f"/apis/{version}", _Resources)).resources or []:
                if "/" not in served.name:
                    found.setdefault(served.kind, Resource(version, served.name, served.namespaced))
            if all(kind.name in found for kind in kinds):
                break
        for kind in kinds:
            if kind.name in found:
                self._resources[kind] = found[kind.name]
            else:
                self._resources.pop(kind, None)

    async def _get(self, path: str, shape: type[T]) -> T:
        return await self._api.get(path, shape, None, 2 * self._pace.silence)
