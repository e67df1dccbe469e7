from collections import Counter

import pytest

from history.contract.decisions.evictions import EVICTIONS
from history.contract.reports.fairness import FAIRNESS
from history.contract.reports.goodput import GOODPUT, goodput_to_csv
from history.contract.reports.preemptions import PREEMPTION_REPORT
from history.contract.reports.usage import USAGE
from history.reports.charges.goodput import PARTS
from store.queries.catalog import History
from tests.support.accounts import GPU, Teams, Tenant, totals
from tests.support.builders import moment


def parts(report):
    return {
        row["ownerName"]: {name.removesuffix("ResourceSeconds"): row[name] for name in PARTS if row[name]}
        for row in report.items
    }


def test_quota_goes_to_how_its_attempt_had_ended_when_the_window_did(new_history):
    scene = Teams()
    scene.hold("a", 2, 10, 30, name="done")
    scene.hold("a", 1, 10, name="failed").finish(20, "Failed")
    scene.hold("a", 1, 10, name="deleted").delete(25)
    scene.hold("a", 1, 10, name="running")
    scene.hold("a", 1, 10, name="twice").evict(20).release(25).admit(50, "a").finish(60)
    scene.hold("a", 1, 10, name="stopping").evict(90, "ClusterQueueStopped")
    history = new_history().load_lines(scene.ending(100))

    report = history.ask(GOODPUT, group_by="workload", until=moment(100))
    assert parts(report) == {
        "done": {"completed": 40},
        "failed": {"failed": 10},
        "deleted": {"failed": 15},
        "running": {"open": 90},
        "twice": {"interrupted": 15, "completed": 10},
        "stopping": {"interrupted": 90},
    }
    [row] = history.ask(GOODPUT, until=moment(100)).items
    assert row["interruptedByCause"] == {"ClusterQueueStopped": 90, "PodsReadyTimeout": 15}
    assert (row["withdrawnResourceSeconds"], row["idleResourceSeconds"]) == (15, None)
    assert "lostByCause.PodsReadyTimeout" in goodput_to_csv(report).splitlines()[0]
    early = parts(history.ask(GOODPUT, group_by="workload", until=moment(22)))
    assert (early["done"], early["twice"]) == ({"open": 24}, {"interrupted": 12})


@pytest.mark.parametrize("name", ["busy-0.19", "stories-0.19"])
def test_the_parts_add_up_to_usage_and_the_lost_time_to_that_of_the_evictions(recording, name):
    history = recording(name)
    goodput, usage = (history.ask(each, group_by="namespace", step="hour") for each in (GOODPUT, USAGE))
    for row, held in zip(goodput.items, usage.items, strict=True):
        assert sum(row[name] for name in PARTS) == pytest.approx(held["resourceSeconds"])
        assert row["idleResourceSeconds"] == pytest.approx(held["idleResourceSeconds"])
    lost, idle = Counter(), Counter()
    for each in history.items(EVICTIONS, by="kueue"):
        lost.update(each.lost.resource_seconds if each.lost else {})
        idle.update(each.lost.idle_resource_seconds if each.lost else {})
    assert lost[GPU] > 0
    assert totals(goodput, "lostResourceSeconds", "resource") == pytest.approx(lost)
    ran = {resource: lost[resource] - idle[resource] for resource in lost}
    assert totals(goodput, "interruptedResourceSeconds", "resource") == pytest.approx(ran)
    preempted = Counter()
    for row in goodput.items:
        preempted[row["resource"]] += row["lostByCause"].get("Preempted", 0)
    assert history.ask(PREEMPTION_REPORT).totals.lost_resource_seconds == pytest.approx(+preempted)


def test_all_who_hold_a_quota_share_in_what_its_queue_borrows(new_history):
    scene = Teams()
    scene.team("a", gpus=4)
    scene.hold("a", 2, 10, 50, name="first")
    scene.hold("a", 6, 20, 30, name="second")
    scene.hold("unrecorded", 1, 10, 20, name="third")
    history = new_history().load_lines(scene.ending(100))
    split = {
        row["ownerName"]: (row["ownResourceSeconds"], row["borrowedResourceSeconds"])
        for row in history.ask(USAGE, group_by="workload").items
    }
    assert split == {"first": (70, 10), "second": (30, 30), "third": (None, None)}
    [row] = History(history.database, Tenant("a")).ask(USAGE, USAGE.query()).items
    assert (row["resourceSeconds"], row["borrowedResourceSeconds"]) == (140, None)


def test_usage_borrows_what_the_fairness_report_says(recording):
    history, keys = recording("busy-0.19"), ("clusterQueue", "flavor", "resource")
    usage = history.ask(USAGE, group_by="clusterQueue,flavor,priorityClass")
    expected = {
        key: each for key, each in totals(history.ask(FAIRNESS), "borrowedSeconds", *keys).items() if each
    }
    found = {key: each for key, each in totals(usage, "borrowedResourceSeconds", *keys).items() if each}
    assert len(expected) > 3
    assert found == pytest.approx(expected)
