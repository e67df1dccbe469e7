from sqlalchemy import text

from store.journal import codec
from store.postgres import schema
from tests.support.commands import run, run_json, serving
from tests.support.control_plane import ControlPlane, ref, wait_for
from tests.support.histories import CANARY
from tests.support.replay import replay
from tests.support.watching import gaps, is_following, observations, pod, sightings

NAMESPACES = ("research", "prod", "low", "high")


def test_run_names_both_preemptors_after_the_events_expired_and_the_objects_are_gone(new_history, tmp_path):
    recorded, log = new_history(), tmp_path / "run.log"
    database = "--database-url", recorded.url
    with ControlPlane(event_ttl="2s", scheduler=True) as plane:
        plane.install_kueue_crds()
        kubeconfig = plane.kubeconfig(tmp_path / "kubeconfig")
        with serving(log, "run", *database, "--kubeconfig", kubeconfig, "--log-level", "debug") as url:
            wait_for(lambda: is_following(recorded), "the first list")
            replay(plane, "stories-0.19", ["research", "prod"])
            last_pod = preempt_a_pod(plane)
            wait_for(lambda: not left(plane, "events"), "the Events to expire")
            wait_for(lambda: sightings(recorded, last_pod)[-1].type == "DELETED", "the last deletion")
            assert left(plane, "pods") == left(plane, "workloads", "/apis/kueue.x-k8s.io/v1beta2") == []
            answer = run_json("preemptions", "--server", url)

    preemptions = run_json("preemptions", *database)["items"]
    assert preemptions == answer["items"]
    by_scheduler, by_kueue = preemptions
    assert (by_kueue["by"], by_kueue["preemptionReason"]) == ("kueue", "InClusterQueue")
    assert by_kueue["victim"]["owner"]["name"] == "train"
    assert (by_kueue["preemptor"]["namespace"], by_kueue["preemptor"]["owner"]["name"]) == ("prod", "hotfix")
    assert (by_scheduler["by"], by_scheduler["victim"]["name"]) == ("scheduler", "victim")
    assert (by_scheduler["preemptor"]["namespace"], by_scheduler["preemptor"]["name"]) == ("high", "urgent")
    assert all(each[role]["deletedAt"] for each in preemptions for role in ("victim", "preemptor"))
    assert "prod/hotfix" in run("timeline", "train", *database).stdout
    assert "high/urgent" in run("timeline", "victim", *database).stdout
    assert gaps(recorded) == {}
    assert answer["coverage"]["complete"]
    for secret in (CANARY, plane.token):
        assert secret not in log.read_text() + everything_in(recorded)


def preempt_a_pod(plane):
    room = {"cpu": "1", "memory": "1Gi", "pods": "10"}
    status = {"allocatable": room, "capacity": room, "conditions": [{"type": "Ready", "status": "True"}]}
    plane.create(ref("v1", "Node", "only") | {"status": status})
    plane.create(ref("scheduling.k8s.io/v1", "PriorityClass", "urgent") | {"value": 1000})
    container = {
        "name": "c",
        "image": "i",
        "args": [CANARY],
        "env": [{"name": "SECRET", "value": CANARY}],
        "resources": {"requests": {"cpu": "1"}},
    }
    for namespace in ("low", "high"):
        plane.ensure_namespace(namespace)
    victim = plane.create(pod("victim", "low", containers=[container]))
    wait_for(lambda: plane.get(victim)["spec"].get("nodeName"), "the victim to be scheduled")
    urgent = plane.create(pod("urgent", "high", containers=[container], priorityClassName="urgent"))
    wait_for(lambda: plane.get(victim)["metadata"].get("deletionTimestamp"), "the preemption")
    plane.delete(victim)
    wait_for(lambda: plane.get(urgent)["spec"].get("nodeName"), "the preemptor to be scheduled")
    plane.delete(urgent)
    return urgent


def left(plane, plural, root="/api/v1"):
    lists = [plane.client.get(f"{root}/namespaces/{each}/{plural}").json() for each in NAMESPACES]
    return [item for each in lists for item in each["items"]]


def everything_in(recorded):
    """The journal is compressed, so it is read as well as dumped."""
    texts = [codec.to_json(each).decode() for each in observations(recorded)]
    with recorded.database.reading() as connection:
        for table in schema.metadata.tables:
            texts += connection.scalars(text(f"SELECT row::text FROM {table} AS row"))
    return "\n".join(texts)
