"""How long answers take over HTTP, as the archive grows tenfold."""

import json
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import median

import httpx

from bench.archives import LARGE, SMALL, archive
from bench.filters import Request, filtered_lists, label_of
from bench.older import clone_into_the_past
from bench.rig import Rig, command, percentile, query, report
from store.queries.reading.paging import encode_cursor
from tests.support.builders import Scene
from tests.support.commands import serving

_SAMPLES = 300
_REPORTS = ("usage", "goodput", "waits", "fairness", "starvation", "preemptions")
_PODS = 2000
_PREEMPTIONS = (100, 300, 1000)

# Every measure, with limits that hold, since a breach would exit with 3.
_AUDIT_FILES = {
    "objectives": "- {maxStarved: 100%, maxWaitP90: 30d, maxLostToPreemption: 100%, maxViolations: 999}",
    "rates": "resource,price,borrowed price,currency\nnvidia.com/gpu,2.50,1.25,USD\n",
}

Timings = dict[str, float]


def measure(rig: Rig) -> None:
    figures, sizes = [], []
    for workloads in (SMALL, LARGE):
        with archive(rig, workloads) as asked:
            figures.append(_timings(rig, asked.url, _sample(asked.url)))
            sizes.append(f"{asked.workloads:,}")
    _compare(f"{' and '.join(sizes)} Workloads", *figures)


def measure_audit(rig: Rig) -> None:
    """The archive has its verdicts stored, as a watcher stores them little by little over the quarter."""
    with archive(rig, LARGE) as audited:
        database, size = ("--database-url", audited.url), f"{audited.workloads:,} Workloads"
        arguments = ["audit", str(rig.folder / "audit.html"), "--force", *database]
        for name, text in _AUDIT_FILES.items():
            (rig.folder / name).write_text(text)
            arguments.append(f"--{name}={rig.folder / name}")
        seconds = median(command(*arguments).seconds for _ in range(3))
    report(f"`audit` of all, priced, to HTML, {size}", f"{seconds:.1f} s")


def measure_million(rig: Rig) -> None:
    """A hundredth is imported, and those are asked about. The rest is older history, cloned in SQL."""
    figures = []
    with archive(rig, SMALL) as asked:
        imported, size = _sample(asked.url), asked.workloads
        for _ in range(2):
            clone_into_the_past(asked.url, 9)
            query(asked.url, "VACUUM ANALYZE")
            figures.append(_timings(rig, asked.url, imported))
    _compare(f"{10 * size:,} and {100 * size:,} Workloads, all but {size:,} cloned", *figures)


def _compare(sizes: str, smaller: Timings, larger: Timings) -> None:
    for name, few in smaller.items():
        many = larger[name]
        report(f"{name}, {sizes}", f"{few * 1000:,.0f} ms and {many * 1000:,.0f} ms ({many / few:.1f} times)")


def _sample(url: str) -> list[tuple[str, str]]:
    workloads = query(url, "SELECT uid, job FROM reporting.workloads ORDER BY uid")
    return random.Random(1).choices(workloads, k=min(_SAMPLES, len(workloads) // 10))


@contextmanager
def _client(rig: Rig, url: str) -> Iterator[httpx.Client]:
    with (
        serving(rig.folder / "log", "serve", "--database-url", url) as address,
        httpx.Client(base_url=f"{address}/api/v1", timeout=600) as client,
    ):
        yield client


def _timings(rig: Rig, url: str, chosen: list[tuple[str, str]]) -> Timings:
    with _client(rig, url) as client:
        deep = _deep_cursor(url)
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
        whole: list[Request] = [(f"/reports/{name}", {}) for name in _REPORTS]
        for request in (*whole, *filtered_lists(url)):
            timings[label_of(request)] = _median(client, request)
    return timings


def _median(client: httpx.Client, request: Request) -> float:
    return median(_seconds(client, request) for _ in range(3))


def _deep_cursor(url: str) -> str:
    keys = "SELECT created_at, uid, cluster FROM workloads ORDER BY 1"
    [position] = query(url, f"{keys} OFFSET (SELECT count(*) / 10 FROM workloads) LIMIT 1")
    return encode_cursor(position)


def measure_preempted(rig: Rig) -> None:
    """Each on a fresh import, with only the statistics that the import itself gathers."""
    for times in map(rig.scaled, _PREEMPTIONS):
        with rig.database() as url:
            command("import", "-", "--database-url", url, feed=_preempted(times))
            [(uid,)] = query(url, "SELECT uid FROM workloads WHERE eviction_count = %s", times)
            with _client(rig, url) as client:
                why, timeline = (
                    _median(client, (f"/workloads/{uid}/{each}", {})) for each in ("why", "timeline")
                )
        report(
            f"`why` and timeline after {times:,} preemptions",
            f"{why * 1000:,.0f} ms and {timeline * 1000:,.0f} ms",
        )


def _preempted(times: int) -> list[bytes]:
    scene = Scene()
    scene.cluster_queue(quota={"cpu": 1}, preemption={"withinClusterQueue": "LowerPriority"})
    scene.local_queue()
    victim = scene.workload(scene.job("victim")).admit(1)
    for index in range(times):
        at = 60 * (index + 1)
        urgent = scene.workload(scene.job(f"urgent-{index}", at), at, priority=100)
        victim.preempt(at + 1, by=urgent).release(at + 2).wait(at + 4)
        urgent.admit(at + 3).finish(at + 30)
        victim.admit(at + 31)
    return _lines(scene)


def _lines(scene: Scene) -> list[bytes]:
    return [json.dumps(line).encode() + b"\n" for line in scene.lines()]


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
    return _lines(scene)
