"""A proxy in front of Postgres that takes every packet and passes none on."""

import select
import socket
import threading
from contextlib import closing, suppress

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from history.errors import UnavailableError
from store.postgres import silence
from store.postgres.database import Database
from store.recording import leadership
from store.recording.leadership import Lease
from store.recording.offers import offer_of
from tests.support.builders import Scene
from tests.support.lives import observed


class StuckProxy:
    """From the first request that holds `stuck_at`, that connection is never served or closed."""

    def __init__(self, url):
        self.stuck_at, self._settings = None, conninfo_to_dict(url)
        self._sockets = [socket.create_server(("127.0.0.1", 0))]
        self.url = make_conninfo(
            url, host="127.0.0.1", port=self._sockets[0].getsockname()[1], sslmode="disable"
        )
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        host, port = self._settings["host"], int(self._settings.get("port", 5432))
        with suppress(OSError):
            while True:
                client, _ = self._sockets[0].accept()
                server = socket.socket(socket.AF_UNIX if host.startswith("/") else socket.AF_INET)
                self._sockets += client, server
                server.connect(f"{host}/.s.PGSQL.{port}" if host.startswith("/") else (host, port))
                threading.Thread(target=self._serve, args=(client, server), daemon=True).start()

    def _serve(self, client, server):
        with suppress(OSError, ValueError):
            while True:
                source = select.select([client, server], [], [])[0][0]
                data = source.recv(2**16)
                (server if source is client else client).sendall(data)
                if not data:
                    return
                if source is client and self.stuck_at and self.stuck_at in data:
                    self.stuck_at = None
                    return

    def close(self):
        for each in self._sockets:
            with suppress(OSError), each:
                each.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("stuck_at", [b"FOR UPDATE", b"COPY journal"])
def test_a_write_that_gets_no_answer_is_given_up_and_keeps_no_lock(new_history, monkeypatch, stuck_at):
    scene = Scene()
    scene.node("one", 0)
    batch = [offer_of("default", observed(line)) for line in scene.lines()]
    with closing(StuckProxy(new_history().url)) as proxy, closing(Database(proxy.url)) as database:
        lease = Lease(database, "default")
        term = lease.acquire()
        with monkeypatch.context() as briefly:
            briefly.setattr(silence, "ANSWER_SECONDS", 1)
            briefly.setattr(leadership, "_LEASE_SECONDS", 0.3)
            for proxy.stuck_at, call in [
                (stuck_at, lambda: term.record(database, batch, [])),
                (b"UPDATE leases", lambda: lease.hold(term, renew=True)),
            ]:
                with pytest.raises(UnavailableError):
                    call()
        lease.hold(term, renew=True)
        assert term.record(database, batch, []) == 1
        lease.release()
