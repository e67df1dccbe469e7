"""How long `what-if` takes as the window grows tenfold: on the busy recording, and with a long line."""

import json
import random
from collections.abc import Callable
from tempfile import TemporaryFile

from bench.rig import Rig, command, query, report
from bench.traffic import traffic
from tests.support.builders import Scene

_QUEUES = [f"team-{number}" for number in range(6)]
_GPU = "nvidia.com/gpu"
# On record there was quota for all. This leaves about nine tenths of what the jobs need.
_TOO_FEW_GPUS = [f"--set={queue}:gpu=20" for queue in _QUEUES]
_BATCH = 1000


def measure(rig: Rig) -> None:
    copies, each = traffic().copies_for(rig.scaled(100_000)), traffic().workloads
    _grow(rig, "the busy recording", copies, each, traffic().lines, ["--set=vision:h100:gpu=+8"])
    batches = -(-rig.scaled(100_000) // _BATCH)
    _grow(rig, "a long line of many shapes", batches, _BATCH, crowd, _TOO_FEW_GPUS)


def _grow(
    rig: Rig, what: str, parts: int, each: int, lines: Callable[[int], bytes], proposal: list[str]
) -> None:
    small = max(1, round(parts / 10))
    with rig.database() as url:
        for added in filter(None, (range(small), range(small, parts))):
            command("import", "-", "--database-url", url, feed=map(lines, added))
            query(url, "VACUUM ANALYZE")
            with TemporaryFile() as file:
                cost = command("what-if", *proposal, "-o", "json", "--database-url", url, output=file)
                file.seek(0)
                answer = json.load(file)
            pending = max(answer["total"]["series"]["proposed"]["pending"])
            report(
                f"`what-if` of {what}, {added.stop * each:,} Workloads",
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
