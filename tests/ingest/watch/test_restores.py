"""A real etcd, restored from a real snapshot."""

import pytest

from history.contract.objects.changes import CONFIG_CHANGES
from store.recording.recorded import recorded_restores
from tests.support.builders import Scene
from tests.support.control_plane import ControlPlane, ref, wait_for
from tests.support.watching import gaps, is_following, only_kinds, sightings, workload

KUEUE = "kueue.x-k8s.io/v1beta2"


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        plane.install_kueue_crds()
        yield plane


def revision(plane):
    return int(plane.get(ref("v1", "Namespace"))["metadata"]["resourceVersion"])


def status_now(made):
    conditions = [each | {"lastTransitionTime": "2020-01-01T00:00:00Z"} for each in made.status["conditions"]]
    return made.status | {"conditions": conditions}


@pytest.mark.parametrize("how", ["watched", "caught up unwatched", "bumped and compacted"])
@pytest.mark.thorough("caught up", "bumped")
def test_the_record_goes_on_from_a_restored_etcd(plane, new_history, watch, tmp_path, monkeypatch, how):
    only_kinds(monkeypatch, "Workload", "ClusterQueue", "Pod", "Event")
    name, recorded = how.split()[0], new_history()
    kubeconfig = plane.kubeconfig(tmp_path / "kubeconfig")
    watching = watch(recorded, kubeconfig).started("Workload", "ClusterQueue", "Pod", "Event")

    def quotas():
        items = recorded.ask(CONFIG_CHANGES, kind="ClusterQueue").items
        return [(each.after["quota"], each.inferred) for each in items if each.name == name][::-1]

    def restores():
        return recorded_restores(recorded.database, "default")

    made = Scene().workload(None, name=name).admit(0)
    queue = plane.create(ref(KUEUE, "ClusterQueue", name) | {"spec": {"quota": 10}})
    untouched = plane.create(workload(f"{name}-untouched"))
    job = plane.create(workload(name, **made.spec) | {"status": status_now(made)})
    plane.back_up()
    plane.patch(queue, {"spec": {"quota": 50}})
    plane.patch(job, {"status": status_now(made.finish(0))})
    plane.delete(job)
    wait_for(lambda: len(quotas()) == 2 and len(sightings(recorded, job)) == 3, "the changes to be recorded")
    newest = revision(plane)
    assert restores() == []

    if how == "watched":
        plane.restore()
    elif how == "caught up unwatched":
        watching.stop()
        plane.restore()
        # The watch cache begins before the cursor and ends after it, so a watch would resume.
        plane.get(ref(KUEUE, "ClusterQueue"))
        plane.advance(newest + 50)
        watching = watch(recorded, kubeconfig)
    else:
        plane.restore(past=newest + 50, compacted=True)
    wait_for(lambda: len(quotas()) == 3 and len(sightings(recorded, job)) == 4, "the restore to be noticed")
    edited = plane.patch(queue, {"spec": {"quota": 20}})
    wait_for(lambda: len(quotas()) == 4, "the edit to be recorded")
    assert quotas() == [(10, False), (50, False), (10, True), (20, False)]
    assert recorded.workload(name).state == "admitted"
    assert [each.type for each in recorded.timeline(name)][-3:] == ["finished", "deleted", "restored"]
    wait_for(lambda: len(sightings(recorded, untouched)) == 2, "the list")
    assert [each.type for each in recorded.timeline(f"{name}-untouched")] == ["queued"]
    wait_for(lambda: {"Workload", "ClusterQueue", "Pod", "Event"} <= gaps(recorded).keys(), "the gap")

    # The epoch outlasts the watcher, a plain 410 begins none, and a file of the same time joins it.
    [restore] = restores()
    if how == "watched":
        watching.stop()
        plane.advance(0)
        plane.restart_apiserver()
        plane.compact()
        edited = plane.patch(queue, {"spec": {"quota": 30}})
        watch(recorded, kubeconfig)
        wait_for(lambda: len(quotas()) == 5 and is_following(recorded), "the next watcher")
    last = sightings(recorded, queue)[-1]
    recorded.load_lines([{"observedAt": last.observed_at, "type": "MODIFIED", "object": edited}])
    assert (restores(), last.epoch) == ([restore], restore.epoch)
    assert sightings(recorded, queue)[-1].epoch == restore.epoch
    assert quotas()[-1][0] == edited["spec"]["quota"]
