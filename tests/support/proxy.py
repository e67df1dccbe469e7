"""A loopback proxy in front of a test's API server, for the faults of a network."""

import asyncio
import ssl
import threading
import time
from contextlib import suppress


class Proxy:
    """It takes plain HTTP, so that it can answer in the server's place."""

    def __init__(self, plane):
        self._plane = plane
        self._tls = ssl.create_default_context(cafile=plane.ca_file)
        self._refusal = None
        self._silent = False
        # A connection made before the last silence ended never speaks again.
        self._era = 0
        # Each with its task, which the event loop alone would let be collected.
        self._clients = {}
        # When each refused request came, and its first line.
        self.refused = []
        # Called with the first line of each request before it is passed on.
        self.on_request = lambda line: None

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def refuse(self, status, retry_after=None):
        """Cuts every connection, and answers each request with this status and an empty body."""
        header = f"Retry-After: {retry_after}\r\n" if retry_after else ""
        self._refusal = f"HTTP/1.1 {status} No\r\n{header}Content-Length: 0\r\nConnection: close\r\n\r\n"
        self.cut()

    def is_idle(self):
        return not self._clients

    def cut(self):
        self._loop.call_soon_threadsafe(self._cut)

    def go_silent(self):
        """Drops all data, and closes nothing."""
        self._silent = True

    def heal(self):
        self._era += self._silent
        self._refusal, self._silent = None, False

    def _cut(self):
        for client in self._clients:
            client.transport.abort()

    async def _close(self):
        self._server.close()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        self._cut()
        if others:
            await asyncio.wait(others)

    async def _serve(self, reader, client):
        era = self._era

        async def pass_on(source, target, notify):
            with suppress(OSError):
                while data := await source.read(2**16):
                    if notify and data.startswith(b"GET "):
                        self.on_request(data.partition(b"\r\n")[0].decode())
                    if not self._silent and era == self._era:
                        target.write(data)
                        await target.drain()

        async def answer(source):
            await pass_on(source, client, False)
            if not self._silent and era == self._era:
                client.close()

        self._clients[client] = asyncio.current_task()
        with suppress(OSError):
            if refusal := self._refusal:
                self.refused.append((time.monotonic(), (await reader.read(2**16)).partition(b"\r\n")[0]))
                client.write(refusal.encode())
            else:
                answers, server = await asyncio.open_connection("127.0.0.1", self._plane.port, ssl=self._tls)
                answering = asyncio.create_task(answer(answers))
                await pass_on(reader, server, True)
                server.transport.abort()
                await answering
        client.close()
        del self._clients[client]
