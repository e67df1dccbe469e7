"""What one more change costs when its object is old, against when it is young."""

import time
from collections.abc import Callable
from contextlib import closing
from statistics import mean
from typing import Any

from bench.rig import Rig, report
from history.journal.observations import Observation
from store.postgres.database import Database
from store.recording.recorder import record
from tests.support.builders import Scene, preemption_message
from tests.support.lives import observed

_YOUNG, _OLD = 10, 3000
# Young objects stay young: each of many gets a few more changes, while the old one gets them all.
_YOUNG_OBJECTS, _MORE = 10, 12
_BULK = 1000

# Makes an object, and returns what takes it one step further at a time.
Story = Callable[[Any, str, float], Callable[[float], object]]


def _node(scene: Any, name: str, start: float) -> Callable[[float], object]:
    node = scene.node(name, start)
    return lambda at: node.edit(at, unschedulable=not node.spec.get("unschedulable"))


def _queue(scene: Any, name: str, start: float) -> Callable[[float], object]:
    queue = scene.cluster_queue(name, start)
    return lambda at: queue.edit(at, fairSharing={"weight": str(at)})


def _workload(scene: Any, name: str, start: float) -> Callable[[float], object]:
    job = scene.job(name, start)
    workload, rival = scene.workload(job, start), scene.workload(None, start, name=f"{name}-rival")

    def run_and_be_preempted(at: float) -> None:
        workload.admit(at)
        workload.preempt(at + 10, rival)
        scene.event(workload, at + 10.01, "Preempted", preemption_message(rival))
        workload.release(at + 11)

    return run_and_be_preempted


def _siblings(scene: Any, name: str, start: float) -> Callable[[float], object]:
    job = scene.job(name, start)
    scene.workload(job, start).admit(start)

    def start_a_pod(at: float) -> None:
        scene.pod(f"{name}-{at:.0f}", at, owner=job).schedule(at + 1, f"node-{at // 30 % 400}").run(at + 2)

    return start_a_pod


# With how much one step adds to the age.
_STORIES: dict[str, tuple[Story, int]] = {
    "a Node": (_node, 1),
    "a ClusterQueue": (_queue, 1),
    "a Workload that is preempted again and again": (_workload, 4),
    "a Pod, by its siblings": (_siblings, 1),
}


def measure(rig: Rig) -> None:
    old_age = rig.scaled(_OLD)
    for what, (story, stride) in _STORIES.items():
        with rig.database() as url, closing(Database(url)) as database:
            old = _aged(database, story, 0, old_age // stride, _YOUNG_OBJECTS * _MORE // stride)
            young = []
            for index in range(1, _YOUNG_OBJECTS + 1):
                young += _aged(database, story, index, -(-_YOUNG // stride), _MORE // stride)
            # In turns, so that the machine's moods fall on both alike.
            seconds = [[_seconds(database, each) for each in pair] for pair in zip(young, old, strict=True)]
        few, many = (mean(column) * 1000 for column in zip(*seconds, strict=True))
        report(
            f"One more change of {what}, after {_YOUNG} and {old_age:,}",
            f"{few:.1f} and {many:.1f} ms, {many / few:.2f} times",
        )


def _aged(database: Database, story: Story, index: int, steps: int, more: int) -> list[Observation]:
    """Records an object's first steps, and returns the changes of its next ones."""
    scene, start = Scene(), index * 10.0
    step = story(scene, f"object-{index}", start)
    times = [start + 30 * (1 + each) for each in range(steps + more)]
    for at in times:
        step(at)
    past = [observed(line) for line in scene.lines(until=times[steps])]
    for first in range(0, len(past), _BULK):
        record(database, "default", past[first : first + _BULK])
    return [observed(line) for line in scene.lines(since=times[steps])]


def _seconds(database: Database, change: Observation) -> float:
    began = time.perf_counter()
    record(database, "default", [change])
    return time.perf_counter() - began
