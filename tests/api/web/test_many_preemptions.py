"""A Workload that was preempted more often than one page holds."""

import pytest

from history.contract.decisions.evictions import PREEMPTIONS
from history.contract.decisions.why import WORKLOAD_WHY
from history.contract.objects.timelines import WORKLOAD_TIMELINE
from history.contract.objects.workloads import WORKLOAD
from tests.support.builders import Scene, moment, stamp
from tests.support.commands import run_json
from tests.support.pages import read, reader_of

TIMES = range(10, 1060, 10)


@pytest.fixture
def thrashed(new_history):
    scene = Scene()
    victim, urgent = scene.workload(scene.job("victim")), scene.workload(scene.job("urgent"), priority=10)
    for at in TIMES:
        victim.admit(at - 5).preempt(at, by=urgent).release(at + 1)
    return new_history().load_lines(scene.lines()), victim.uid


def pages(recorded, question, **parameters):
    found = [recorded.ask(question, **parameters)]
    while found[-1].next_cursor:
        found.append(recorded.ask(question, cursor=found[-1].next_cursor, **parameters))
    assert len(found) > 1
    return [item for page in found for item in page.items]


def test_each_preemption_is_listed_counted_and_drawn_once(thrashed):
    recorded, uid = thrashed
    assert [each.at for each in pages(recorded, PREEMPTIONS, victim=uid)] == [moment(at) for at in TIMES][
        ::-1
    ]
    entries = pages(recorded, WORKLOAD_TIMELINE, uid=uid, limit=100)
    assert [each.at for each in entries if each.type == "evicted"] == [moment(at) for at in TIMES]
    for question in (WORKLOAD, WORKLOAD_WHY):
        assert recorded.ask(question, uid=uid).eviction_count == len(TIMES)
    assert len(run_json("preemptions", "--victim", uid, "--database-url", recorded.url)["items"]) == len(
        TIMES
    )

    with reader_of(recorded) as client:
        whole = read(client, f"/workloads/{uid}")
        assert "These are the last 50. See all" in whole.text
        first_three = read(client, f"/workloads/{uid}?since={stamp(0)}&until={stamp(35)}")
        marks = [
            each for each in first_three.all("a") if each.get("aria-label", "").startswith("Preempted by")
        ]
        assert len(marks) == 3
