"""An answer about a moment or a closed window tells nothing later."""

import json
import random
import re
from datetime import datetime, timedelta

import msgspec
import pytest

from history.contract.decisions.evictions import PREEMPTIONS
from history.contract.decisions.why import WORKLOAD_WHY
from history.contract.objects.lookup import LOOKUP
from history.contract.objects.queues import CLUSTER_QUEUES, COHORTS, LOCAL_QUEUES, RESOURCE_FLAVORS
from history.contract.objects.workloads import WORKLOAD_PHASES, WORKLOADS
from history.contract.reports.starvation import STARVATION
from history.contract.reports.usage import USAGE
from history.contract.reports.waits import WAITS
from tests.compatibility.answers import differences
from tests.support.accounts import Teams, short_of, totals
from tests.support.builders import Scene, moment, seconds
from tests.support.histories import watch_lines

LISTS = WORKLOADS, WORKLOAD_PHASES, CLUSTER_QUEUES, COHORTS, LOCAL_QUEUES, RESOURCE_FLAVORS
_STAMP = re.compile(rb'(?:Time|Timestamp|At)": ?"(20[^"]*)"')


def answers_at(recorded, at, uids):
    """Less the coverage, which says how far the record goes."""
    found = {question.path: recorded.items(question, at=at) for question in LISTS}
    for uid in uids:
        found[uid] = [recorded.ask(WORKLOAD_WHY, uid=uid, at=at), recorded.ask(LOOKUP, name=uid, at=at)]
    found = msgspec.to_builtins(found)
    for uid in uids:
        del found[uid][0]["coverage"]
    return found


def observed_at(line):
    return datetime.fromisoformat(json.loads(line)["observedAt"])


def moments_with_nothing_on_its_way(lines):
    """Positions such that no line after one brings news from before it.

    A change is observed a little after its timestamp, and until then it is no later history but missing.
    """
    times, known = list(map(observed_at, lines)), set()
    news = []
    for line, at in zip(lines, times, strict=True):
        uid = json.loads(line)["object"]["metadata"].get("uid")
        stamps = {(uid, stamp) for stamp in _STAMP.findall(line)} - known
        known |= stamps
        dated = (datetime.fromisoformat(stamp.decode()) for _, stamp in stamps)
        news.append(min((each for each in dated if at - each >= timedelta(seconds=1)), default=at))
    earliest, quiet = times[-1], []
    for position in reversed(range(len(lines) - 1)):
        earliest = min(earliest, news[position + 1])
        if times[position] < earliest:
            quiet.append(position)
    return quiet


@pytest.mark.parametrize(("name", "samples"), [("stories-0.19", 5), ("stories-0.10", 3), ("busy-0.19", 2)])
@pytest.mark.thorough("busy", "0.10")
def test_an_answer_at_a_moment_is_the_same_without_later_history(recording, new_history, name, samples):
    lines, chance = watch_lines(name), random.Random(3)
    whole, so_far = recording(name), new_history()
    quiet = [each for each in moments_with_nothing_on_its_way(lines) if each > len(lines) // 10]
    for position in sorted(chance.sample(quiet, samples)):
        # From the start each time: a piece from the middle lacks Workloads that its queues count.
        so_far.load_lines(lines[: position + 1])
        at = observed_at(lines[position])
        alive = [each.uid for each in whole.items(WORKLOADS, at=at)]
        uids = chance.sample(alive, min(len(alive), 3))
        assert alive
        found = differences(answers_at(so_far, at, uids), answers_at(whole, at, uids))
        assert [each[:3] for each in found] == [], at


def test_attempts_and_evictions_are_counted_up_to_then(recording):
    stories, asked = recording("stories-0.19"), {"name": "victim", "namespace": "twice"}
    [then] = stories.items(WORKLOADS, at=datetime.fromisoformat("2026-12-25T10:54:14Z"), **asked)
    [last] = stories.items(WORKLOADS, **asked)
    assert [(each.attempt_count, each.eviction_count) for each in (then, last)] == [(1, 0), (3, 2)]


@pytest.fixture
def moved(new_history):
    scene = Teams()
    scene.team("a")
    scene.local_queue("other", cluster_queue="b", namespace="a")
    workload = scene.submit("a", 0, name="job", priority=1).wait(0)
    workload.edit(50, priority=9, queueName="other").admit(80, "b")
    return new_history().load_lines(scene.ending(100))


def test_queue_and_priority_are_those_of_then(moved):
    def listed(at, **filters):
        found = moved.items(WORKLOADS, at=moment(at), **filters)
        return [(each.local_queue, each.cluster_queue, each.priority) for each in found]

    assert [listed(49), listed(50)] == [[("main", "a", 1)], [("other", "b", 9)]]
    assert listed(49, cluster_queue="a") == listed(49, local_queue="main") == listed(49)
    assert listed(49, cluster_queue="b") == listed(49, local_queue="other") == []
    pending = {each.name: each.pending_workloads for each in moved.items(LOCAL_QUEUES, at=moment(49))}
    assert pending == {"main": 1, "other": 0}


def test_a_later_move_does_not_rewrite_who_waited_in_a_closed_window(moved):
    report = moved.ask(WAITS, until=moment(40), group_by="clusterQueue,localQueue")
    assert totals(report, "waiting", "clusterQueue", "localQueue") == {("a", "main"): 1}


def test_usage_is_split_where_a_running_job_is_relabelled(new_history):
    scene = Scene()
    job = scene.job("job", labels={"team": "a"})
    workload = scene.workload(job).admit(0)
    job.metadata["labels"] = {"team": "b"}
    job.write(30)
    workload.metadata["labels"]["team"] = "c"
    workload.write(70).finish(100)
    recorded = new_history().load_lines(scene.lines())
    billed = totals(recorded.ask(USAGE, group_by="label:team"), "resourceSeconds", "label:team")
    assert billed == {"a": 30, "b": 40, "c": 30}
    for window, teams in (
        ({}, "c"),
        ({"until": moment(30)}, "a"),
        ({"since": moment(30)}, "bc"),
        ({"at": moment(69)}, "b"),
    ):
        assert (
            "".join(t for t in "abc" if recorded.items(WORKLOADS, label_selector=f"team={t}", **window))
            == teams
        )


def test_the_head_of_a_strict_queue_goes_by_the_priority_of_then(new_history):
    scene = Teams()
    scene.team("a", queueingStrategy="StrictFIFO")
    scene.team("b")
    scene.hold("b", 8, 0, 100)
    scene.submit("a", 1, gpus=6, name="too-big", priority=5).wait(1, short_of("default"))
    scene.submit("a", 2, gpus=2, name="small", priority=1).wait(2, short_of("default")).edit(60, priority=9)
    episodes = new_history().load_lines(scene.ending(100)).ask(STARVATION).items
    assert [(seconds(each.start), seconds(each.end)) for each in episodes] == [(60, 100)]


def test_a_preemptor_is_shown_with_the_priority_that_it_had(new_history):
    scene = Scene()
    urgent = scene.workload(scene.job("urgent", 2), 2, priority=1)
    scene.workload(scene.job("victim"), priority=5).admit(1).preempt(10, by=urgent)
    urgent.edit(100, priority=9)
    [preemption] = new_history().load_lines(scene.lines()).items(PREEMPTIONS)
    assert (preemption.victim.priority, preemption.preemptor.priority) == (5, 1)
