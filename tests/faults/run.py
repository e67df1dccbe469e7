"""A long, seeded mix of faults under a steady flow of changes: `make faults`.

Two watchers follow the same flow, one across the cluster and one namespace by namespace. Each has faults
of its own, and those of the servers hit both. At the end each journal is compared with what was written.
"""

import argparse
import asyncio
import multiprocessing
import os
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path

import psycopg
import pytest
import structlog
from psycopg import pq

from history.errors import UnavailableError
from history.kubernetes.kinds import KUEUE_GROUP
from history.kubernetes.rules import Rules
from ingest.watch import listing
from ingest.watch.watcher import Watcher
from store.embedded.server import embedded_postgres
from store.postgres.database import Database
from tests.support.control_plane import ControlPlane, wait_for
from tests.support.flow import Flow, outside_gaps
from tests.support.histories import Recorded
from tests.support.postgres import scratch_database
from tests.support.proxy import Proxy
from tests.support.watching import BRISK, READS_THE_FLOW, gaps, is_following, only_kinds

NAMESPACES = ("red", "green", "blue")
# How often each is chosen.
OF_A_WATCHER = {
    "kill": 3,
    "stop": 1,
    "freeze": 1,
    "cut": 5,
    "silence": 3,
    "403": 4,
    "429": 3,
    "503": 1,
    "cut list": 1,
}
OF_THE_SERVERS = {
    "410": 40,
    "Postgres restart": 10,
    "Postgres crash": 10,
    "Postgres cut": 19,
    "API server restart": 1,
}
# A watcher that wrote nothing but gaps would pass otherwise.
LEAST_COVERED = 1 / 3

# A new watcher is forked from a process that has done its imports.
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["tests.faults.run"])


def _watch(url, kubeconfig, rules, log):
    only_kinds(pytest.MonkeyPatch(), "Workload", "Pod", "Event")
    # So that many faults fall within a list.
    listing._PAGE = 4
    structlog.configure(logger_factory=structlog.PrintLoggerFactory(log.open("a")))

    async def until_told():
        stop = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
        await Watcher(Database(url), "default", rules, str(kubeconfig), None, replace(BRISK, span=20)).run(
            stop
        )

    asyncio.run(until_told())


class Lane:
    """One watcher, with its own account, proxy and database."""

    def __init__(self, name, servers, stack, places):
        self.name, self._servers, self._plane = name, servers, servers.plane
        self.recorded = Recorded(stack.enter_context(scratch_database(servers.url)), servers.folder)
        stack.enter_context(closing(self.recorded.database))
        self._proxy = stack.enter_context(Proxy(self._plane))
        token = self._plane.service_account_token("default", name)
        self._bindings = {
            place: self._plane.grant(f"default/{name}", READS_THE_FLOW, place) for place in places
        }
        kubeconfig = self._plane.kubeconfig(servers.folder / name, token, self._proxy.url)
        rules = Rules(only_namespaces=tuple(filter(None, places)))
        self._arguments = self.recorded.url, kubeconfig, rules, servers.logs / f"{name}.log"
        self._start()
        stack.callback(lambda: self._process.kill())

    def _start(self):
        self._process = _processes.Process(target=_watch, args=self._arguments, daemon=True)
        self._process.start()

    def cause(self, fault, chance):
        assert self._process.is_alive(), f"the watcher {self.name} ended by itself"
        proxy, lasting = self._proxy, chance.uniform(0, 1.5)
        if fault in ("kill", "stop"):
            os.kill(self._process.pid, signal.SIGKILL if fault == "kill" else signal.SIGTERM)
            self._process.join(60)
            assert self._process.exitcode is not None, f"the watcher {self.name} did not stop"
            self._start()
            # The lease of one that was killed lapses after 2 s.
            time.sleep(2 * lasting)
        elif fault == "freeze":
            os.kill(self._process.pid, signal.SIGSTOP)
            time.sleep(2 * lasting)
            os.kill(self._process.pid, signal.SIGCONT)
        elif fault == "cut":
            proxy.cut()
        elif fault == "cut list":
            proxy.cut()
            proxy.on_request = self._cut_a_later_page
        elif fault == "403":
            self._forbid(chance.choice(list(self._bindings)), lasting)
        else:
            proxy.go_silent() if fault == "silence" else proxy.refuse(int(fault), int(fault == "429"))
            time.sleep(lasting)
            proxy.heal()

    def _cut_a_later_page(self, line):
        if "continue=" in line:
            self._proxy.on_request = lambda line: None
            self._proxy.cut()

    def _forbid(self, place, seconds):
        binding = self._bindings[place]
        with self._servers.api_server:
            self._plane.delete(binding)
        # A watch that is open is not reviewed again.
        self._proxy.cut()
        time.sleep(seconds)
        with self._servers.api_server:
            self._plane.create(
                binding | {"metadata": binding["metadata"] | {"resourceVersion": "", "uid": ""}}
            )

    def wait_until_well(self):
        def is_well():
            with suppress(UnavailableError):
                return is_following(self.recorded, "Workload", "Pod", "Event") or time.sleep(0.5)

        wait_for(is_well, f"the watcher {self.name} to recover", timeout=180)


class Servers:
    def __init__(self, stack, logs):
        self.folder, self.logs = Path(stack.enter_context(tempfile.TemporaryDirectory())), logs
        self.url = stack.enter_context(embedded_postgres(self.folder / "data", durable=False))
        # Pods are then watched in etcd as Events are, so a compaction expires their cursors too.
        flags = ["--watch-cache-sizes=pods#0"]
        self.plane = stack.enter_context(ControlPlane(event_ttl="1m", apiserver_flags=flags))
        self.plane.install_crd(KUEUE_GROUP, "v1beta2", "Workload", "workloads")
        for name in NAMESPACES:
            self.plane.ensure_namespace(name)
        self.api_server = threading.Lock()
        self.lanes = [Lane("whole", self, stack, [None]), Lane("by-namespace", self, stack, NAMESPACES)]

    def cause(self, fault, chance):
        if fault == "410":
            self.plane.compact()
        elif fault == "API server restart":
            with self.api_server:
                self.plane.restart_apiserver()
        elif fault == "Postgres cut":
            with psycopg.connect(self.url) as admin:
                others = "pid <> pg_backend_pid() AND backend_type = 'client backend'"
                admin.execute(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
        else:
            former = self._postmaster()
            os.kill(former, signal.SIGINT if fault == "Postgres restart" else signal.SIGKILL)
            wait_for(lambda: self._postmaster() not in (None, former), "a new Postgres")
            wait_for(lambda: pq.PGconn.ping(self.url.encode()) == pq.Ping.OK, "Postgres to answer")

    def _postmaster(self):
        with suppress(FileNotFoundError, IndexError):
            return int((self.folder / "data/postgres/postmaster.pid").read_text().split()[0])

    def wait_until_well(self):
        for lane in self.lanes:
            lane.wait_until_well()


def torment(victim, weights, pause, chance, caused, total, failed):
    try:
        while len(caused) < total and not failed.is_set():
            [fault] = chance.choices(list(weights), list(weights.values()))
            victim.cause(fault, chance)
            caused.append(fault)
            if len(caused) % 100 == 0:
                print(f"{len(caused)} faults", file=sys.stderr, flush=True)
            time.sleep(chance.uniform(0, 2 * pause))
            if chance.random() < 0.15:
                victim.wait_until_well()
    except BaseException:
        failed.set()
        raise


def run(faults, seed, logs):
    with ExitStack() as stack:
        servers, caused, failed = Servers(stack, logs), [], threading.Event()
        servers.wait_until_well()
        began = time.monotonic()
        victims = [(servers, OF_THE_SERVERS, 3), *((lane, OF_A_WATCHER, 1) for lane in servers.lanes)]
        with Flow(servers.plane, None, NAMESPACES, pause=0.1) as flow, ThreadPoolExecutor(3) as threads:
            running = [
                threads.submit(torment, *victim, random.Random(f"{seed} {place}"), caused, faults, failed)
                for place, victim in enumerate(victims)
            ]
            try:
                for each in running:
                    each.result()
            finally:
                failed.set()
        print(f"Seed {seed}: {len(caused):,} faults in {(time.monotonic() - began) / 60:.0f} min")
        print(", ".join(f"{fault}: {count}" for fault, count in Counter(caused).most_common()))
        for lane in servers.lanes:
            flow.wait_until_recorded(lane.recorded)
            lane.wait_until_well()
            compare(lane, flow)


def compare(lane, flow):
    lost, covered = flow.check(lane.recorded), outside_gaps(lane.recorded, flow.writes)
    print(
        f"{lane.name}: {len(flow.writes):,} writes, {len(covered):,} outside gaps; "
        f"{sum(map(len, gaps(lane.recorded).values())):,} gaps, in which {len(lost):,} were lost; "
        "none lost outside a gap, none doubled"
    )
    assert len(covered) >= LEAST_COVERED * len(flow.writes), "too much of the run was a gap to tell"


def main():
    parser = argparse.ArgumentParser(prog="make faults", description=__doc__)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--logs", type=Path, help="a folder to keep the watchers' logs in")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        run(given.faults, given.seed, given.logs or Path(scratch))
