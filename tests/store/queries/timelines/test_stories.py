"""Each story in the recordings' README, as its timeline tells it."""

import pytest

from history.contract.objects.lookup import LOOKUP
from history.contract.objects.pods import PODS
from history.contract.objects.timelines import POD_TIMELINE
from history.contract.objects.workloads import WORKLOAD
from tests.support.histories import STORIES

START = "quota-reserved admitted scheduled running"
PREEMPTED = "preempted evicted requeued"
# Whether Kueue looks at a requeued Workload before it fits again is a matter of timing, so `pending` is left
# out. An `event` goes by its reason.
PLOTS = {
    "serving/inference": "queued unschedulable scheduled running deleted",
    "wait/second": f"queued {START} finished",
    "wait/too-big": "queued",
    "wait/withdrawn": "queued deleted",
    "research/train": f"queued {START} {PREEMPTED} {START} finished deleted",
    "prod/hotfix": f"queued PreemptedWorkload {START} finished deleted",
    "twice/victim": f"queued {START} {PREEMPTED} {START} {PREEMPTED} {START} finished",
    "chain/b": f"queued PreemptedWorkload {START} {PREEMPTED} {START} finished",
    "many/big": f"queued {'PreemptedWorkload ' * 3}{START} finished",
    "starved/entitled": f"queued {START} finished",
    "manual/by-hand": "queued PreemptedWorkload quota-reserved admitted deleted",
    "reuse/nightly": f"queued {START} finished",
    "stuck/wrong-selector": "queued quota-reserved admitted unschedulable unschedulable evicted requeued "
    "quota-reserved admitted unschedulable deactivated evicted",
    "drain/interrupted": f"queued {START} evicted requeued {START} evicted requeued {START} finished",
    "paused/by-admin": f"queued {START} deactivated evicted reactivated requeued {START} finished",
    "paused/overtime": f"queued {START} deactivated evicted",
    "checked/retried": "queued quota-reserved AdmissionCheckRetry evicted requeued quota-reserved "
    "UpdatedAdmissionCheck AdmissionCheckReady admitted scheduled running finished",
    "checked/rejected": "queued quota-reserved AdmissionCheckRejected deactivated evicted",
    "late/lost": f"queued {START} finished",
    "shapes/partial": f"queued {START} finished",
    "shapes/shrinking": f"queued {START} QuotaReturned finished",
    "shapes/out-of-memory": f"queued {START} pod-failed finished",
    "pods/takeover": f"queued PreemptedWorkload PreemptedWorkload {START} finished",
    "node-level/displaced": f"queued {START} pod-disrupted scheduled running finished",
    **dict.fromkeys(
        ("trouble/drained", "trouble/tainted", "trouble/lost", "trouble/pressured"),
        f"queued {START} pod-disrupted finished",
    ),
    **dict.fromkeys(
        ("chain/a", "many/small-0", "many/small-2", "borrower/greedy", "best-effort/filler", "manual/victim"),
        f"queued {START} {PREEMPTED} {START} finished",
    ),
    **dict.fromkeys(
        ("chain/c", "lender/owner", "standard/urgent"), f"queued PreemptedWorkload {START} finished"
    ),
}
PREEMPTORS = {
    "research/train": [("prod/hotfix", "InClusterQueue")],
    "twice/victim": [("twice/first", "InClusterQueue"), ("twice/second", "InClusterQueue")],
    "chain/a": [("chain/b", "InClusterQueue")],
    "chain/b": [("chain/c", "InClusterQueue")],
    "many/small-1": [("many/big", "InClusterQueue")],
    "borrower/greedy": [("lender/owner", "InCohortReclamation")],
    "best-effort/filler": [("standard/urgent", "InCohortReclaimWhileBorrowing")],
    "manual/victim": [("manual/by-hand", "InClusterQueue")],
    "pods/ring": [("pods/takeover", "InClusterQueue")],
    "node-level/displaced": [("platform/critical-agent", "PreemptionByScheduler")],
}


@pytest.fixture(params=STORIES)
def stories(recording, request):
    return recording(request.param)


def entries(stories, name, type_):
    return [entry for entry in stories.timeline(name) if entry.type == type_]


def test_each_story_has_its_plot_and_nothing_else(stories):
    def plot(name):
        told = [each for each in stories.timeline(name) if each.type != "pending"]
        return " ".join(each.reason if each.type == "event" else each.type for each in told)

    assert {name: plot(name) for name in PLOTS} == PLOTS


def test_each_victim_names_its_preemptors_in_order(stories):
    def preemptors(name):
        told = [each for each in stories.timeline(name) if each.preemptor and each.type != "evicted"]
        return [(each.preemptor.label, each.reason) for each in told]

    assert {name: preemptors(name) for name in PREEMPTORS} == PREEMPTORS


def test_a_deleted_preemptor_keeps_its_job_queue_and_priority(stories):
    [entry] = entries(stories, "research/train", "preempted")
    preemptor = entry.preemptor
    assert (preemptor.owner.api_version, preemptor.owner.kind) == ("batch/v1", "Job")
    assert preemptor.cluster_queue == "shared"
    assert preemptor.priority > entry.object.priority
    assert preemptor.deleted_at > entry.at
    assert stories.workload("prod/hotfix").outcome == "succeeded"


def test_a_preemptor_names_every_victim(stories):
    victims = [each.victim.label for each in stories.timeline("many/big") if each.victim]
    assert sorted(victims) == ["many/small-0", "many/small-1", "many/small-2"]
    [victim] = [each.victim for each in stories.timeline("platform/critical-agent") if each.victim]
    assert victim.owner.name == "displaced"


def test_a_wait_tells_each_reason_once(stories):
    def reasons(name):
        return [each.message for each in entries(stories, name, "pending")]

    [second], [too_big], (missing, too_much) = map(reasons, ("wait/second", "wait/too-big", "late/lost"))
    assert second.endswith("cpu in flavor default, 1 more needed")
    assert "maximum capacity" in too_big
    assert missing == "LocalQueue typo doesn't exist"
    assert "maximum capacity" in too_much
    assert stories.workload("wait/too-big").cause == "exceeds-quota"
    assert stories.workload("wait/withdrawn").outcome == "withdrawn"
    assert 23 < stories.workload("starved/entitled").attempts[0].wait_seconds < 26


def test_repeats_fold_into_a_count(stories):
    [refusal] = entries(stories, "serving/inference", "unschedulable")
    assert refusal.count == 4
    assert "3 Insufficient memory" in refusal.message
    [scheduled] = entries(stories, "wait/second", "scheduled")
    assert scheduled.count == 3


def test_each_eviction_gives_its_cause(stories):
    def reasons(name):
        return [each.reason for each in stories.timeline(name) if each.type in ("evicted", "pod-disrupted")]

    expected = {
        "drain/interrupted": ["ClusterQueueStopped", "LocalQueueStopped"],
        "stuck/wrong-selector": ["PodsReadyTimeout", "DeactivatedDueToRequeuingLimitExceeded"],
        "paused/overtime": ["DeactivatedDueToMaximumExecutionTimeExceeded"],
        "checked/rejected": ["DeactivatedDueToAdmissionCheck"],
        "trouble/drained": ["EvictionByEvictionAPI"],
        "trouble/tainted": ["DeletionByTaintManager"],
        "trouble/lost": ["DeletionByPodGC"],
        "trouble/pressured": ["TerminationByKubelet"],
    }
    assert {name: reasons(name) for name in expected} == expected


def test_the_shape_of_a_job_shows(stories):
    assert entries(stories, "shapes/partial", "quota-reserved")[0].message.endswith("for 4 of its 6 Pods")
    assert entries(stories, "shapes/shrinking", "event")[0].count >= 3
    assert entries(stories, "shapes/out-of-memory", "pod-failed")[0].reason == "OOMKilled"
    assert stories.workload("shapes/out-of-memory").outcome == "failed"
    queued = stories.timeline("wait/second")[0].message
    assert queued.startswith("In LocalQueue main with priority 0, for 3 Pods: 3 cpu")


@pytest.mark.parametrize(("name", "newest"), [("reuse/nightly", "succeeded"), ("pods/server", None)])
def test_a_name_with_two_lives_means_the_newest_and_notes_the_preempted_one(stories, name, newest):
    found = stories.ask(LOOKUP, name=name)
    first, second = (stories.ask(WORKLOAD, uid=each.uid) for each in (*found.others, found.match))
    assert (first.eviction_count, first.outcome) == (1, "withdrawn")
    assert (second.eviction_count, second.outcome) == (0, newest)


def test_attempts_have_their_waits_nodes_and_endings(stories):
    first, second = stories.workload("research/train").attempts
    assert (first.ending, first.reason, second.ending) == ("evicted", "Preempted", "succeeded")
    assert first.reserved_at <= first.admitted_at < first.running_at < first.ended_at == second.queued_at
    assert second.wait_seconds > 5
    assert (len(first.nodes), len(second.nodes), first.flavors) == (2, 2, ["default"])


def test_a_pod_says_that_it_was_stopped_because_its_workload_was_preempted(stories):
    pods = stories.items(PODS, workload_uid=stories.find("chain/a").uid)
    survivor, stopped = (stories.items(POD_TIMELINE, uid=pod.uid) for pod in pods)
    assert [each.preemptor.label for each in stopped if each.type == "preempted"] == ["chain/b"]
    assert not any(each.preemptor for each in survivor)
    assert [pod.state for pod in pods] == ["succeeded", "deleted"]
