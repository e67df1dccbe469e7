import json
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from history.contract.decisions.what_if import WHAT_IF
from history.contract.objects.changes import CONFIG_CHANGES
from history.contract.objects.workloads import WORKLOADS
from history.contract.reports.preemptions import PREEMPTION_REPORT
from history.contract.reports.usage import USAGE
from history.errors import NotFoundError
from history.replay import experiment
from store.postgres import bulk
from store.queries.what_if.workloads import _PLAIN
from tests.support.builders import moment
from tests.support.histories import truth, watch_lines
from tests.support.model import Cluster

GPU = "nvidia.com/gpu"


@pytest.fixture
def few_runs(monkeypatch):
    monkeypatch.setattr(experiment, "_MOST_RUNS", 1)


@pytest.mark.parametrize("name", ["busy-0.19", "fair-0.19"])
def test_with_nothing_applied_it_fits_the_record(recording, name):
    answer = recording(name).ask(WHAT_IF)
    recorded, replayed = answer.total.recorded, answer.total.replayed
    assert recorded.preemptions == len(truth(name)["preemptions"])
    assert replayed.pending_seconds == pytest.approx(recorded.pending_seconds, rel=0.15)
    assert replayed.finished == pytest.approx(recorded.finished, rel=0.05)
    assert replayed.preemptions == pytest.approx(recorded.preemptions, rel=0.25)
    assert (answer.fits_record, answer.warnings) == (True, [])
    assert all(each.proposed == each.replayed and each.effect == "no-clear-change" for each in answer.items)


def test_topology_slices_and_usage_based_order_replay_as_kueue_ran_them(recording, few_runs):
    answer = recording("features-0.19").ask(WHAT_IF)
    assert len(answer.items) > 10
    for each in answer.items:
        kueues = truth("features-0.19")["namespaces"][each.cluster_queue]
        for side in (each.recorded, each.replayed):
            assert side.pending_seconds == pytest.approx(kueues["pendingSeconds"], abs=2.5), (
                each.cluster_queue
            )
            assert side.finished == kueues["finished"]
        assert each.replayed.preemptions == each.recorded.preemptions
    assert [each.split()[0] for each in answer.warnings] == ["Admission", "An", "Topology"]


def halved_at(busy):
    [edit] = [each for each in busy.items(CONFIG_CHANGES) if each.name == "speech" and each.type != "created"]
    return edit.at


def test_the_recorded_figures_are_those_of_the_reports(recording, few_runs):
    busy = recording("busy-0.19")
    window = {"since": halved_at(busy), "until": halved_at(busy) + timedelta(seconds=40)}
    recorded = {each.cluster_queue: each.recorded for each in busy.ask(WHAT_IF, **window).items}
    used = busy.ask(USAGE, group_by="clusterQueue", **window).items
    assert len(used) == 6 * 3
    for row in used:
        found = recorded[row["clusterQueue"]].resource_seconds[row["resource"]]
        assert found == pytest.approx(row["resourceSeconds"], rel=1e-6, abs=1e-3)
    suffered = busy.ask(PREEMPTION_REPORT, group_by="victimClusterQueue", **window).items
    assert (
        sum(row["preemptions"] for row in suffered)
        == sum(each.preemptions for each in recorded.values())
        > 10
    )
    for row in suffered:
        found = recorded[row["victimClusterQueue"]]
        assert found.preemptions == row["preemptions"]
        assert found.lost_resource_seconds == pytest.approx(row["lostResourceSeconds"], rel=1e-6, abs=1e-3)
    finished = Counter(
        each.cluster_queue
        for each in busy.items(WORKLOADS)
        if each.outcome == "succeeded" and window["since"] <= each.ended_at < window["until"]
    )
    assert finished == {name: each.finished for name, each in recorded.items()}


def test_without_the_halving_of_speech_it_differs_only_from_then_on(recording, few_runs):
    busy = recording("busy-0.19")
    first = next(
        each
        for each in (
            json.loads(line)["object"] for line in watch_lines("busy-0.19") if b'"ClusterQueue"' in line
        )
        if (each["kind"], each["metadata"]["name"]) == ("ClusterQueue", "speech")
    )
    answer = busy.ask(WHAT_IF, apply=json.dumps(first))
    before = sum(each <= halved_at(busy) for each in answer.times[1:])
    for each in answer.items:
        replayed, proposed = each.series.replayed, each.series.proposed
        assert replayed.pending[:before] == proposed.pending[:before]
        assert replayed.used[GPU][:before] == proposed.used[GPU][:before]
    [speech] = [each for each in answer.items if each.cluster_queue == "speech"]
    assert any(speech.series.replayed.used[GPU][:before])
    assert speech.proposed.pending_seconds < speech.replayed.pending_seconds


@pytest.fixture
def scene():
    """`first` holds all the quota up to 100, and `second` waits for it."""
    cluster = Cluster()
    cluster.queue()
    cluster.workload(None, 10, name="first", requests={"cpu": 4}).admit(10).finish(100)
    cluster.workload(None, 20, name="second", requests={"cpu": 4}).wait(20).admit(100).finish(150)
    cluster.workload(None, 200, name="last").admit(200)
    return cluster


def test_a_window_starts_from_the_state_at_its_start(new_history, scene):
    history = new_history().load_lines(scene.lines())
    [main] = history.ask(WHAT_IF, since=moment(60), set="main:cpu=8").items
    assert [each.pending_seconds for each in (main.recorded, main.replayed, main.proposed)] == [40, 40, 0]
    assert [each.resource_seconds for each in (main.recorded, main.replayed)] == [
        {"cpu": pytest.approx(4 * 90)}
    ] * 2
    assert (main.recorded.finished, main.replayed.finished, main.effect) == (2, 2, "gains")
    with pytest.raises(NotFoundError, match="nothing is on record in this window"):
        history.ask(WHAT_IF, since=moment(300))


def test_a_bad_fit_and_gaps_are_said_first(new_history, scene):
    # For all that is on record, it could have run.
    scene.workload(None, 160, name="unexplained").wait(160)
    history = new_history().load_lines(scene.lines())
    answer = history.ask(WHAT_IF, since=moment(-100))
    assert not answer.fits_record
    misfit, gaps = answer.warnings
    assert misfit.startswith("The replay fits the record badly")
    assert gaps.startswith("The window has gaps")


def test_only_pods_that_have_no_owner_are_plain(recording):
    recorded = recording("stories-0.19")
    with recorded.database.reading() as connection:
        window = {"since": datetime(2000, 1, 1, tzinfo=UTC), "until": datetime(2100, 1, 1, tzinfo=UTC)}
        plain = bulk.execute(connection, _PLAIN, cluster=recorded.items(WORKLOADS)[0].cluster, **window)
    names = {each.uid: (each.namespace, each.name) for each in recorded.items(WORKLOADS)}
    assert {names[uid]: kind for uid, kind in plain if names[uid][0] == "pods"} == {("pods", "ring"): "group"}
