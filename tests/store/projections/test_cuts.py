"""Long lives go on from a cut, and a Pod is taken in without its siblings."""

import random
from datetime import timedelta

import pytest
from msgspec.structs import replace

from store.journal.lives import LifeLoader
from store.postgres import schema
from tests.support.builders import Scene, stamp
from tests.support.churn import Churn
from tests.support.lives import observed
from tests.support.snapshots import in_batches, projections, record_batches


@pytest.fixture(autouse=True)
def cut_early(monkeypatch):
    monkeypatch.setattr("history.lifecycle.workload.fold.LONG_WORKLOAD", 24)


def observations(scene):
    return [observed(line) for line in scene.lines()]


def cut_uids(recorded):
    with recorded.database.reading() as connection:
        return {row.uid for row in connection.execute(schema.cuts.select())}


@pytest.mark.parametrize(("seed", "size"), [(1, 5), (4, 13)])
def test_in_order_equals_all_at_once(new_history, seed, size):
    churn = Churn(seed, 16)
    every = observations(churn.scene)
    stepwise, were_cut = new_history(), set()
    for batch in in_batches(every, size):
        were_cut |= cut_uids(record_batches(stepwise, [batch]))
    assert were_cut == {churn.workload.uid, churn.node.uid, churn.job.uid}
    assert projections(stepwise) == projections(record_batches(new_history(), [every]))


def test_late_evidence_reaches_behind_a_cut(new_history):
    every = observations(Churn(3, 20).scene)
    chance = random.Random(3)
    late = chance.sample(every[: len(every) // 2], 25)
    batches = in_batches([each for each in every if each not in late], 40) + in_batches(late, 2)
    stepwise = record_batches(new_history(), batches)
    assert projections(stepwise) == projections(record_batches(new_history(), [every]))


@pytest.fixture
def loaded(monkeypatch):
    """The identities of the lives that are read whole."""
    found, lives = [], LifeLoader.lives
    monkeypatch.setattr(
        LifeLoader, "lives", lambda self, refs, *more: found.extend(refs) or lives(self, refs, *more)
    )
    return found


@pytest.mark.parametrize("source", ["list", "watch", "dump"])
def test_a_node_that_is_found_again_goes_on_from_its_cut(new_history, loaded, source):
    scene, chance = Scene(), random.Random(1)
    node = scene.node("node-1")
    for step in range(1, 130):
        write = {"manager": f"tool-{step}", "time": stamp(30 * step), "fieldsV1": {"f:spec": {}}}
        node.metadata["managedFields"] = [write]
        node.edit(30 * step, unschedulable=chance.random() < 0.5)
    seen = observations(scene)
    early, later = seen[:60], [each for each in seen[60:] if chance.random() < 0.5]
    later[::2] = [
        replace(each, source=source, type="ADDED", observed_at=each.observed_at + timedelta(seconds=20))
        for each in later[::2]
    ]
    stepwise = record_batches(new_history(), [early])
    loaded.clear()
    record_batches(stepwise, in_batches(later, 3))
    assert node.uid not in loaded
    assert projections(stepwise) == projections(record_batches(new_history(), [early + later]))


def test_a_pod_among_running_siblings_does_not_read_its_workload(new_history, loaded):
    scene = Scene()
    job = scene.job("train")
    workload = scene.workload(job, count=3).admit(1)
    scene.pod("first", at=2, owner=job).schedule(2).run(3)
    scene.pod("second", at=20, owner=job).schedule(21, "node-2").run(22).exit(30)
    every, recorded = observations(scene), new_history()
    record_batches(recorded, [every[:-4]])
    loaded.clear()
    record_batches(recorded, in_batches(every[-4:], 1))
    assert loaded
    assert workload.uid not in loaded
    assert recorded.workload("team/train").attempts[0].nodes == ["node-1", "node-2"]
    assert projections(recorded) == projections(record_batches(new_history(), [every]))
