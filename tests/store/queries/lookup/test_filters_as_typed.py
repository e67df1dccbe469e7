"""A filter finds what is on record, in each of the ways in which people write it."""

import pytest

from history.contract.decisions.admissions import ADMISSIONS
from history.contract.decisions.evictions import EVICTIONS
from history.contract.objects.events import EVENTS
from history.contract.objects.pods import PODS
from history.contract.objects.workloads import WORKLOADS
from history.contract.reports.usage import USAGE
from history.errors import NotFoundError
from tests.support.builders import Scene


@pytest.fixture
def stories(recording):
    return recording("stories-0.19")


@pytest.mark.parametrize(
    ("question", "field", "typed", "plain"),
    [
        (PODS, "name", "serving/inference", ["inference"]),
        (PODS, "name", "pod/inference", ["inference"]),
        (EVENTS, "name", "serving/inference", ["inference"]),
        (WORKLOADS, "name", "research/train", ["train"]),
        (WORKLOADS, "cluster_queue", "shared, wait", ["shared", "wait"]),
        (ADMISSIONS, "cluster_queue", "shared,wait", ["shared", "wait"]),
        (EVICTIONS, "cluster_queue", "shared,trouble", ["shared", "trouble"]),
        (EVICTIONS, "preemptor_cluster_queue", "shared,many", ["shared", "many"]),
        (EVICTIONS, "reason", "preempted", ["Preempted"]),
        (EVICTIONS, "reason", "incohortreclamation,deactivated", ["InCohortReclamation", "Deactivated"]),
        (EVENTS, "reason", "failedscheduling", ["FailedScheduling"]),
        (PODS, "reason", "oomkilled,deletionbypodgc", ["OOMKilled", "DeletionByPodGC"]),
    ],
)
def test_another_way_to_write_it_finds_the_same(stories, question, field, typed, plain):
    parts = [stories.items(question, **{field: each}) for each in plain]
    assert all(parts)
    found = stories.items(question, **{field: typed})
    assert sorted(map(repr, found)) == sorted(repr(each) for part in parts for each in part)


def test_a_prefix_narrows_and_a_misspelt_queue_among_several_is_refused(stories):
    assert not stories.items(EVENTS, name="research/inference")
    with pytest.raises(NotFoundError, match="research/inference"):
        stories.items(PODS, name="research/inference")
    for question in (EVICTIONS, ADMISSIONS):
        with pytest.raises(NotFoundError, match="'wiat'"):
            stories.items(question, cluster_queue="shared,wiat")


def test_a_jobs_name_finds_its_pods_and_a_pods_name_none_of_its_group(stories):
    own = stories.items(PODS, workload_uid=stories.find("research/train").uid)
    assert own
    assert stories.items(PODS, name="research/train") == own
    member, *others = stories.items(PODS, workload_uid=stories.find("pods/ring").uid)
    assert others
    assert stories.items(PODS, name=f"pods/{member.name}") == [member]


def test_outcomes_are_states_too(stories):
    everything = stories.items(WORKLOADS, jobs=True)
    for outcome in ("succeeded", "failed"):
        found = stories.items(WORKLOADS, state=outcome, jobs=True)
        assert found
        assert found == [each for each in everything if each.outcome == outcome]
    failed = stories.workload("shapes/out-of-memory")
    assert failed.uid in [each.uid for each in found]
    assert not stories.items(WORKLOADS, name="out-of-memory", state="failed", at=failed.created_at)
    assert stories.items(PODS, state="failed") == stories.items(PODS, reason="OOMKilled")
    assert [each.workload.uid for each in stories.items(PODS, state="failed")] == [failed.uid]


def test_a_pod_is_found_by_the_reason_of_a_crash_that_it_survived(new_history):
    scene, history = Scene(), new_history()
    scene.pod("calm").schedule(1).run(2).exit(40)
    pod = scene.pod("leaky").schedule(1).run(2)
    pod.exit(10, 1, "Error", restart=True).exit(20, 137, "OOMKilled", restart=True)
    pod.exit(30, 1, "Error", restart=True)
    for second in range(0, 50, 10):
        history.load_lines(scene.lines(until=second + 10))
    assert [each.name for each in history.items(PODS, reason="OOMKilled")] == ["leaky"]


def test_a_resource_without_its_domain_is_pointed_to_its_whole_name(stories):
    with pytest.raises(NotFoundError, match=r"similar: nvidia\.com/gpu$"):
        stories.ask(USAGE, resource="GPU")


def test_a_reason_that_has_not_come_up_gives_an_empty_list(stories):
    assert not stories.items(EVENTS, reason="FailedAttachVolume,NodeHasDiskPressure")
    assert not stories.items(EVICTIONS, reason="FailedScheduling")
