"""A primary with a streaming replica, an address that can move between them, and PgBouncer before that."""

import os
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psycopg
from psycopg import pq

from store.embedded.server import embedded_postgres, postgres_programs
from tests.support.control_plane import Child, free_port, wait_for
from tests.support.tools import tool


def execute(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


class Pair:
    def __init__(self, stack):
        self._stack = stack
        self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        # Under root the servers run as another user, and must reach each other's sockets.
        for folder in (self._folder, self._folder / "primary", self._folder / "replica"):
            folder.mkdir(exist_ok=True)
            folder.chmod(0o755)
        self.primary = stack.enter_context(embedded_postgres(self._folder / "primary", durable=False))
        self._address = self._folder / "address"
        self._address.symlink_to("primary/socket")

    def start_replica(self):
        copy = [
            postgres_programs() / "pg_basebackup",
            "--write-recovery-conf",
            "--no-sync",
            "--checkpoint=fast",
        ]
        subprocess.run([*copy, "-d", self.primary, "-D", self._folder / "replica/postgres"], check=True)
        self.replica = self._stack.enter_context(embedded_postgres(self._folder / "replica", durable=False))

    def by_address(self, database):
        """As a Service or a DNS name does, it moves for new connections only."""
        return f"postgresql://postgres@/{database}?host={self._address}"

    def by_both_hosts(self, database):
        return f"postgresql://postgres@/{database}?host={self._folder}/primary/socket,{self._folder}/replica/socket"

    def by_pgbouncer(self, database, mode):
        port, config = free_port(), self._folder / f"{database}.ini"
        config.write_text(
            f"[databases]\n{database} = host={self._address} port=5432 user=postgres\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = any\npool_mode = {mode}\n" + ("user = nobody\n" if os.geteuid() == 0 else "")
        )
        pooler = Child([tool("pgbouncer"), config], config.with_suffix(".log"))
        self._stack.callback(pooler.kill)
        url = f"postgresql://postgres@127.0.0.1:{port}/{database}"
        wait_for(lambda: pooler.check_running() or pq.PGconn.ping(url.encode()) == pq.Ping.OK, "PgBouncer")
        return url

    def promote(self):
        """The primary goes on taking commits, which are lost."""
        written = execute(self.primary, "SELECT pg_current_wal_lsn()::text")
        wait_for(
            lambda: execute(self.replica, f"SELECT pg_last_wal_replay_lsn() >= '{written}'"), "the replica"
        )
        assert execute(self.replica, "SELECT pg_promote()")

    def fence(self):
        """The former primary keeps its connections, and refuses to write."""
        execute(self.primary, "ALTER SYSTEM SET default_transaction_read_only = on")
        execute(self.primary, "SELECT pg_reload_conf()")

    def move_address(self):
        (self._folder / "moved").symlink_to("replica/socket")
        (self._folder / "moved").rename(self._address)


@contextmanager
def replicated_postgres():
    with ExitStack() as stack:
        yield Pair(stack)
