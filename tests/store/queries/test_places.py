"""What happened on a Node or in a ClusterQueue."""

import pytest

from history.contract.decisions.evictions import EVICTIONS
from history.contract.objects.places import CLUSTER_QUEUE_TIMELINE, NODE_TIMELINE
from history.errors import NotFoundError, UsageError
from store.queries.catalog import History
from tests.support.accounts import Tenant
from tests.support.builders import Scene, moment, seconds
from tests.support.commands import run, run_json
from tests.support.incidents import with_a_hole
from tests.support.pages import read, reader_of

GPU = "nvidia.com/gpu"


@pytest.fixture
def bad_night(new_history):
    """`node-1` fails at 100 s. `ring` loses its whole attempt, `sweep` one Pod, and `crash` fails."""
    scene = Scene()
    node = scene.node("node-1")
    scene.node("node-2")
    queue = scene.cluster_queue(quota={GPU: 16})
    scene.local_queue()
    started = {}
    for name in ("ring", "sweep", "crash"):
        job = scene.job(name, 5)
        workload = scene.workload(job, 5, count=2, requests={GPU: 2}).admit(10)
        pods = [scene.pod(f"{name}-{n}", 10, owner=job, requests={GPU: 2}) for n in (1, 2)]
        started[name] = workload, [each.schedule(10, f"node-{n}").run(12) for n, each in enumerate(pods, 1)]
    started["crash"][1][0].exit(90, code=1)
    started["crash"][0].finish(91, "Failed")
    node.set(100, "Ready", False, "KubeletNotReady", "PLEG is not healthy")
    node.edit(100, unschedulable=True, taints=[{"key": "broken", "effect": "NoExecute"}])
    for name in ("ring", "sweep"):
        started[name][1][0].disrupt(101, "DeletionByTaintManager").delete(105)
    started["ring"][0].evict(109, "NodeFailures", "node-1 failed").release(110)
    queue.edit(120, stopPolicy="Hold")
    started["sweep"][0].finish(200)
    return new_history().load_lines(scene.lines())


def told(entries):
    return [(seconds(each.at), each.type, each.object.label.removeprefix("team/")) for each in entries]


def test_a_node_tells_what_ran_what_changed_and_who_was_hit(bad_night):
    night = bad_night.ask(NODE_TIMELINE, name="node-1", since=moment(50), until=moment(150))
    assert sorted(told(night.items)) == [
        *((50, "present", f"{name}-1") for name in ("crash", "ring", "sweep")),
        (90, "pod-failed", "crash-1"),
        (100, "condition", "node-1"),
        (100, "edited", "node-1"),
        (101, "pod-disrupted", "ring-1"),
        (101, "pod-disrupted", "sweep-1"),
        (109, "evicted", "ring"),
    ]
    assert [each.message for each in night.items if each.object.kind == "Node"] == [
        "Cordoned; Tainted broken:NoExecute",
        "Ready is False: PLEG is not healthy",
    ]
    summary = night.summary
    assert (summary.ran_count, summary.eviction_count, summary.hit_count) == (3, 3, 3)
    # The Pod of `ring` is part of its attempt.
    assert summary.lost.resource_seconds == {GPU: 4 * 100 + 2 * 95}
    assert summary.failed.resource_seconds == {GPU: 4 * 81}
    assert [each.victim.label for each in summary.hit] == ["team/ring", "team/crash", "team/sweep"]
    assert night.state.spec["unschedulable"]
    before = bad_night.ask(NODE_TIMELINE, name="node-1", until=moment(90))
    assert (before.summary.hit, before.state.conditions) == ([], {})

    night = bad_night.ask(CLUSTER_QUEUE_TIMELINE, name="main", since=moment(95))
    assert sorted(told(night.items)) == [
        (95, "present", "ring"),
        (95, "present", "sweep"),
        (101, "pod-disrupted", "ring-1"),
        (101, "pod-disrupted", "sweep-1"),
        (109, "evicted", "ring"),
        (110, "requeued", "ring"),
        (120, "edited", "main"),
        (200, "finished", "sweep"),
    ]
    assert (night.summary.lost, night.summary.failed.resource_seconds) == (summary.lost, {})
    later = bad_night.ask(CLUSTER_QUEUE_TIMELINE, name="main", since=moment(500))
    assert (later.items, later.summary.ran_count, later.coverage.complete) == ([], 0, False)


def test_what_went_in_a_gap_is_not_said_to_have_ended_or_stayed(new_history):
    history = with_a_hole(new_history())
    node = history.ask(NODE_TIMELINE, name="node-1", since=moment(50))
    assert node.subject.resolution == "named"
    assert "unwatched" in {gap.reason for gap in node.coverage.gaps}
    ends = {each.object.name: each for each in node.items if each.type != "present"}
    assert {name: (each.type, seconds(each.not_before), seconds(each.at)) for name, each in ends.items()} == {
        "lost-0": ("unknown", None, 100),
        "gone-0": ("unknown", 100, 1000),
    }
    assert history.ask(NODE_TIMELINE, name="node-1", since=moment(1050)).summary.ran_count == 0
    queue = history.items(CLUSTER_QUEUE_TIMELINE, name="main", since=moment(50))
    assert {each.type for each in queue if each.object.label in ("team/lost", "team/gone")} == {
        "present",
        "unknown",
    }


@pytest.mark.parametrize(("question", "name"), [(NODE_TIMELINE, "gpu-4"), (CLUSTER_QUEUE_TIMELINE, "many")])
def test_pages_add_up_and_have_the_evictions_of_the_list(recording, question, name):
    history = recording("stories-0.19")
    whole = history.ask(question, name=name)
    entries, cursor = [], None
    while cursor or not entries:
        page = history.ask(question, name=name, limit=4, cursor=cursor)
        entries, cursor = entries + page.items, page.next_cursor
    assert entries == whole.items
    listed = history.items(EVICTIONS, **{"node" if question is NODE_TIMELINE else "cluster_queue": name})
    assert {each.eviction_id: each.lost for each in entries if each.eviction_id} == {
        each.id: each.lost for each in listed
    }
    lost = sum(each.lost.resource_seconds.get(GPU, 0) for each in listed)
    assert whole.summary.lost.resource_seconds[GPU] == pytest.approx(lost)
    assert lost > 0


def test_a_tenant_sees_its_own_part_and_is_told_that_there_is_more(recording):
    history = recording("stories-0.19")
    tenant = History(history.database, Tenant("research"))

    def ask(question, name):
        return tenant.ask(question, question.query(name=name))

    node = ask(NODE_TIMELINE, "gpu-2")
    assert {each.object.namespace for each in node.items} == {"research"}
    assert [each.preemptor.resolution for each in node.items if each.preemptor] == ["hidden"]
    assert ([each.victim.label for each in node.summary.hit], node.summary.ran_count) == (
        ["research/train"],
        1,
    )
    assert (node.state, node.withheld) == (None, ["Node", "Workload", "Pod", "Event"])
    for question, name in ((NODE_TIMELINE, "node-lost"), (CLUSTER_QUEUE_TIMELINE, "many")):
        with pytest.raises(NotFoundError):
            ask(question, name)


def test_a_name_in_two_clusters_needs_one_chosen(new_history):
    scene = Scene()
    scene.node("twin")
    history = new_history().load_lines(scene.lines(), cluster="east")
    scene.node("single")
    history.load_lines(scene.lines(), cluster="west")
    assert history.ask(NODE_TIMELINE, name="single").subject.cluster == "west"
    with pytest.raises(UsageError, match="give cluster: east, west"):
        history.ask(NODE_TIMELINE, name="twin")


def test_the_command_and_the_pages_tell_it(bad_night):
    database = "--database-url", bad_night.url
    text = run("timeline", "node/node-1", *database).stdout
    assert "3 jobs ran here, and 3 were hit" in text
    assert "3 evictions lost 0.1639 GPU-hours" in text
    assert "Pod team/crash-1 of team/crash" in text
    assert run_json("timeline", "cq/main", *database)["summary"]["evictionCount"] == 3
    assert "similar: node-2, node-1" in run("timeline", "Node/node-3", *database, exit_code=4).stderr
    run("timeline", "clusterqueue/mian", *database, exit_code=4)
    run("timeline", "node/node-1", "--at", "1h", *database, exit_code=2)
    scene = Scene()
    scene.workload(scene.job("train", namespace="node"))
    bad_night.load_lines(scene.lines())
    assert "Job node/train" in run("timeline", "node/train", *database).stdout
    with reader_of(bad_night) as client:
        page = read(client, read(client, "/pods").link("node-1"))
        assert "Not ready, cordoned" in page.text
        assert "3 evictions lost 0.1639 GPU-hours" in page.text
        assert "stopPolicy" in read(client, read(client, "/cluster-queues/main").link("timeline")).text
        read(client, "/nodes/node-3", 404)
