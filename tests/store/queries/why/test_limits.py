"""What a tenant may see, and what a thin record can tell."""

import pytest

from history.contract.decisions.evictions import PREEMPTIONS
from history.contract.objects.pods import PODS
from history.contract.objects.workloads import WORKLOADS
from history.errors import NotFoundError
from store.queries.catalog import History
from tests.support.builders import Scene
from tests.support.explaining import Tenant, as_text, cause, during, holders, kinds, why
from tests.support.histories import RECORDINGS, STORIES

HIDDEN = "a workload in another namespace"


@pytest.fixture
def stories(recording):
    return recording("stories-0.19")


def test_a_hidden_preemptor_has_a_queue_and_a_priority_but_no_name_or_fate(stories):
    answer = why(stories, "research/train", access=Tenant("research"))
    preempted, hotfix = cause(answer, "preempted"), stories.find("prod/hotfix")
    assert f"preempted by {HIDDEN}, which had a higher priority (10000 against 100)" in answer.summary
    assert f"Preemptor: {HIDDEN}, queue /shared, priority 10000." in preempted.evidence
    assert "Ask an administrator" in preempted.advice
    assert (preempted.interruption.preemptor_outcome, cause(answer, "quota").holder_count) == (None, 1)
    in_part = why(stories, "research/train", access=Tenant("research", everywhere=["ClusterQueue"]))
    assert holders(cause(in_part, "quota")) == {HIDDEN: 4}
    for secret in ("hotfix", "prod", hotfix.uid, hotfix.owner.uid, "Afterwards"):
        assert secret not in as_text(answer)


def test_a_hidden_pod_that_preempted_is_not_named(stories):
    answer = why(stories, "node-level/displaced", access=Tenant("node-level"))
    assert "for a Pod in another namespace" in answer.summary
    assert "critical-agent" not in as_text(answer)


def test_other_victims_and_a_strict_fifo_head_are_hidden_too(new_history):
    scene = Scene()
    scene.cluster_queue(queueingStrategy="StrictFIFO")
    scene.local_queue()
    scene.local_queue(namespace="secret")
    ours, theirs = (
        scene.workload(scene.job("ours"), 1),
        scene.workload(scene.job("theirs", namespace="secret")),
    )
    boss = scene.workload(scene.job("boss", 5), 5, priority=9, requests={"cpu": 4})
    for victim in (ours, theirs):
        victim.admit(1).preempt(6, boss).release(7)
    boss.admit(8).write(20)
    recorded = new_history().load_lines(scene.lines())
    answer = why(recorded, "ours", access=Tenant("team"))
    listed = History(recorded.database, Tenant("team")).ask(WORKLOADS, WORKLOADS.query(state="pending"))
    assert [each.line for each in listed.items] == [answer.line]
    assert cause(answer, "in-line").blocked_by.label == HIDDEN
    assert (answer.line.position, answer.line.length, answer.line.ahead) == (2, 2, [])
    assert [each.label for each in cause(answer, "preempted").interruption.other_victims] == [HIDDEN]
    for secret in ("secret", "theirs", theirs.uid, "StrictFIFO"):
        assert secret not in as_text(answer)


@pytest.mark.parametrize(
    ("name", "source", "secrets"),
    [
        ("starved/entitled", "stories-0.19", ["nominal", "reclaim", "borrowed", "cohort", "squatter"]),
        ("guest/small", "features-0.19", ["nominalQuota", "ClusterQueue owner", "owner/head", "6 CPUs"]),
        ("frag/whole-rack", "features-0.19", ["r0", "r1", "beside"]),
        ("afs/heavy-2", "features-0.19", ["StrictFIFO", "fair sharing", "nominal", "none free"]),
    ],
)
def test_a_tenant_learns_no_more_of_queues_and_nodes_than_kueue_tells_it(recording, name, source, secrets):
    recorded = recording(source)
    at = during(recorded, name, "pending")
    in_full, own = (why(recorded, name, at, access) for access in (None, Tenant(name.partition("/")[0])))
    assert [each for each in secrets if each not in as_text(in_full)] == []
    assert [each for each in secrets if each in as_text(own)] == []
    assert (own.line.position, own.can_ever_fit) == (in_full.line.position, True)


def test_a_tenant_learns_no_taint_or_room_of_a_node(stories):
    answer = why(stories, "serving/inference", access=Tenant("serving"))
    assert (cause(answer, "taint").taints, cause(answer, "insufficient-resource").available) == ([], None)
    assert any("may not see Nodes" in each for each in answer.unknowns)


def test_a_tenant_is_not_told_which_controller_runs_a_check(stories):
    at = during(stories, "checked/retried", "quota-reserved")
    in_full, own = (why(stories, "checked/retried", at, access) for access in (None, Tenant("checked")))
    assert in_full.advice[0].startswith("That is up to the check's controller, ")
    assert own.advice == ["That is up to the check's controller: read its log if this lasts."]


def test_a_quoted_message_is_edited_before_it_stands_in_a_sentence(new_history):
    scene = Scene()
    scene.workload(scene.job("secret", namespace="rival"))
    scene.workload(scene.job("ours")).wait(2, "held back for rival/secret").write(9)
    summary = why(new_history().load_lines(scene.lines()), "ours", access=Tenant("team")).summary
    assert 'saying "held back for hidden [hidden: not yours to see; ask an administrator]".' in summary


def test_pods_are_left_out_without_the_right_to_list_them(stories):
    name, tenant = "stuck/wrong-selector", Tenant("stuck", ["Workload"])
    answer = why(stories, name, during(stories, name, "admitted"), tenant)
    pods = stories.items(PODS, namespace="stuck")
    assert (answer.stage, answer.scheduling) == ("scheduling", None)
    assert not any(pod.name in as_text(answer) for pod in pods)
    assert "no-pods" not in kinds(answer)
    assert any("may not see Pods" in each for each in answer.unknowns)
    with pytest.raises(NotFoundError):
        why(stories, pods[0], access=tenant)


def test_events_are_left_out_without_the_right_to_list_them(stories):
    answer = why(stories, "serving/inference", access=Tenant("serving", ["Pod"]))
    assert (answer.scheduling.attempts, answer.scheduling.counted_nodes) == (1, 8)
    assert any("may not see Events" in each for each in answer.unknowns)


def test_a_dump_alone_explains_what_it_can_and_says_what_it_cannot(new_history):
    recorded = new_history().load(RECORDINGS / STORIES[1] / "final-list.json.xz")
    answer = why(recorded, "twice/victim")
    assert "preempted by twice/second" in answer.summary
    assert not answer.coverage.complete
    assert any("were not watched" in each for each in answer.unknowns)
    assert kinds(why(recorded, "wait/too-big")) == ["exceeds-quota"]
    assert "1 CPU short" in why(recorded, "wait/second").summary
    assert "8 nodes did not match" in why(recorded, "stuck/wrong-selector").summary


def test_kueues_log_alone_names_the_preemptor_and_claims_no_state(new_history):
    recorded = new_history().load(RECORDINGS / STORIES[0] / "kueue-log.jsonl.xz")
    [preemption] = recorded.items(PREEMPTIONS, namespace="research")
    answer = why(recorded, preemption.victim)
    assert (answer.stage, answer.state) == ("unknown", "unknown")
    assert "preempted by prod/" in answer.summary
    assert any("only from Events or from Kueue's log" in each for each in answer.unknowns)


def test_a_preemptor_that_was_lost_in_a_gap_is_not_said_to_be_there_still(new_history):
    scene = Scene()
    victim = scene.workload(scene.job("victim")).admit(1)
    preemptor = scene.workload(scene.job("urgent", 5), 5)
    victim.preempt(6, by=preemptor).release(7)
    preemptor.admit(8)
    victim.write(100).admit(1000).write(1100)
    history = new_history().load_lines(scene.lines(until=101)).load_lines(scene.lines(since=1000))
    assert cause(why(history, "victim"), "preempted").interruption.preemptor_outcome == "unknown"
