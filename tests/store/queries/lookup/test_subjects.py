"""From what a user types to what they mean."""

import pytest

from history.contract.objects.lookup import LOOKUP
from history.contract.objects.pods import PODS
from history.contract.objects.workloads import WORKLOADS
from history.errors import NotFoundError
from tests.support.builders import Scene, moment


@pytest.fixture
def stories(recording):
    return recording("stories-0.19")


def test_every_way_to_name_a_job_means_its_workload(stories):
    workload = stories.find("train")
    names = ["research/train", "job/train", "Jobs.batch/train", workload.name, f"wl/{workload.name}"]
    for name in [*names, workload.uid, workload.owner.uid]:
        assert stories.find(name) == workload
    assert workload.kind == "Workload"


def test_a_jobs_pod_has_a_story_of_its_own(stories):
    pod = stories.items(PODS, namespace="research")[0]
    assert stories.find(pod.name).uid == stories.find(f"po/{pod.name}").uid == pod.uid


def test_a_name_in_several_namespaces_lists_its_candidates(stories):
    found = stories.ask(LOOKUP, name="victim")
    assert found.match is None
    assert sorted(each.label for each in found.candidates) == ["manual/victim", "twice/victim"]
    assert stories.ask(LOOKUP, name="victim", namespace="twice").match.label == "twice/victim"


def test_a_namespace_may_be_named_like_a_kind(stories):
    assert (stories.find("pods/takeover").kind, stories.find("pods/takeover").name[:4]) == (
        "Workload",
        "job-",
    )


def test_a_deployment_is_found_even_if_no_replica_set_was_recorded(stories):
    assert stories.find("deployment/server").owner.name.startswith("server-")
    assert len(stories.items(WORKLOADS, name="server")) == 2


def test_at_chooses_the_life_of_that_moment(stories):
    found = stories.ask(LOOKUP, name="nightly")
    [first] = found.others
    assert stories.ask(LOOKUP, name="nightly", at=first.deleted_at).match == first


@pytest.mark.parametrize(
    "name", ["nothing", "rayjob/train", "prod/train", "gpu-0", "serve", "%", "a/b/train", "/"]
)
def test_what_is_no_job_is_not_found(stories, name):
    with pytest.raises(NotFoundError, match="is on record in any namespace"):
        stories.find(name)


def test_one_name_for_two_kinds_or_in_two_clusters_is_ambiguous(new_history):
    scene = Scene()
    for kind in ("Job", "RayJob"):
        scene.workload(scene.job("same", 0, kind), 0)
    recorded = new_history().load_lines(scene.lines())
    assert sorted(each.owner.kind for each in recorded.ask(LOOKUP, name="same").candidates) == [
        "Job",
        "RayJob",
    ]
    assert recorded.find("rayjob/same").owner.kind == "RayJob"
    recorded.load_lines(scene.lines(), cluster="other")
    assert sorted(each.cluster for each in recorded.ask(LOOKUP, name="job/same").candidates) == [
        "default",
        "other",
    ]
    assert recorded.ask(LOOKUP, name="job/same", cluster="other").match.cluster == "other"


def test_a_job_outside_kueue_has_a_timeline_of_its_pods(new_history):
    scene = Scene()
    job = scene.job("backup-1", 0, owner=Scene().job("backup", 0, "CronJob"))
    scene.pod("backup-1-a", 1, owner=job).schedule(2).run(3).exit(4, 1)
    recorded = new_history().load_lines(scene.lines())
    assert recorded.ask(LOOKUP, name="cj/backup", at=moment(9)).match.uid == job.uid
    assert [each.type for each in recorded.timeline("backup")] == ["scheduled", "running", "pod-failed"]
