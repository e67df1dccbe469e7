"""When a client goes away, so does the work that it asked for."""

import asyncio

from litestar import Request
from litestar.types import ASGIApp, Receive, ReceiveMessage, Scope, Send

from api.service import AnyRequest, service_of
from store.postgres.cancelling import CancellableDatabase

_CANCEL_AGAIN_SECONDS = 0.1


def cancel_when_abandoned(app: ASGIApp) -> ASGIApp:
    """Sets `request.state.database`, whose queries end when the client disconnects."""

    async def watched(scope: Scope, receive: Receive, send: Send) -> None:
        request: AnyRequest = Request(scope)
        service = service_of(request)
        shared = service.probing.database if scope["path_template"] == "/metrics" else service.database
        database = request.state.database = CancellableDatabase(shared)
        if request.method != "GET":
            await app(scope, receive, send)
            return
        gone = asyncio.Event()

        async def listen() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass
            gone.set()
            while await asyncio.to_thread(database.cancel):
                await asyncio.sleep(_CANCEL_AGAIN_SECONDS)

        async def disconnection() -> ReceiveMessage:
            await gone.wait()
            return {"type": "http.disconnect"}

        listening = asyncio.create_task(listen())
        try:
            await app(scope, disconnection, send)
        except asyncio.CancelledError:
            # The server is shutting down, and would wait for the thread.
            await asyncio.to_thread(database.cancel)
            raise
        finally:
            listening.cancel()

    return watched
