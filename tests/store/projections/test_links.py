"""Pods find their Workload, whichever of a Pod, its owners and its Workload arrives last."""

import pytest

from history.contract.decisions.evictions import EVICTIONS
from history.contract.decisions.why import WORKLOAD_WHY
from history.contract.objects.lookup import LOOKUP
from history.contract.objects.pods import PODS
from history.contract.objects.workloads import WORKLOADS
from store.postgres import schema
from tests.support.builders import KUEUE, Scene, seconds
from tests.support.histories import CASES
from tests.support.snapshots import in_any_order

# From the job that Kueue queues down to the Pod's own owner.
CHAINS = {
    "job": ["Job"],
    "jobset": ["JobSet", "Job"],
    "raycluster": ["RayCluster"],
    "rayjob": ["RayJob", "RayCluster"],
    "ray-submitter": ["RayJob", "Job"],
    "pytorch": ["PyTorchJob"],
    "mpi-launcher": ["MPIJob", "Job"],
    "trainjob": ["TrainJob", "JobSet", "Job"],
    "appwrapper": ["AppWrapper", "PyTorchJob"],
    "rayservice": ["RayService", "RayCluster"],
    "wrapped-deployment": ["AppWrapper", "Deployment", "ReplicaSet"],
    "wrapped-trainjob": ["AppWrapper", "TrainJob", "JobSet", "Job"],
    "wrapped-lws-worker": ["AppWrapper", "LeaderWorkerSet", "StatefulSet", "Pod", "StatefulSet"],
    "wrapped-twice": ["AppWrapper", "AppWrapper", "LeaderWorkerSet", "StatefulSet", "Pod", "StatefulSet"],
    "driver-and-executor": ["Job", "Pod"],
}
MANAGED = {f"{KUEUE}managed": "true"}
GROUP = {f"{KUEUE}is-group-workload": "true"}


def links(recorded):
    return {pod.name: pod.workload and pod.workload.uid for pod in recorded.items(PODS)}


def charges(recorded):
    with recorded.database.reading() as connection:
        rows = connection.execute(schema.charges.select().order_by(schema.charges.c.started_at)).all()
    return [
        (row.workload_uid, row.amount, *map(seconds, (row.started_at, row.running_from, row.ended_at)))
        for row in rows
    ]


def test_a_pod_follows_its_chain_of_owners(new_history):
    scene, expected = Scene(), {}
    for name, (top, *below) in CHAINS.items():
        owner = scene.job(name, 0, top)
        workload = scene.workload(owner, 0).admit(1)
        for depth, kind in enumerate(below):
            owner = scene.thing(kind, f"{name}-{kind.lower()}{depth or ''}", 2, owner=owner)
            if kind == "Pod":
                expected[owner.name] = workload.uid
        scene.pod(f"{name}-0", 3, owner=owner).schedule(4, f"{name}-node")
        expected[f"{name}-0"] = workload.uid
    recorded = in_any_order(new_history, scene.lines())
    assert links(recorded) == expected
    for name, chain in CHAINS.items():
        workload = recorded.workload(name)
        assert (workload.owner.kind, workload.attempts[0].nodes) == (chain[0], [f"{name}-node"])
    assert recorded.find("trainjob-jobset") == recorded.find("trainjob")


def test_a_pod_finds_its_workload_though_the_owners_between_them_are_not_on_record(new_history):
    scene, expected = Scene(), {}
    for top, owner, labels in (
        ("AppWrapper", ("SparkApplication", "etl"), {"workload.codeflare.dev/appwrapper": "appwrapper"}),
        ("TrainJob", ("Job", "trainjob-node-0"), {"jobset.sigs.k8s.io/jobset-name": "trainjob"}),
        ("JobSet", ("Job", "jobset-workers-0"), {"jobset.sigs.k8s.io/jobset-name": "jobset"}),
        ("RayJob", ("RayCluster", "rayjob-x7k2p"), {}),
        ("RayService", ("RayCluster", "rayservice-raycluster-b9zzt"), {}),
    ):
        job = Scene().job(top.lower(), 0, top)
        scene.workload(job, 0).admit(1).delete(10)
        workload = scene.workload(Scene().job(top.lower(), 20, top), 20).admit(21)
        pod = scene.pod(f"{job.name}-0", 22, owner=Scene().thing(*owner, 21), labels=labels)
        scene.pod(
            f"{job.name}-elsewhere", 22, owner=Scene().thing(*owner, 21, namespace="other"), labels=labels
        )
        expected |= {pod.name: workload.uid, f"{job.name}-elsewhere": None}
    scene.pod("own-cluster", 22, owner=Scene().thing("RayCluster", "rayjob-debug"))
    assert links(in_any_order(new_history, scene.lines())) == expected | {"own-cluster": None}


def test_the_case_of_an_appwrapper_around_a_deployment(new_history):
    recorded = new_history().load(CASES / "appwrapper.jsonl")
    [workload] = recorded.items(WORKLOADS, node="node-3")
    assert list(links(recorded).values()) == [workload.uid] * 2
    summary = recorded.ask(WORKLOAD_WHY, uid=workload.uid).summary
    assert (
        summary
        == "chat/assistant is running, but Pod web-6d5f8b7c9-w9d4m has no node: 1 node is short of GPUs."
    )


def test_a_pod_that_kueue_queues_itself_has_a_workload_of_its_own(new_history):
    scene = Scene()
    replica_set = scene.job("web-5d9", 0, "ReplicaSet", owner=Scene().job("web", 0, "Deployment"))
    pods = [scene.pod("plain", 1, labels=MANAGED)]
    pods += [scene.pod(f"web-5d9-{index}", 1 + index, owner=replica_set, labels=MANAGED) for index in (0, 1)]
    expected = {pod.name: scene.workload(pod, 3 + index).admit(9).uid for index, pod in enumerate(pods)}
    scene.pod("outsider", 1).schedule(2)
    recorded = in_any_order(new_history, scene.lines())
    assert links(recorded) == expected | {"outsider": None}
    web = recorded.ask(LOOKUP, name="deploy/web")
    assert [web.match.uid, web.others[0].uid] == [expected["web-5d9-1"], expected["web-5d9-0"]]
    assert web.match.root_owner.name == "web"
    assert recorded.find("plain").kind == "Workload"
    assert recorded.find("pod/plain").kind == "Pod"


@pytest.mark.parametrize("where", ["labels", "annotations"])
def test_the_pods_of_a_group_name_their_workload(new_history, where):
    scene = Scene()

    def group(name, pod_names, owner=None, key="pod-group-name"):
        pods = [scene.pod(each, 1, owner=owner, **{where: {KUEUE + key: name}}) for each in pod_names]
        owners = [each.as_owner(controller=False) for each in ([top[name]] if name in top else pods)]
        workload = scene.workload(None, 2, name=name, ownerReferences=owners, annotations=GROUP).admit(3)
        return dict.fromkeys(pod_names, workload.uid)

    database, model = scene.job("db", 0, "StatefulSet"), scene.job("llm", 0, "LeaderWorkerSet")
    leaders = scene.job("llm", 0, "StatefulSet", owner=model)
    top = {"statefulset-db-1": database, "lws-llm-0": model, "lws-llm-1": model}
    expected = group("ring", ["ring-0", "ring-1"]) | group("statefulset-db-1", ["db-0", "db-1"], database)
    for replica in ("0", "1"):
        expected |= group(f"lws-llm-{replica}", [f"llm-{replica}"], leaders, "prebuilt-workload-name")
    scene.pod("llm-stray", 4, owner=leaders)
    recorded = in_any_order(new_history, scene.lines())
    assert links(recorded) == expected | {"llm-stray": None}
    assert recorded.find("ring-1").uid == expected["ring-1"]
    assert recorded.find("sts/db").uid == expected["db-0"]
    assert recorded.find("llm-1").uid == expected["llm-1"]
    assert len(recorded.ask(LOOKUP, name="llm").others) == 1


def test_a_pod_made_while_its_groups_former_workload_lingers_joins_the_new_one(new_history):
    scene, member = Scene(), {f"{KUEUE}pod-group-name": "ring"}
    scene.pod("old", 0, labels=member).schedule(2).delete(9)
    first = scene.workload(None, 1, name="ring", annotations=GROUP).admit(2).delete(11)
    scene.pod("new", 10, labels=member).schedule(14)
    second = scene.workload(None, 12, name="ring", annotations=GROUP).admit(13)
    assert links(in_any_order(new_history, scene.lines())) == {"old": first.uid, "new": second.uid}


def test_a_job_whose_workload_was_made_anew_keeps_each_pod_with_its_own(new_history):
    scene = Scene()
    job = scene.job("train")
    first = scene.workload(job, 0).admit(1).delete(10)
    scene.pod("before", 2, owner=job).schedule(3).terminate(10).delete(40)
    second = scene.workload(job, 11).admit(12)
    scene.pod("after", 13, owner=job)
    assert links(in_any_order(new_history, scene.lines())) == {"before": first.uid, "after": second.uid}


def test_the_slices_of_an_elastic_job_read_as_one_job(new_history):
    scene, elastic = Scene(), {f"{KUEUE}elastic-job": "true"}
    job = scene.job("grow")
    small = scene.workload(job, 0, name="grow-1", annotations=elastic).admit(1)
    scene.pod("grow-a", 2, owner=job).schedule(2, "a").run(3).exit(29)
    replaces = {f"{KUEUE}workload-slice-replacement-for": "team/grow-1"}
    large = scene.workload(job, 10, name="grow-2", count=3, annotations=elastic | replaces).admit(11)
    small.finish(11, "WorkloadSliceReplaced", "Replaced to accommodate a workload").delete(15)
    scene.pod("grow-b", 10, owner=job).schedule(12, "b").run(13).exit(29)
    large.spec["podSets"][0]["count"] = 2
    large.write(20).finish(30)
    recorded = in_any_order(new_history, scene.lines())
    found = recorded.ask(LOOKUP, name="grow")
    assert (found.match.uid, found.others) == (large.uid, [])
    timeline = recorded.timeline("grow")
    assert timeline == recorded.timeline("grow-1")
    assert [seconds(each.at) for each in timeline if each.type in ("finished", "deleted")] == [30]
    assert [each.message for each in timeline if each.reason == "Resized"] == ["From 3 to 2 Pods"]
    assert recorded.workload("grow").attempts[0].nodes == ["a", "b"]
    assert recorded.items(EVICTIONS) == []
    assert charges(recorded) == [
        (small.uid, 1, 1, 3, 11),
        (large.uid, 3, 11, 11, 20),
        (large.uid, 2, 20, 20, 30),
    ]


def test_under_concurrent_admission_only_the_variant_is_charged(new_history):
    scene, mark = Scene(), {f"{KUEUE}concurrent-admission-parent": "true"}
    job = scene.job("train")
    parent = scene.workload(job, 0, labels=mark).admit(3).finish(20)
    variant = scene.workload(parent, 1, name="train-spot").admit(2).finish(20)
    scene.workload(parent, 1, name="train-reserved").wait(2)
    scene.pod("train-0", 4, owner=job).schedule(4).run(5).exit(20)
    recorded = in_any_order(new_history, scene.lines())
    assert charges(recorded) == [(variant.uid, 1, 2, 5, 20)]
    found = recorded.ask(LOOKUP, name="train")
    assert (found.match.uid, found.others) == (parent.uid, [])
