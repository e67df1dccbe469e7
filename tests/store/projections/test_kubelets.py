"""What real kubelets, and other releases of Kueue, send that the recordings lack."""

import pytest

from history.contract.decisions.evictions import EVICTIONS, PREEMPTIONS
from history.contract.objects.events import EVENTS
from history.contract.objects.pods import PODS
from history.contract.objects.workloads import WORKLOADS
from history.kubernetes.kinds import owner_kind
from history.kubernetes.rules import Rules
from store.postgres import schema
from tests.support.builders import NO_QUOTA, Scene, seconds, stamp
from tests.support.snapshots import in_any_order

TAINT = "Taint manager: deleting due to NoExecute taint"


def admitted_job(scene, count=1):
    job = scene.job("job")
    return job, scene.workload(job, 0, count=count).admit(1)


def after_admission(recorded):
    return [(each.type, each.reason, each.count) for each in recorded.timeline("job")[3:]]


def causes(recorded):
    return {each.victim.name: each.by for each in recorded.items(EVICTIONS)}


def test_the_routine_of_starting_containers_is_hidden_and_trouble_folds_across_pods(new_history):
    scene = Scene()
    job, _ = admitted_job(scene, 3)
    for name in ("bcdfg", "x7k2p", "zzqqw"):
        pod = scene.pod(f"job-{name}", 2, owner=job).schedule(2, f"node-{name}")
        mount = f'MountVolume.SetUp failed for volume "kube-api-access-{name}" : timed out'
        scene.event(pod, 3, "FailedMount", mount, type_="Warning", reporter="kubelet")
        for reason in ("Pulling", "Pulled", "Created", "Started"):
            scene.event(pod, 4, reason, f"{reason} container main", reporter="kubelet")
        pod.run(5).exit(6, 137, "OOMKilled", restart=True).exit(8, 137, "OOMKilled", restart=True)
        back_off = f"Back-off restarting failed container main in pod {pod.name}_team({pod.uid})"
        scene.event(pod, 7, "BackOff", back_off, type_="Warning", reporter="kubelet").repeat(9, times=4)
    assert after_admission(new_history().load_lines(scene.lines())) == [
        ("scheduled", "", 3),
        ("event", "FailedMount", 3),
        ("running", "", 3),
        ("pod-failed", "OOMKilled", 6),
        ("event", "BackOff", 15),
    ]


def test_an_image_that_cannot_be_pulled_shows_even_without_events(new_history):
    scene = Scene()
    pod = scene.pod("job-0", 2, owner=admitted_job(scene)[0]).schedule(2)
    for at, reason in enumerate(["ContainerCreating", *["ErrImagePull", "ImagePullBackOff"] * 3], 3):
        pod.status["containerStatuses"] = [{"name": "main", "state": {"waiting": {"reason": reason}}}]
        pod.write(at)
    recorded = in_any_order(new_history, scene.lines())
    assert after_admission(recorded) == [("scheduled", "", None), ("event", "ErrImagePull", None)]
    assert recorded.workload("job").state == "admitted"


def test_the_kubelet_evicts_in_several_ways_and_a_refusal_is_a_failure_too(new_history):
    scene = Scene()
    endings = {
        "storage": ("Evicted", 'Usage of EmptyDir volume "scratch" exceeds the limit "1Gi". '),
        "shutdown": ("Terminated", "Pod was terminated in response to imminent node shutdown."),
        "critical": ("Preempting", "Preempted in order to admit critical pod"),
        "refused": ("Evicted", "Pod was rejected: The node had condition: [DiskPressure]. "),
        "lost-gpu": (
            "UnexpectedAdmissionError",
            "Pod was rejected: Allocate failed due to no healthy devices",
        ),
    }
    for name, (reason, message) in endings.items():
        pod = scene.pod(name, 0).schedule(1)
        scene.event(pod, 5, reason, message.removeprefix("Pod was rejected: "), reporter="kubelet")
        pod.status.update(phase="Failed", reason=reason, message=message)
        pod.write(6)
    recorded = in_any_order(new_history, scene.lines())
    assert causes(recorded) == dict.fromkeys(endings, "kubelet")
    assert len(recorded.items(EVICTIONS)) == len(endings)
    assert [each.victim.name for each in recorded.items(PREEMPTIONS)] == ["critical"]
    assert {each.name for each in recorded.items(PODS) if each.state == "failed"} == {
        "refused",
        "lost-gpu",
    }


def test_an_autoscalers_event_tells_who_called_the_eviction_api(new_history):
    scene = Scene()
    consolidated, scaled, guarded = (
        scene.pod(name).schedule(1).run(2) for name in ("consolidated", "scaled", "guarded")
    )
    for pod in (consolidated, scaled):
        pod.disrupt(10, "EvictionByEvictionAPI", "Eviction API: evicting").terminate(10).delete(12)
    ids = {each.id for each in new_history().load_lines(scene.lines()).items(EVICTIONS)}
    scene.event(consolidated, 10, "Evicted", "Evicted pod: Drifted", reporter="karpenter")
    for pod in (scaled, guarded):
        scene.event(pod, 9, "ScaleDown", "deleting pod for node scale down", reporter="cluster-autoscaler")
    scene.event(guarded, 130, "ScaleDownFailed", "failed to delete pod for ScaleDown", type_="Warning")
    recorded = in_any_order(new_history, scene.lines())
    assert causes(recorded) == {"consolidated": "karpenter", "scaled": "cluster-autoscaler"}
    assert {each.id for each in recorded.items(EVICTIONS)} == ids


def test_a_disruption_that_was_not_carried_out_is_no_eviction(new_history):
    scene = Scene()
    withdrawn = scene.pod("withdrawn", 0).schedule(1).run(2).disrupt(10, "DeletionByTaintManager", TAINT)
    withdrawn.set(130, "DisruptionTarget", False).write(130)
    outlived = scene.pod("outlived", 0).schedule(1).run(2).set(900, "Ready", False).write(900)
    for pod in (withdrawn, outlived):
        scene.event(pod, 10, "TaintManagerEviction", f"Marking for deletion Pod team/{pod.name}")
    spared = scene.pod("spared", 0).schedule(1).run(2)
    scene.event(spared, 10, "TaintManagerEviction", "Cancelling deletion of Pod team/spared")
    recorded = in_any_order(new_history, scene.lines())
    assert causes(recorded) == {}
    assert {each.state for each in recorded.items(PODS)} == {"running"}


def test_draining_a_finished_pod_evicts_nothing(new_history):
    scene = Scene()
    scene.pod("done", 0).schedule(1).run(2).exit(10).disrupt(100, "EvictionByEvictionAPI")
    for lines in (scene.lines(), scene.listed(101)):
        recorded = new_history().load_lines(lines)
        assert (causes(recorded), recorded.items(PODS)[0].state) == ({}, "succeeded")


def test_an_event_without_a_uid_goes_to_the_pod_that_bore_the_name_not_to_its_replacement(new_history):
    scene = Scene()
    first = (
        scene.pod("db-0", 0).schedule(1).run(2).disrupt(10.1, "DeletionByTaintManager", TAINT).delete(10.4)
    )
    scene.pod("db-0", 10.6).schedule(11).run(12)
    event = Scene().event(first, 10.1, "TaintManagerEviction", "Marking for deletion Pod team/db-0")
    del event.body["involvedObject"]["uid"]
    event.scene = scene
    event.write(10.1, "ADDED")
    [found] = in_any_order(new_history, scene.lines()).items(EVICTIONS)
    assert found.victim.uid == first.uid


def test_a_pod_deleted_by_hand_shows_but_not_those_that_an_eviction_stops(new_history):
    scene = Scene()
    job, workload = admitted_job(scene)
    scene.pod("job-a", 2, owner=job).schedule(2).run(3).terminate(10).exit(11, 143).delete(12)
    scene.pod("job-b", 13, owner=job).schedule(13).run(14).terminate(200).exit(201, 143).delete(202)
    workload.evict(200).release(202)
    timeline = new_history().load_lines(scene.lines()).timeline("job")
    assert [each.object.name for each in timeline if each.reason == "PodDeleted"] == ["job-a"]
    assert "pod-failed" not in [each.type for each in timeline]


def test_each_text_of_an_aggregated_event_keeps_its_own_time(new_history):
    scene, combined = Scene(), "(combined from similar events): "
    workload = scene.workload(scene.job("job"), 0)
    event = scene.event(workload, 10, "Pending", combined + NO_QUOTA, type_="Warning")
    event.repeat(20, message=combined + NO_QUOTA.replace("1 more", "2 more"))
    event.repeat(30, message=combined + "ClusterQueue main is inactive")
    recorded = in_any_order(new_history, scene.lines())
    phases = [(each.cause, seconds(each.started_at)) for each in recorded.workload("job").phases]
    assert phases == [("unevaluated", 0), ("quota", 10), ("stopped-queue", 30)]
    assert [each.count for each in recorded.timeline("job") if each.type == "pending"] == [2, None]


def test_a_wait_that_changes_only_its_flavors_is_projected_again(new_history):
    scene = Scene()
    scene.workload(scene.job("job"), 0).wait(1).wait(10, NO_QUOTA.replace("default", "spot"))
    with in_any_order(new_history, scene.lines()).database.reading() as connection:
        assert connection.execute(schema.workloads.select()).one().usable_flavors == ["default", "spot"]


def test_kueue_0_6_requeues_and_finishes_without_saying_so(new_history):
    scene = Scene()
    _, workload = admitted_job(scene)
    message = "Preempted to accommodate a higher priority Workload"
    workload.set(5, "Evicted", True, "Preempted", message).write(5)
    del workload.status["admission"]
    workload.set(6, "QuotaReserved", False, "Pending", message).set(6, "Admitted", False).write(6)
    workload.set(9, "Evicted", False, "QuotaReserved").admit(9).finish(20, "JobFinished", "Job failed")
    recorded = new_history().load_lines(scene.lines())
    types = [type_ for type_, *_ in after_admission(recorded)]
    assert types == ["preempted", "evicted", "requeued", "quota-reserved", "admitted", "finished"]
    assert recorded.workload("job").outcome == "failed"


def test_deactivating_a_requeued_workload_does_not_requeue_it_again(new_history):
    scene = Scene()
    _, workload = admitted_job(scene)
    workload.preempt(5, by=scene.workload(None, 4, name="urgent")).release(6).edit(10, active=False)
    workload.wait(11).edit(20, active=True).write(21)
    types = [type_ for type_, *_ in after_admission(new_history().load_lines(scene.lines()))]
    assert types == ["preempted", "evicted", "requeued", "deactivated", "pending", "reactivated"]


def test_a_ray_job_that_fails_and_then_succeeds_has_succeeded(new_history):
    scene = Scene()
    job = scene.job("job", 0, "RayJob")
    scene.workload(job, 0).admit(1).finish(31, "OwnerNotFound", "").delete(32)
    for at, state, result in [
        (10, "Retrying", "FAILED"),
        (20, "Running", "RUNNING"),
        (30, "Complete", "SUCCEEDED"),
    ]:
        job.status.update(jobDeploymentStatus=state, jobStatus=result)
        job.write(at)
    assert in_any_order(new_history, scene.lines()).workload("job").outcome == "succeeded"


def test_a_node_whose_clock_is_years_ahead_does_not_move_the_story(new_history):
    scene = Scene()
    job, workload = admitted_job(scene)
    pod = scene.pod("job-0", 2, owner=job).schedule(2)
    running = {"running": {"startedAt": stamp(10**8)}}
    pod.status.update(phase="Running", containerStatuses=[{"name": "main", "state": running}])
    pod.write(3)
    workload.finish(10)
    timeline = new_history().load_lines(scene.lines()).timeline("job")
    assert [(each.type, seconds(each.at)) for each in timeline[-2:]] == [("running", 3), ("finished", 10)]


def test_the_workloads_of_kubernetes_itself_are_not_kueues(new_history):
    scene = Scene()
    gang = Scene().thing("Workload", "gang")
    gang.api_version = "scheduling.k8s.io/v1alpha1"
    scene.event(gang, 1, "Preempted", "Preempted by podgroup 1234 on node cluster")
    recorded = new_history().load_lines(scene.lines())
    assert (recorded.items(WORKLOADS), len(recorded.items(EVENTS))) == ([], 1)


@pytest.mark.parametrize(
    ("kind", "status", "outcome"),
    [
        ("RayJob", {"jobDeploymentStatus": "Complete", "jobStatus": "STOPPED"}, "failed"),
        ("RayJob", {"jobDeploymentStatus": "Retrying", "jobStatus": "FAILED"}, "withdrawn"),
        ("SparkApplication", {"applicationState": {"state": "COMPLETED"}}, "succeeded"),
    ],
)
def test_a_job_ends_as_kueue_would_have_said(new_history, kind, status, outcome):
    scene, spark = Scene(), owner_kind("SparkApplication.sparkoperator.k8s.io")
    job = scene.job("job", 0, kind)
    scene.workload(job, 0).admit(1).finish(11, "OwnerNotFound", "").delete(12)
    job.status.update(status)
    job.write(10)
    recorded = new_history().load_lines(scene.lines(), rules=Rules(extra_kinds=(spark,)))
    assert recorded.workload("job").outcome == outcome


def initialised(pod, at, code=0):
    done = {"exitCode": code, "startedAt": stamp(at - 1), "finishedAt": stamp(at)}
    pod.status["initContainerStatuses"] = [{"name": "init", "state": {"terminated": done}}]
    return pod


def test_a_container_that_the_kubelet_lost_was_not_restarted_and_ran_until_the_eviction(new_history):
    scene = Scene()
    pod = initialised(scene.pod("job-0", 2, owner=admitted_job(scene)[0]).schedule(2), 4).run(5)
    lost = {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown", "finishedAt": None}}
    pod.status["containerStatuses"] = [{"name": "main", "state": lost, "lastState": lost, "restartCount": 1}]
    pod.status.update(phase="Failed", reason="Evicted", message="Pod ephemeral local storage usage exceeds")
    pod.write(500)
    timeline = new_history().load_lines(scene.lines()).timeline("job")
    assert [(each.type, seconds(each.at)) for each in timeline[4:]] == [
        ("running", 5),
        ("pod-disrupted", 500),
    ]


@pytest.mark.parametrize(("code", "failed_at"), [(0, 500), (1, 4)])
def test_an_init_container_ends_its_pod_only_by_failing(new_history, code, failed_at):
    scene = Scene()
    pod = initialised(scene.pod("job-0", 2, owner=admitted_job(scene)[0]).schedule(2), 4, code)
    pod.status["containerStatuses"] = [{"name": "main", "state": {"waiting": {"reason": "PodInitializing"}}}]
    pod.status.update(phase="Failed", reason="" if code else "DeadlineExceeded")
    pod.write(500)
    timeline = new_history().load_lines(scene.lines()).timeline("job")
    assert [seconds(each.at) for each in timeline if each.type == "pod-failed"] == [failed_at]
