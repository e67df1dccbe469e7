"""A stand-in for kube-apiserver on loopback. A real one on the same two cores would be the bottleneck."""

import asyncio
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from aiohttp import web

from bench.traffic import Change
from history.kubernetes.kinds import KINDS, KUEUE_GROUP

_KUEUE = f"{KUEUE_GROUP}/v1beta2"
_KIND_OF = {kind.plural: kind.name for kind in KINDS}
_NEWEST_VERSION = str(10**15)
_DOCUMENTS: dict[str, Any] = {
    "/version": {"gitVersion": "v1.34.3"},
    "/api/v1/namespaces/kube-system": {"metadata": {"name": "kube-system", "uid": "benchmark"}},
    "/apis": {"groups": [{"name": KUEUE_GROUP, "versions": [{"groupVersion": _KUEUE}]}]},
    f"/apis/{_KUEUE}": {
        "resources": [
            {"name": kind.plural, "kind": kind.name, "namespaced": kind.namespaced}
            for kind in KINDS
            if kind.group == KUEUE_GROUP
        ]
    },
}


class Existing(NamedTuple):
    """What a list returns."""

    total: int
    item: Callable[[int], bytes]


class ApiServer:
    def __init__(self, existing: dict[str, Existing]) -> None:
        self._existing = existing
        self._unsent: dict[str, asyncio.Queue[bytes]] = defaultdict(lambda: asyncio.Queue(4))

    async def send(self, changes: Iterable[Change]) -> None:
        """Waits while the watcher is behind."""
        lines = defaultdict(list)
        for change in changes:
            lines[change.kind].append(b'{"type":"%s","object":%s}\n' % (change.type.encode(), change.object))
        for kind, own in lines.items():
            await self._unsent[kind].put(b"".join(own))

    @asynccontextmanager
    async def serving(self, kubeconfig: Path) -> AsyncIterator[None]:
        runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        config = {
            "current-context": "bench",
            "contexts": [{"name": "bench", "context": {"cluster": "bench", "user": "bench"}}],
            "clusters": [
                {"name": "bench", "cluster": {"server": f"http://127.0.0.1:{runner.addresses[0][1]}"}}
            ],
            "users": [{"name": "bench", "user": {"token": "bench"}}],
        }
        kubeconfig.write_text(json.dumps(config))
        try:
            yield
        finally:
            await runner.cleanup()

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.path in _DOCUMENTS:
            return web.json_response(_DOCUMENTS[request.path])
        kind = _KIND_OF[request.path.rpartition("/")[2]]
        return await self._watch(request, kind) if "watch" in request.query else self._list(request, kind)

    def _list(self, request: web.BaseRequest, kind: str) -> web.Response:
        total, item = self._existing.get(kind, Existing(0, lambda index: b""))
        first = int(request.query.get("continue", 0))
        end = min(total, first + int(request.query.get("limit", 0)))
        metadata = {"resourceVersion": _NEWEST_VERSION, "continue": str(end) if end < total else ""}
        items = b",".join(map(item, range(first, end)))
        body = b'{"metadata":%s,"items":[%s]}' % (json.dumps(metadata).encode(), items)
        return web.Response(body=body, content_type="application/json")

    async def _watch(self, request: web.BaseRequest, kind: str) -> web.StreamResponse:
        response = web.StreamResponse()
        await response.prepare(request)
        deadline = asyncio.get_running_loop().time() + int(request.query["timeoutSeconds"])
        with suppress(TimeoutError, ConnectionError):
            while asyncio.get_running_loop().time() < deadline:
                async with asyncio.timeout_at(deadline):
                    chunk = await self._unsent[kind].get()
                await response.write(chunk)
        return response
