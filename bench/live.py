"""The real watcher, fed over HTTP: its top rate, its delay, and its memory."""

import asyncio
import json
import subprocess
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager
from itertools import chain, count, islice

import psycopg

from bench.api_server import ApiServer, Existing
from bench.baseline import baseline, kb_on_disk
from bench.rig import PROGRAM, Rig, memory_mib, percentile, query, report
from bench.traffic import Change, traffic

_TICK_SECONDS = 0.02
_COLD_START = {"Workload": 50_000, "Pod": 150_000, "Event": 1_000_000}
# Numbered apart from the copies that flow meanwhile.
_FIRST_EXISTING = 5000
_SOAK_SECONDS = 1200
_SOAK_RATE = 1000


class Live:
    """A watcher at work. It notes how long each new Workload takes to be queryable."""

    def __init__(self, url: str, server: ApiServer, pid: int) -> None:
        self.url, self.server, self.pid = url, server, pid
        self.delays: list[float] = []
        self._awaited: dict[str, float] = {}

    async def feed(self, changes: Iterable[Change], rate: float | None = None) -> None:
        """Returns once the last new Workload is queryable. With no rate, as fast as the watcher reads."""
        remaining, due = iter(changes), time.perf_counter()
        while batch := list(islice(remaining, max(1, round(rate * _TICK_SECONDS)) if rate else 200)):
            # A change's delay counts from when it was due, even if the watcher held it up.
            due = due + len(batch) / rate if rate else time.perf_counter()
            await asyncio.sleep(due - time.perf_counter())
            new = (each for each in batch if (each.kind, each.type) == ("Workload", "ADDED"))
            self._awaited |= {json.loads(each.object)["metadata"]["uid"]: due for each in new}
            await self.server.send(batch)
        while self._awaited:
            await asyncio.sleep(_TICK_SECONDS)

    async def notice_arrivals(self) -> None:
        async with await psycopg.AsyncConnection.connect(
            self.url, autocommit=True, prepare_threshold=None
        ) as connection:
            while True:
                await asyncio.sleep(_TICK_SECONDS)
                found = await connection.execute(
                    "SELECT uid FROM workloads WHERE uid = ANY(%s)", [list(self._awaited)]
                )
                self.delays += [
                    time.perf_counter() - self._awaited.pop(uid) for (uid,) in await found.fetchall()
                ]

    async def until(self, condition: str) -> None:
        while not (await asyncio.to_thread(query, self.url, f"SELECT {condition}"))[0][0]:
            await asyncio.sleep(0.1)

    async def listed(self) -> None:
        await self.until("count(*) > 0 AND bool_and(state IN ('watching', 'absent')) FROM streams")

    async def settled(self) -> float:
        """Returns when the journal last grew."""
        length, grew_at = None, 0.0
        while length is None or time.perf_counter() - grew_at < 3:
            found = await asyncio.to_thread(query, self.url, "SELECT head_seq FROM clusters")
            if found != length:
                length, grew_at = found, time.perf_counter()
            await asyncio.sleep(0.05)
        return grew_at


@asynccontextmanager
async def watching(rig: Rig, existing: dict[str, Existing]) -> AsyncIterator[Live]:
    server, kubeconfig = ApiServer(existing), rig.folder / "kubeconfig"
    with rig.database() as url:
        # As in the chart, which judges in a Pod of its own.
        arguments = (
            "watch",
            "--no-judge",
            f"--kubeconfig={kubeconfig}",
            f"--database-url={url}",
            "--log-level=warning",
        )
        async with server.serving(kubeconfig), asyncio.TaskGroup() as tasks:
            with subprocess.Popen([*PROGRAM, *arguments]) as watcher:
                live = Live(url, server, watcher.pid)
                noticing = tasks.create_task(live.notice_arrivals())
                try:
                    yield live
                finally:
                    noticing.cancel()
                    watcher.terminate()
                    await asyncio.to_thread(watcher.wait)


def watched_copies(numbers: Iterable[int]) -> Iterator[Change]:
    return chain.from_iterable(map(traffic().watched, numbers))


async def _speed(rig: Rig) -> None:
    base, copies = baseline(rig.server_url), rig.scaled(12)
    # Made beforehand, since the watcher and Postgres need both cores.
    changes = list(watched_copies(range(copies)))
    async with watching(rig, {}) as live:
        await live.listed()
        began = time.perf_counter()
        await live.feed(changes)
        rate = len(changes) / (await live.settled() - began)
    report(
        "Live watch, top rate",
        f"{rate:,.0f} changes/s, {rate / base.changes_per_second:.1f} times the baseline",
    )
    async with watching(rig, {}) as live:
        await live.listed()
        await live.feed(changes, rate / 2)
        median, p99 = percentile(live.delays, 0.5), percentile(live.delays, 0.99)
        report("Change to queryable, at half of that", f"median {median:.2f} s, p99 {p99:.2f} s")
        kb = kb_on_disk(live.url) / (copies * traffic().workloads)
        report(
            "Disk after that watch",
            f"{kb:.1f} KB a Workload, {kb / base.kb_per_workload:.0%} of the baseline",
        )


def _existing(kind: str, total: int) -> Existing:
    """Each object of the recording as it last was while it lived, over and over."""
    last: dict[str, bytes] = {}
    for each in traffic().templates():
        if each.kind == kind and each.type != "DELETED":
            last[json.loads(traffic().numbered(each.object, 0))["metadata"]["uid"]] = each.object
    samples = list(last.values())

    def item(index: int) -> bytes:
        copy, which = divmod(index, len(samples))
        return traffic().numbered(samples[which], _FIRST_EXISTING + copy)

    return Existing(total, item)


async def _cold_start(rig: Rig) -> None:
    sizes = {kind: rig.scaled(total) for kind, total in _COLD_START.items()}
    async with watching(rig, {kind: _existing(kind, total) for kind, total in sizes.items()}) as live:
        began = time.perf_counter()
        flowing = asyncio.create_task(
            live.feed((each for each in watched_copies(count()) if each.kind == "Workload"), 200)
        )
        await live.listed()
        flowing.cancel()
        seconds, peak = time.perf_counter() - began, memory_mib(live.pid, "VmHWM")
        [(events,)] = query(live.url, "SELECT count(*) FROM events")
        assert events == sizes["Event"], "the list was not recorded whole"
    what = "Cold start with " + ", ".join(f"{total:,} {kind}s" for kind, total in sizes.items())
    p99 = percentile(live.delays, 0.99)
    report(what, f"peak {peak:.0f} MiB, {seconds:.0f} s; Workload changes meanwhile had p99 {p99:.2f} s")


async def _soak(rig: Rig) -> None:
    seconds, levels = rig.scaled(_SOAK_SECONDS), []
    async with watching(rig, {}) as live:
        await live.listed()
        changes = watched_copies(count())
        for _ in range(4):
            await live.feed(islice(changes, seconds * _SOAK_RATE // 4), _SOAK_RATE)
            levels.append(f"{memory_mib(live.pid, 'VmRSS'):.0f}")
        kb = kb_on_disk(live.url) / len(live.delays)
    what = f"Soak of {seconds / 60:.0f} min at {_SOAK_RATE:,} changes/s"
    report(what, f"{', '.join(levels)} MiB after each quarter; {kb:.1f} KB a Workload")


def measure(rig: Rig) -> None:
    asyncio.run(_speed(rig))


def measure_cold_start(rig: Rig) -> None:
    asyncio.run(_cold_start(rig))


def measure_soak(rig: Rig) -> None:
    asyncio.run(_soak(rig))
