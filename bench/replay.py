"""How long `what-if` takes as the window grows tenfold: on the busy recording, and with a long line."""

import json
import random
from tempfile import TemporaryFile

from bench.archives import LARGE, SMALL, archive
from bench.rig import Rig, command, query, report
from tests.support.builders import Scene

_QUEUES = [f"team-{number}" for number in range(6)]
_GPU = "nvidia.com/gpu"
# On record there was quota for all. This leaves about nine tenths of what the jobs need.
_TOO_FEW_GPUS = [f"--set={queue}:gpu=20" for queue in _QUEUES]
_BATCH = 1000


def measure(rig: Rig) -> None:
    for workloads in (SMALL, LARGE):
        with archive(rig, workloads) as busy:
            _replay(busy.url, f"the busy recording, {busy.workloads:,}", ["--set=vision:h100:gpu=+8"])
    with rig.database() as url:
        done = 0
        for batches in sorted({-(-rig.scaled(each) // _BATCH) for each in (SMALL, LARGE)}):
            command("import", "-", "--database-url", url, feed=map(crowd, range(done, batches)))
            query(url, "VACUUM ANALYZE")
            _replay(url, f"a long line of many shapes, {batches * _BATCH:,}", _TOO_FEW_GPUS)
            done = batches


def _replay(url: str, what: str, proposal: list[str]) -> None:
    with TemporaryFile() as file:
        cost = command("what-if", *proposal, "-o", "json", "--database-url", url, output=file)
        file.seek(0)
        pending = max(json.load(file)["total"]["series"]["proposed"]["pending"])
    report(
        f"`what-if` of {what} Workloads",
        f"{cost.seconds:.1f} s, {cost.peak_mib:.0f} MiB; a mean of up to {pending:,.0f} pending",
    )


def crowd(batch: int) -> bytes:
    """A job a second, each with its own amount of memory, so that hardly two are twins."""
    scene, draw = Scene(), random.Random(batch)
    if batch == 0:
        scene.thing("ResourceFlavor", "default", namespace="")
        policy = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
        for queue in _QUEUES:
            scene.cluster_queue(queue, 0, {_GPU: 1000, "memory": 2**50}, cohortName="all", preemption=policy)
            scene.local_queue(queue, 0, queue)
    for at in range(batch * _BATCH, (batch + 1) * _BATCH):
        queue, requests = (
            draw.choice(_QUEUES),
            {_GPU: draw.choice((1, 1, 2, 4, 8)), "memory": draw.randrange(2**30)},
        )
        priority = draw.choices((0, 10, 100), (6, 3, 1))[0]
        workload = scene.workload(
            None, at, name=f"job-{at}", queue=queue, priority=priority, requests=requests
        )
        workload.admit(at, queue).finish(at + draw.randrange(10, 70))
    return b"".join(json.dumps(line).encode() + b"\n" for line in scene.lines())
