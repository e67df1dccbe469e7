"""Slow questions, on a real server: they hold up no probe, and end when their clients go."""

import socket
from contextlib import ExitStack

import httpx
import psycopg
import pytest

from api import server
from history.errors import UnavailableError
from store.postgres import bulk
from store.postgres.cancelling import CancellableDatabase
from tests.support.builders import Scene
from tests.support.control_plane import wait_for
from tests.support.pages import read, served

WAITING = """SELECT count(*) FROM pg_stat_activity
             WHERE datname = current_database() AND wait_event_type = 'Lock'"""
THREADS = 12


@pytest.mark.parametrize("path", ["/api/v1/events", "/workloads/{uid}"])
def test_slow_questions_hold_up_no_probe_and_end_with_their_clients(new_history, path, monkeypatch):
    monkeypatch.setattr("litestar.concurrency._State.EXECUTOR", None)
    server.use_own_threads()
    workload = Scene().workload(None, name="train").admit(1)
    recorded = new_history().load_lines(workload.scene.lines())
    path = path.format(uid=workload.uid)
    with ExitStack() as stack:
        url = httpx.URL(stack.enter_context(served(recorded)))
        client = stack.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=60))
        # Otherwise each abandoned request compiles the error page's templates for itself.
        read(client, "/nothing", 404)
        observer = stack.enter_context(psycopg.connect(recorded.url, autocommit=True))
        locker = stack.enter_context(psycopg.connect(recorded.url))
        locker.execute("LOCK events")

        def waiting():
            return observer.execute(WAITING).fetchone()[0]

        with ExitStack() as impatient:
            for _ in range(20):
                connection = impatient.enter_context(socket.create_connection((url.host, url.port)))
                connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            wait_for(lambda: waiting() == THREADS, "every thread to be busy")
            while recorded.database.engine.pool.checkedout() < 15:
                impatient.enter_context(recorded.database.reading())
            assert [client.get(each, timeout=8).status_code for each in ("/healthz", "/readyz")] == [200, 200]
            assert "kueue_history_database_up 1" in client.get("/metrics", timeout=8).text
        # Sooner than the statements' own time limit.
        wait_for(lambda: waiting() == 0, "the queries to be cancelled", timeout=20)
        assert client.get("/api/v1/status", timeout=20).status_code == 200
        wait_for(lambda: recorded.database.engine.pool.checkedout() == 0, "the connections", timeout=20)
        assert waiting() == 0
        locker.rollback()
        assert client.get(path).status_code == 200


def test_work_between_two_statements_ends_at_the_next(new_history):
    recorded = new_history()
    database = CancellableDatabase(recorded.database)
    with database.reading() as connection:
        assert database.cancel()
        with pytest.raises(UnavailableError, match="abandoned"):
            bulk.execute(connection, "SELECT 1")
    assert not database.cancel()
    with recorded.database.reading() as connection:
        assert bulk.execute(connection, "SELECT 1") == [(1,)]
