"""A victim finds its preemptor in every form of message, and each eviction counts once."""

import json

import pytest

from history.contract.decisions.evictions import EVICTIONS, PREEMPTIONS
from history.kubernetes.messages.eviction import reason_from_message
from tests.support.builders import Scene, preemption_message, seconds
from tests.support.histories import CASES, RECORDINGS
from tests.support.snapshots import in_any_order

START = "Preempted to accommodate a workload (UID: {uid}"
PATHS = "; preemptor path: /org/prod; preemptee path: /org/main"
PRIORITIES = (
    "; preemptor effective priority: 90 (base: 80, boost: 10)"
    "; preemptee effective priority: -3 (base: -3, boost: 0)"
)
WITH_JOB = START + ", JobUID: {job}) due to reclamation within the cohort"
# By release: the condition's message, the Preempted condition's reason, and what the Event says instead.
FORMS = {
    "v0-6": (
        "Preempted to accommodate a higher priority Workload",
        None,
        "Preempted by another workload in the cohort",
    ),
    "v0-7": (START + ") in the cohort", "InCohort", None),
    "v0-8": (START + ") due to fair sharing within the cohort", "InCohortFairSharing", None),
    "v0-11": (WITH_JOB + " while borrowing", "InCohortReclaimWhileBorrowing", None),
    "v0-12": (START + ", JobUID: UNKNOWN) due to UNKNOWN", "", None),
    "v0-15": (WITH_JOB + PATHS, "InCohortReclamation", None),
    "v0-17": (WITH_JOB + PATHS, "InCohortReclamation", WITH_JOB + PATHS + PRIORITIES),
}
SCHEDULER = "default-scheduler: preempting to accommodate a higher priority pod"
TIMEOUT = "Exceeded the PodsReady timeout team/job"


def evictions(recorded, **filters):
    return recorded.items(EVICTIONS, **filters)[::-1]


def rivals(scene):
    victim = scene.workload(scene.job("victim"), 0).admit(1)
    return victim, scene.workload(scene.job("urgent", 5, namespace="prod"), 5, priority=80)


def test_every_release_of_kueue_links_as_far_as_its_message_allows(new_history):
    scene = Scene()
    job = scene.job("urgent", 5, "RayJob", namespace="prod")
    preemptor = scene.workload(job, 5, priority=80).admit(8, "prod").delete(9)
    for name, (condition, reason, event) in FORMS.items():
        victim = scene.workload(scene.job(name), 0).admit(1)
        message, event = (
            each.format(uid=preemptor.uid, job=job.uid) for each in (condition, event or condition)
        )
        if reason is not None:
            victim.set(6, "Preempted", True, reason, message)
        victim.set(6, "Evicted", True, "Preempted", message).write(6)
        scene.event(victim, 7, "Preempted", event)
    found = evictions(in_any_order(new_history, scene.lines()))
    by_name = {each.victim.owner.name: each for each in found}
    assert len(found) == len(by_name) == len(FORMS)
    oldest = by_name.pop("v0-6")
    assert (oldest.preemptor.resolution, oldest.preemption_reason) == ("unknown", "InCohort")
    for name, each in by_name.items():
        who = each.preemptor
        assert (who.label, who.owner.kind, who.owner.api_version) == ("prod/urgent", "RayJob", "ray.io/v1")
        assert (who.cluster_queue, each.preemption_reason) == ("prod", FORMS[name][1] or None)
    newest = by_name["v0-17"]
    assert (newest.preemptor_path, newest.victim_path) == ("/org/prod", "/org/main")
    assert (newest.preemptor.priority, newest.victim.priority) == (90, -3)
    assert (by_name["v0-15"].preemptor.priority, by_name["v0-15"].victim.priority) == (80, 0)


def test_the_published_messages_mean_what_they_are_said_to(new_history):
    samples = json.loads((RECORDINGS / "messages.json").read_text())["evicted"]
    scene = Scene()
    for index, sample in enumerate(samples):
        reason = "Preempted" if sample["preemption"] else "FlavorMigration"
        scene.workload(scene.job(f"job-{index}"), 0).admit(1).evict(2 + index, reason, sample["message"])
    for sample, found in zip(samples, evictions(new_history().load_lines(scene.lines())), strict=True):
        assert (found.preemptor is not None) == sample["preemption"]
        assert (found.preemptor and found.preemptor.uid) == sample.get("preemptorUid")
        assert found.preemption_reason == sample.get("reason", found.preemption_reason)
        if "preemptorPriority" in sample:
            assert found.preemptor.priority == sample["preemptorPriority"]
            assert found.victim.priority == sample["victimPriority"]


def test_a_preemptor_whose_workload_was_missed_is_known_by_its_job(new_history):
    scene = Scene()
    job = scene.job("urgent", 5, namespace="prod")
    scene.workload(scene.job("victim"), 0).admit(1).preempt(6, by=Scene().workload(job, 5))
    [found] = evictions(new_history().load_lines(scene.lines()))
    assert (found.preemptor.label, found.preemptor.resolution) == ("prod/urgent", "named")
    assert (found.preemptor.owner.kind, found.preemptor.owner.api_version) == ("Job", "batch/v1")


def test_every_release_of_the_scheduler_links_its_victim(new_history):
    scene = Scene()
    preemptor = scene.pod("agent", 5, namespace="platform", spec={"priority": 1000}).delete(20)
    forms = {
        "by-name": ("Preempted by platform/agent on node n1", preemptor),
        "nameless": ("Preempted by a pod on node n1", preemptor),
        "by-uid": (f"Preempted by pod {preemptor.uid} on node n1", None),
    }
    for name, (message, related) in forms.items():
        victim = scene.pod(name, 0).schedule(1, "n1").run(2).disrupt(6, "PreemptionByScheduler", SCHEDULER)
        scene.event(victim, 6.1, "Preempted", message, related=related, series=True)
    # Before 1.26 the victim got no condition.
    oldest = scene.pod("no-condition", 0).schedule(1, "n1").terminate(6).delete(7)
    scene.event(oldest, 6.1, "Preempted", forms["by-name"][0], related=preemptor, series=True)
    found = evictions(in_any_order(new_history, scene.lines()))
    assert sorted(each.victim.name for each in found) == sorted([*forms, "no-condition"])
    told = {(each.by, each.preemptor.label, each.preemptor.priority, *each.nodes) for each in found}
    assert told == {("scheduler", "platform/agent", 1000, "n1")}


def test_an_event_that_counts_two_evictions_pairs_with_both(new_history):
    scene = Scene()
    victim, preemptor = rivals(scene)
    victim.preempt(6, by=preemptor).release(7).admit(8).preempt(9, by=preemptor).release(10)
    for reason in ("Preempted", "EvictedDueToPreempted"):
        scene.event(victim, 7.2, reason, preemption_message(preemptor)).repeat(10.2)
    found = evictions(in_any_order(new_history, scene.lines()))
    assert [(seconds(each.at), each.attempt) for each in found] == [(6, 1), (9, 2)]


def test_the_case_of_a_preemption_that_is_announced_thrice(new_history):
    [found] = new_history().load(CASES / "repeated-preempted-event.jsonl").items(PREEMPTIONS)
    assert (found.victim.label, found.preemptor.label) == ("vision/resnet-sweep", "vision/release-eval")


@pytest.mark.parametrize("kinds", [("Workload", "Event"), ("Event",)])
def test_a_preemption_that_is_announced_again_is_another_only_after_an_admission(new_history, kinds):
    scene = Scene()
    victim, preemptor = rivals(scene)
    victim.preempt(6, by=preemptor).release(40).admit(50).preempt(60, by=preemptor)
    scene.event(victim, 1, "QuotaReserved", "Quota reserved in ClusterQueue main").repeat(50)
    scene.event(victim, 6, "Preempted", preemption_message(preemptor)).repeat(14).repeat(30).repeat(
        60
    ).repeat(70)
    lines = [each for each in scene.lines() if each["object"]["kind"] in kinds]
    assert [seconds(each.at) for each in evictions(in_any_order(new_history, lines))] == [6, 60]


def test_a_second_preemptor_of_a_workload_that_is_stopping_evicts_nothing(new_history):
    scene = Scene()
    victim, preemptor = rivals(scene)
    victim.preempt(6, by=preemptor).release(40)
    scene.event(victim, 20, "Preempted", preemption_message(scene.workload(None, 19, name="late")))
    assert [each.preemptor.uid for each in evictions(new_history().load_lines(scene.lines()))] == [
        preemptor.uid
    ]


def test_an_event_made_again_after_it_expired_adds_no_eviction(new_history):
    scene = Scene()
    workload = scene.workload(scene.job("job"), 0).admit(1).evict(10, message=TIMEOUT).release(11)
    event = scene.event(workload, 10, "EvictedDueToPodsReadyTimeout", TIMEOUT).delete(3610)
    workload.requeue(5000).admit(5001).evict(5010, message=TIMEOUT)
    event.metadata["uid"] = "made-again"
    event.repeat(5010)
    assert [seconds(each.at) for each in evictions(in_any_order(new_history, scene.lines()))] == [10, 5010]


@pytest.mark.parametrize("skew", [-86400 * 30, -300, 300, 86400 * 30])
def test_a_preemption_counts_once_however_wrong_kueues_clock_is(new_history, skew):
    scene = Scene()
    victim, preemptor = rivals(scene)
    victim.set(6 + skew, "Evicted", True, "Preempted", preemption_message(preemptor)).write(6)
    event = Scene().event(victim, 6 + skew, "Preempted", preemption_message(preemptor))
    event.scene = scene
    event.write(6.1, "ADDED")
    [found] = evictions(new_history().load_lines(scene.lines()))
    assert found.preemptor.label == "prod/urgent"


def test_a_trace_that_an_old_release_stamps_again_is_no_new_preemption(new_history):
    scene = Scene()
    victim, preemptor = rivals(scene)
    victim.preempt(6, by=preemptor).release(7).admit(8).evict(9).release(10).requeue(11)
    victim.condition("Preempted")["status"] = "True"
    del victim.status["schedulingStats"]
    victim.admit(12)
    assert victim.condition("Preempted")["message"].startswith("Previously: Previously: ")
    found = evictions(new_history().load_lines(scene.lines()))
    assert [each.reason for each in found] == ["Preempted", "PodsReadyTimeout"]


@pytest.mark.parametrize("announced", [True, False])
def test_a_gang_that_preempts_a_pod_is_a_pod_group(new_history, announced):
    scene, gang = Scene(), Scene().thing("PodGroup", "gang")
    message = "default-scheduler: preempting to accommodate a higher priority podgroup"
    victim = scene.pod("victim").schedule(1).run(2).disrupt(5, "PreemptionByScheduler", message)
    if announced:
        scene.event(victim, 5, "Preempted", f"Preempted by podgroup {gang.uid} on node cluster", related=gang)
    [found] = new_history().load_lines(scene.lines()).items(PREEMPTIONS)
    assert (found.preemptor.kind, found.nodes) == ("PodGroup", ["node-1"])
    assert found.preemptor.label == ("team/gang" if announced else "an unrecorded PodGroup")


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        ("Workload was evicted as there was no replacement for unhealthy node(s): n1", "NodeFailures"),
        (
            "Workload eviction triggered due to multiple TAS assigned node failures, including: a",
            "NodeFailures",
        ),
        ("Admitted variant was evicted", "VariantEvicted"),
        ("No variant is running", "ConcurrentAdmission"),
        (
            "The workload is deactivated due to Evicted on manager: x",
            "DeactivatedDueToEvictedOnManagerCluster",
        ),
    ],
)
def test_an_eviction_known_only_by_its_old_message_has_its_reason(message, reason):
    assert reason_from_message(f"Previously: {message}") == reason
