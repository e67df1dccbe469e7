"""A job of thousands of Pods."""

import pytest

from history.contract.objects.pods import PODS
from tests.support.builders import Scene

POD_COUNT = 2000


def large_job():
    scene = Scene()
    job = scene.job("large")
    workload = scene.workload(job, 0, count=POD_COUNT).admit(1)
    for index in range(POD_COUNT):
        at = 2 + index / 10
        pod = scene.pod(f"large-{index}", at, owner=job)
        if index % 4 == 0:
            refusal = f"0/500 nodes are available: {index % 400} Insufficient cpu, 7 Too many pods."
            pod.refuse(at, refusal)
            scene.event(pod, at, "FailedScheduling", refusal, type_="Warning", series=True)
        pod.schedule(at + 1, f"node-{index % 500}").run(at + 2)
        scene.event(pod, at + 2, "Started", "Started container main", reporter="kubelet")
        pod.exit(at + 5, 1) if index % 10 == 0 else pod.exit(300)
    workload.finish(301)
    return scene


@pytest.mark.thorough
def test_its_timeline_fits_a_screen_and_still_counts_every_pod(new_history):
    recorded = new_history().load_lines(large_job().lines())
    timeline = recorded.timeline("large")
    assert len(timeline) <= 25
    totals = {
        type_: sum(each.count or 1 for each in timeline if each.type == type_)
        for type_ in ("unschedulable", "scheduled", "running", "pod-failed")
    }
    assert totals == {
        "unschedulable": POD_COUNT // 4,
        "scheduled": POD_COUNT,
        "running": POD_COUNT,
        "pod-failed": POD_COUNT // 10,
    }
    widest = max(timeline, key=lambda each: each.node_count or 0)
    assert (len(widest.nodes), widest.node_count) == (20, 500)
    assert len(recorded.items(PODS, workload_uid=recorded.find("large").uid)) == POD_COUNT
