"""What holds and stops Pods, where the recordings lack it."""

import re

import pytest

from history.why.pods.pods import MOST_READ
from tests.support.builders import KUEUE, Scene
from tests.support.explaining import cause, kinds, why

ZONE = "topology.kubernetes.io/zone"
NO_CPU = "0/2 nodes are available: 2 Insufficient cpu."


@pytest.fixture
def scene():
    scene = Scene()
    scene.cluster_queue(quota={"cpu": 4000})
    scene.local_queue()
    return scene


@pytest.fixture
def record(scene, new_history):
    def load(end=100):
        scene.local_queue("bystander", end)
        return new_history().load_lines(scene.lines())

    return load


def admitted(scene, name="train", count=1, **options):
    job = scene.job(name)
    return job, scene.workload(job, count=count, **options).admit(1)


def stall(pod, at, reason):
    pod.status["containerStatuses"] = [{"name": "main", "state": {"waiting": {"reason": reason}}}]
    return pod.write(at)


def test_room_is_what_pods_had_not_requested_at_that_moment(scene, record):
    for name, held in (("node-1", 6), ("node-2", 5)):
        scene.node(name)
        scene.pod(f"on-{name}", requests={"cpu": held}).schedule(1, name).run(1).exit(50)
    scene.pod("gone", requests={"cpu": 3}).schedule(1, "node-2").run(1).exit(5)
    scene.pod("wide", 10, requests={"cpu": 4}).refuse(10, NO_CPU).schedule(51).run(52)
    [lack] = why(record(), "wide").causes
    assert (lack.nodes, lack.requested, lack.available, lack.short, lack.current) == (2, 4, 3, 1, False)
    assert "Together they had 5 CPUs free." in lack.evidence
    assert lack.advice.startswith("Request at most 3 CPUs, wait")


def test_a_pod_larger_than_any_node_is_told_so(scene, record):
    scene.node("node-1")
    scene.node("node-2")
    scene.pod("huge", 10, requests={"cpu": 9}).refuse(10, NO_CPU)
    assert (
        "the Pod requests 9 CPUs, and the largest node that it may use has 8."
        in why(record(), "huge").summary
    )


def test_a_volumes_zone_and_binding_mode_come_from_the_record(scene, record):
    scene.node("node-1", labels={ZONE: "b"})
    terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}]
    scene.thing(
        "PersistentVolume",
        "pv-1",
        0,
        {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}},
        namespace="",
    )
    scene.thing("PersistentVolumeClaim", "data", 0, {"volumeName": "pv-1", "storageClassName": "fast"})
    scene.thing("StorageClass", "fast", namespace="")
    scene.written[-1][1]["object"].update(apiVersion="storage.k8s.io/v1", volumeBindingMode="Immediate")
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    scene.pod("reader", 5, spec={"volumes": volumes}).refuse(
        5, "0/1 nodes are available: 1 node(s) had volume node affinity conflict."
    )
    [away] = why(record(), "reader").causes
    assert away.summary == "1 node is outside its volume's zone (a)."
    assert re.search(
        f"pv-1, which needs a node with {ZONE}=a.* fast, has the binding mode Immediate", away.evidence[0]
    )
    assert "WaitForFirstConsumer" in away.advice


def test_a_tolerated_or_later_taint_is_not_blamed(scene, record):
    taints = [
        {"key": "spot", "effect": "NoSchedule"},
        {"key": "team", "value": "ads", "effect": "NoSchedule"},
    ]
    scene.node("node-1", taints=taints).edit(20, taints=[{"key": "later", "effect": "NoSchedule"}])
    tolerations = [{"key": "spot", "operator": "Exists"}]
    scene.pod("picky", 5, spec={"tolerations": tolerations}).refuse(
        5, "0/1 nodes are available: 1 node(s) had untolerated taint(s)."
    )
    assert why(record(), "picky", 10).causes[0].taints == ["team=ads:NoSchedule"]


def test_without_nodes_on_record_nothing_is_made_up(scene, record):
    scene.pod("picky", 5).refuse(
        5, "0/9 nodes are available: 2 node(s) had untolerated taint(s), 4 Insufficient cpu."
    )
    answer = why(record(), "picky")
    assert (cause(answer, "taint").taints, cause(answer, "insufficient-resource").available) == ([], None)
    assert answer.scheduling.all_nodes_counted is False
    assert "The message says nothing of 3 nodes." in answer.causes[0].evidence
    assert answer.unknowns[0].startswith("No Nodes are on record for that time")


def test_repeats_come_from_counts_and_series_and_another_controller_is_quoted(scene, record):
    pod = scene.pod("wide", 5).refuse(5, NO_CPU)
    scene.event(pod, 5, "FailedScheduling", NO_CPU, reporter="default-scheduler").repeat(8, 2)
    scene.event(pod, 20, "FailedScheduling", NO_CPU, reporter="default-scheduler", series=True).repeat(30, 4)
    scene.event(pod, 31, "FailedScheduling", "no instance type fits", reporter="other-scaler")
    recorded = record()
    answer = why(recorded, "wide")
    assert (why(recorded, "wide", 10).scheduling.attempts, answer.scheduling.attempts) == (3, 8)
    assert 'other-scaler said: "no instance type fits"' in answer.causes[0].evidence


def test_a_job_with_some_pods_refused_is_held_by_the_scheduler(scene, record):
    job, _ = admitted(scene, count=3)
    scene.pod("train-0", 2, owner=job).schedule(2).run(3)
    for index in (1, 2):
        scene.pod(f"train-{index}", 2, owner=job).refuse(2, NO_CPU)
    answer = why(record(), "train")
    assert (answer.stage, answer.state, answer.scheduling.pod_count) == ("scheduling", "running", 2)


def test_a_resource_quota_is_told_apart_from_kueues(scene, record):
    job, _ = admitted(scene)
    refusal = (
        'Error creating: pods "train-x" is forbidden: exceeded quota: compute, requested: requests.cpu=1, '
        "used: requests.cpu=4, limited: requests.cpu=4"
    )
    scene.event(job, 2, "FailedCreate", refusal, type_="Warning", reporter="job-controller").repeat(20, 3)
    scene.pod("train-0", 40, owner=job).schedule(40).run(41)
    recorded = record()
    stuck, later = why(recorded, "train", 30), why(recorded, "train")
    assert (stuck.stage, kinds(stuck), stuck.causes[0].current) == ("scheduling", ["resource-quota"], True)
    assert "ResourceQuota compute allows requests.cpu=4" in stuck.summary
    assert (later.stage, kinds(later), later.causes[0].current) == ("running", ["resource-quota"], False)


def test_an_image_that_cannot_be_pulled_is_named(scene, record):
    job, _ = admitted(scene)
    pod = stall(scene.pod("train-0", 2, owner=job).schedule(2), 3, "ImagePullBackOff").run(60)
    scene.event(
        pod, 3, "Failed", 'Failed to pull image "registry.example/job:1": not found', reporter="kubelet"
    )
    recorded = record()
    stuck = why(recorded, "train", 30)
    assert (stuck.stage, kinds(stuck)) == ("scheduling", ["image-pull"])
    assert re.search("cannot pull the image registry.example/job:1 for Pod train-0.*not found", stuck.summary)
    assert "held it up for 58s" in why(recorded, "train").summary


def test_a_failed_mount_is_told_from_the_kubelets_event(scene, record):
    job, _ = admitted(scene)
    pod = stall(scene.pod("train-0", 2, owner=job).schedule(2), 3, "ContainerCreating")
    scene.event(
        pod, 9, "FailedMount", 'MountVolume.SetUp failed: secret "keys" not found', reporter="kubelet"
    )
    recorded = record()
    assert (kinds(why(recorded, "train", 5)), kinds(why(recorded, "train"))) == (["starting"], ["mount"])
    assert 'secret "keys" not found' in why(recorded, "train").summary


def test_a_gate_or_a_silent_scheduler_is_told_from_a_refusal(scene, record):
    gated = scene.pod("gated", 2, spec={"schedulingGates": [{"name": "example.com/wait"}]})
    gated.set(2, "PodScheduled", False, "SchedulingGated", "Scheduling is blocked").write(2)
    scene.pod("ignored", 2, spec={"schedulerName": "custom"})
    recorded = record()
    assert "example.com/wait" in cause(why(recorded, "gated"), "scheduling-gate").summary
    assert "custom is running" in cause(why(recorded, "ignored"), "unscheduled").advice


def test_a_kubelets_rejection_is_the_nodes_fault(scene, record):
    job, workload = admitted(scene)
    pod = scene.pod("train-0", 2, owner=job).schedule(2)
    pod.status.update(phase="Failed", reason="UnexpectedAdmissionError", message="no healthy devices present")
    pod.write(3)
    workload.finish(4, "Failed", "Job has reached the specified backoff limit")
    answer = why(record(), "train")
    assert (kinds(answer), [each.by for each in answer.evictions]) == (["kubelet-rejection"], ["kubelet"])
    assert "evictions --node node-1" in answer.causes[0].advice


def test_the_pod_that_failed_first_is_named_with_its_node_and_code(scene, record):
    job, workload = admitted(scene, count=3)
    for index, (at, code) in enumerate([(31, 1), (30, 139), (32, 1)]):
        scene.pod(f"train-{index}", 2, owner=job).schedule(2, f"node-{index}").run(3).exit(at, code)
    workload.finish(33, "Failed", "Job has reached the specified backoff limit")
    answer = why(record(), "train")
    [failed] = answer.causes
    assert (failed.pod.name, failed.node, failed.exit_code, failed.pod_count) == ("train-1", "node-1", 139, 3)
    assert (
        "Pod train-1, the first of 3 to fail, exited with code 139 (SIGSEGV) on node node-1."
        in answer.summary
    )


def test_a_job_that_failed_with_no_failed_pod_gives_its_own_reason(scene, record):
    admitted(scene)[1].finish(33, "Failed", "Job was active longer than specified deadline")
    assert "longer than specified deadline" in cause(why(record(), "train"), "job-failed").summary


def test_a_container_that_keeps_running_out_of_memory_is_noticed(scene, record):
    job, _ = admitted(scene)
    pod = scene.pod("train-0", 2, owner=job).schedule(2).run(3)
    pod.exit(10, 137, "OOMKilled", restart=True).exit(20, 137, "OOMKilled", restart=True)
    assert re.search("ran out of memory.* restarted twice", why(record(), "train").summary)


def test_a_node_that_stopped_responding_is_a_lost_node(scene, record):
    scene.node("node-1").edit(10, taints=[{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}])
    job, _ = admitted(scene, count=2)
    patience = [{"key": "node.kubernetes.io/unreachable", "operator": "Exists", "tolerationSeconds": 30}]
    for index in range(2):
        pod = scene.pod(f"train-{index}", 2, owner=job, spec={"tolerations": patience}).schedule(2).run(3)
        pod.disrupt(40, "DeletionByTaintManager").terminate(40).delete(41)
    lost = cause(why(record(), "train"), "lost-node")
    assert (lost.node, lost.pod_count) == ("node-1", 2)
    assert "stopped responding" in lost.summary


def test_a_job_that_is_preempted_again_and_again_is_pointed_out(scene, record):
    job, victim = admitted(scene, requests={"nvidia.com/gpu": 8})
    for turn in range(4):
        at = 1 + turn * 4000
        pod = scene.pod(f"train-{turn}", at, owner=job).schedule(at).run(at)
        rival = scene.workload(scene.job(f"rival-{turn}", at), at + 3599, priority=9)
        victim.preempt(at + 3600, rival).release(at + 3601).admit(at + 4000)
        pod.terminate(at + 3600).delete(at + 3601)
        rival.admit(at + 3602).finish(at + 3999).edit(at + 3999, priority=1)
    recorded = record(17000)
    answer = why(recorded, "train")
    assert re.search(
        r"4 times\. The last time.*rival-3, which had a higher priority \(9 against 0\).*\(8.0 GPU-hours\)",
        answer.summary,
    )
    assert "(32.0 GPU-hours)" in cause(answer, "repeated-preemption").evidence[1]
    assert "repeated-preemption" not in kinds(why(recorded, "train", 9000))
    victim.finish(17001)
    ended = why(record(17002), "train")
    assert ended.summary.startswith("team/train succeeded, but on the way it was preempted 4 times.")
    assert "never finish" not in cause(ended, "repeated-preemption").advice


def test_of_a_large_job_the_one_bad_pod_is_found_without_reading_all(scene, record):
    count = 2 * MOST_READ
    job, _ = admitted(scene, count=count)
    for index in range(count):
        pod = scene.pod(f"train-{index}", 2 + index / 100, owner=job).schedule(4).run(5)
        if index == 70:
            pod.exit(30, 2)
    answer = why(record(), "train")
    assert cause(answer, "pod-failed").pod.name == "train-70"
    assert f"Container restarts were looked for in {MOST_READ} of its {count} Pods." in answer.unknowns


def test_a_job_with_no_workload_says_why_it_has_none(scene, record):
    admitted(scene, "queued")
    scene.job("unlabelled", spec={"suspend": True})
    scene.pod("wild-0", 2, owner=scene.job("wild")).refuse(2, NO_CPU)
    labelled = {"labels": {f"{KUEUE}queue-name": "main"}, "spec": {"suspend": True}}
    scene.job("ignored", **labelled)
    refused = scene.job("refused", **labelled)
    scene.event(
        refused, 1, "JobNestingTooDeep", "too deep", type_="Warning", reporter="batch/job-kueue-controller"
    )
    recorded = record()
    answers = {name: why(recorded, name) for name in ("unlabelled", "wild", "ignored", "refused")}
    assert {name: (each.stage, kinds(each)) for name, each in answers.items()} == {
        "unlabelled": ("admission", ["no-queue-label"]),
        "wild": ("scheduling", ["no-queue-label", "insufficient-resource"]),
        "ignored": ("admission", ["workload-not-created"]),
        "refused": ("admission", ["workload-not-created"]),
    }
    assert "too deep" in answers["refused"].summary
    assert why(recorded, recorded.find("queued").owner).subject.kind == "Workload"


def test_a_deployment_is_explained_by_the_workload_of_its_pod(scene, record):
    server = scene.job("server", kind="Deployment", labels={f"{KUEUE}queue-name": "main"})
    pod = scene.pod("server-1-a", owner=scene.job("server-1", kind="ReplicaSet", owner=server))
    workload = scene.workload(pod).admit(1)
    assert why(record(), server).subject.uid == workload.uid


def test_a_job_whose_last_pod_has_just_ended_is_not_said_to_be_stuck(scene, record):
    job, workload = admitted(scene)
    scene.pod("train-0", 2, owner=job).schedule(2).run(3).exit(30)
    workload.finish(35)
    answer = why(record(), "train", 32)
    assert (answer.stage, answer.causes) == ("running", [])
    assert "still admitted, though its last running Pod ended 2s ago." in answer.summary


def test_a_message_that_names_no_workload_as_the_preemptor_is_still_explained(scene, record):
    job, victim = admitted(scene)
    victim.preempt(9, job).release(10)
    assert cause(why(record(), "train"), "preempted").interruption.preemptor_outcome is None
