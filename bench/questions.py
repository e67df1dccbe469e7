"""How long answers take over HTTP, as the archive grows tenfold."""

import json
import random
import time
from collections.abc import Callable
from statistics import median
from typing import Any

import httpx

from bench.rig import Rig, command, percentile, query, report
from bench.traffic import traffic
from tests.support.builders import Scene
from tests.support.commands import serving

_SAMPLES = 300
_REPORTS = ("usage", "waits", "fairness", "preemptions")
_PODS = 2000

Request = tuple[str, dict[str, Any]]


def measure(rig: Rig) -> None:
    large = traffic().copies_for(rig.scaled(100_000))
    small, figures = max(1, round(large / 10)), []
    with rig.database() as url:
        for copies in (range(small), range(small, large)):
            command("import", "-", "--database-url", url, feed=map(traffic().lines, copies))
            # Autovacuum would get here within a minute, and meanwhile compete for the cores.
            query(url, "VACUUM ANALYZE")
            figures.append(_timings(rig, url))
    sizes = f"{small * traffic().workloads:,} and {large * traffic().workloads:,} Workloads"
    for name, few in figures[0].items():
        many = figures[1][name]
        report(f"{name}, {sizes}", f"{few * 1000:,.0f} ms and {many * 1000:,.0f} ms ({many / few:.1f} times)")


def _timings(rig: Rig, url: str) -> dict[str, float]:
    workloads = query(url, "SELECT uid, job FROM reporting.workloads ORDER BY uid")
    chosen = random.Random(1).choices(workloads, k=_SAMPLES)
    with (
        serving(rig.folder / "log", "serve", "--database-url", url) as address,
        httpx.Client(base_url=f"{address}/api/v1", timeout=120) as client,
    ):
        deep = _deep_cursor(client, len(workloads) * 9 // 10)
        requests: dict[str, Callable[[str, str], Request]] = {
            "timeline": lambda uid, job: (f"/workloads/{uid}/timeline", {}),
            "why": lambda uid, job: (f"/workloads/{uid}/why", {}),
            "search by name": lambda uid, job: ("/workloads", {"name": job}),
            "search by part of a name": lambda uid, job: ("/workloads", {"search": job[1:]}),
            "a page 90% into the list": lambda uid, job: ("/workloads", {"cursor": deep}),
        }
        timings = {
            f"p95 of {name}": percentile([_seconds(client, request(*each)) for each in chosen], 0.95)
            for name, request in requests.items()
        }
        for name in _REPORTS:
            timings[f"`report {name}` over all"] = median(
                _seconds(client, (f"/reports/{name}", {})) for _ in range(3)
            )
    return timings


def _deep_cursor(client: httpx.Client, depth: int) -> str:
    parameters = {"limit": str(min(depth, 1000))}
    for _ in range(max(1, depth // 1000)):
        parameters["cursor"] = client.get("/workloads", params=parameters).json()["nextCursor"]
    return parameters["cursor"]


def _seconds(client: httpx.Client, request: Request) -> float:
    began = time.perf_counter()
    client.get(request[0], params=request[1]).raise_for_status()
    return time.perf_counter() - began


def measure_commands(rig: Rig) -> None:
    """The eviction of a very large job, and how long the command line takes to start."""
    with rig.database() as url:
        command("import", "-", "--database-url", url, feed=_large_job())
        with serving(rig.folder / "log", "serve", "--database-url", url) as address:
            for what, arguments in {
                f"`timeline` of an evicted job of {_PODS:,} Pods": ("timeline", "large", "--server", address),
                "`why` of that job": ("why", "large", "--server", address),
                "`timeline` of a small job, with `--server`": ("timeline", "urgent", "--server", address),
                "`--help`": ("--help",),
            }.items():
                report(what, f"{median(command(*arguments).seconds for _ in range(5)):.2f} s")


def _large_job() -> list[bytes]:
    scene = Scene()
    scene.cluster_queue(quota={"cpu": _PODS})
    scene.local_queue()
    job = scene.job("large")
    workload = scene.workload(job, count=_PODS).admit(1)
    for index in range(_PODS):
        pod = scene.pod(f"large-{index}", at=2, owner=job).schedule(3, f"node-{index // 8}").run(5)
        for at, reason in ((3, "Scheduled"), (4, "Pulled"), (4, "Created"), (5, "Started"), (61, "Killing")):
            scene.event(pod, at, reason, f"{reason} large-{index}")
        pod.terminate(61).exit(62, 143).delete(63)
    urgent = scene.workload(scene.job("urgent", at=59), at=59, priority=100)
    workload.preempt(60, by=urgent).release(63)
    urgent.admit(64)
    return [json.dumps(line).encode() + b"\n" for line in scene.lines()]
