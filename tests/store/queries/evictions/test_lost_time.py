"""What each eviction cost, and evictions by label."""

import pytest

from history.contract.decisions.evictions import EVICTIONS, LostTime
from history.contract.reports.usage import USAGE
from history.reports.wording.amounts import format_lost
from tests.support.builders import Scene

GPU = "nvidia.com/gpu"


def test_an_eviction_loses_its_own_attempt_and_no_more(new_history):
    scene = Scene()
    job = scene.job("train", labels={"user": "ada"})
    workload = scene.workload(job, count=2, requests={GPU: 2}).admit(10)
    scene.pod("train-0", 10, owner=job).schedule(11).run(15).delete(40)
    workload.evict(38).release(40).admit(50)
    job.metadata["labels"] = {"user": "bob"}
    job.write(55)
    drained = scene.pod("train-1", 50, owner=job, requests={GPU: 2}).schedule(51).run(52)
    drained.disrupt(60, "EvictionByEvictionAPI").delete(61)
    workload.evict(69).release(70).admit(80).evict(89).finish(90)
    history = new_history().load_lines(scene.lines())
    assert [each.lost for each in history.items(EVICTIONS)][::-1] == [
        LostTime({GPU: 4 * 30}, {GPU: 4 * 5}, {}),
        LostTime({GPU: 2 * 10}, {GPU: 2 * 1}, {}),
        LostTime({GPU: 4 * 20}, {GPU: 4 * 11}, {}),
        # It finished before it could be stopped.
        LostTime({}, {}, {}),
    ]

    def victims(selector):
        return [
            each.attempt or each.victim.name for each in history.items(EVICTIONS, label_selector=selector)
        ]

    assert victims("user=ada") == [1]
    assert victims("user!=ada") == victims("user in (bob)") == [3, 2, "train-1"]
    assert victims("!user") == []


def test_a_job_that_never_finished_lost_all_that_it_used(recording):
    history = recording("stories-0.19")
    lost = [each.lost for each in history.items(EVICTIONS, namespace="stuck")]
    used = history.ask(USAGE, namespace="stuck", resource="cpu").items[0]
    assert len(lost) > 1
    for name, figure in (
        ("resourceSeconds", "resource_seconds"),
        ("idleResourceSeconds", "idle_resource_seconds"),
    ):
        assert sum(getattr(each, figure).get("cpu", 0) for each in lost) == pytest.approx(used[name])


def test_lost_time_is_told_in_the_scarcest_resource_and_as_a_range_in_a_gap():
    assert format_lost(LostTime({"cpu": 9e4, GPU: 7200}, None, {})) == "2.000 GPU-hours"
    assert format_lost(LostTime({GPU: 7200}, None, {GPU: 3600})) == "2.000 to 3.000 GPU-hours"
