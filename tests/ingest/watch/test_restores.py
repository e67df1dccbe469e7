"""A real etcd, restored from a real snapshot."""

import asyncio
from types import SimpleNamespace

import msgspec
import pytest

from history.contract.objects.changes import CONFIG_CHANGES
from history.journal.epochs import Restore
from ingest.kubernetes.discovery import Resource
from ingest.watch.progress import Progress
from ingest.watch.witnesses import is_contradicted, question, with_witness
from store.recording.recorded import recorded_restores
from store.recording.streams import Position, Witness
from tests.support.builders import Scene, moment
from tests.support.control_plane import ControlPlane, ref, wait_for
from tests.support.watching import BRISK, gaps, is_following, sightings, workload

KUEUE = "kueue.x-k8s.io/v1beta2"
SEEN = Witness("", "main", "uid", 20, False, 2, "12:00", "11:00", 1)


@pytest.mark.parametrize(
    ("later", "contradicts"),
    [
        ({}, False),
        ({"spec": 2}, False),
        ({"version": 30, "written_at": "13:00", "spec": 2}, False),
        ({"version": 30, "generation": 3, "edited_at": "13:00", "spec": 2}, False),
        ({"version": 10}, True),
        ({"written_at": "13:00"}, True),
        ({"version": 30, "generation": 1}, True),
        ({"version": 30, "edited_at": "13:00", "spec": 2}, True),
    ],
)
def test_only_a_state_that_cannot_follow_contradicts_a_witness(later, contradicts):
    assert is_contradicted(SEEN, SEEN._replace(**later), counts_edits=True) == contradicts


def test_the_newest_change_of_each_of_the_newest_objects_is_kept():
    kept = []
    for version in [*range(30), 15]:
        kept = with_witness(kept, SEEN._replace(uid=str(version % 10), version=version))
    assert [each.version for each in kept] == list(range(29, 21, -1))


@pytest.mark.parametrize(("not_before", "end"), [(5, 10), (15, 15), (25, 20)])
def test_a_span_ends_where_the_restore_can_have_begun(not_before, end):
    journalled = []
    progress = Progress(Position("Pod"), "", journalled.append)
    progress.begin(moment(10), "7")
    progress.confirm(moment(20))
    progress.pass_restore(Restore(1, moment(not_before), moment(30)))
    assert [(each.object.start, each.object.end) for each in journalled] == [(moment(10), moment(end))]
    assert (progress.cursor, progress.epoch) == ("", 1)


def test_a_stale_answer_is_no_proof():
    """A cache in front of the server, which ignores the revision that is asked for."""
    old = {"metadata": {"name": "main", "uid": "uid", "resourceVersion": "10", "generation": 1}}

    async def get(path, shape, query, seconds):
        page = {"metadata": {"resourceVersion": "15"}, "items": [old]}
        return msgspec.json.decode(msgspec.json.encode(page), type=shape)

    source = SimpleNamespace(api=SimpleNamespace(get=get), kind=SimpleNamespace(group=""), pace=BRISK)
    assert not asyncio.run(question(source, Resource("v1", "nodes", namespaced=False), [SEEN]))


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
def test_the_record_goes_on_from_a_restored_etcd(plane, new_history, watch, tmp_path, how):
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
