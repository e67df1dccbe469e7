"""Every story of the recordings, on both Kueue releases."""

import re
from datetime import datetime, timedelta

import pytest

from history.contract.objects.lookup import LOOKUP
from history.contract.objects.pods import PODS
from history.contract.objects.workloads import WORKLOADS
from history.times import format_duration
from tests.support.explaining import as_text, cause, during, holders, kinds, why
from tests.support.histories import CANARY, RECORDINGS, STORIES

GPU = "nvidia.com/gpu"


@pytest.fixture(params=STORIES)
def stories(request, recording):
    return recording(request.param)


def test_inference_was_refused_by_3_2_2_and_1_of_8_nodes(stories):
    answer = why(stories, "serving/inference")
    assert [(each.kind, each.nodes, each.resource) for each in answer.causes] == [
        ("insufficient-resource", 3, "memory"),
        ("insufficient-resource", 2, "cpu"),
        ("volume-affinity", 1, None),
        ("taint", 2, None),
    ]
    refusal = answer.scheduling
    assert (refusal.total_nodes, refusal.counted_nodes, refusal.all_nodes_counted, refusal.attempts) == (
        8,
        8,
        True,
        4,
    )
    assert answer.summary.startswith("Pod serving/inference ran and was deleted, but first it had no node")
    assert answer.summary.endswith("once it was given a toleration for workload=gpu.")
    assert "workload=gpu" not in refusal.message
    memory, cpu, volume, taint = answer.causes
    assert (memory.requested, memory.available, cpu.requested, cpu.available) == (16 * 2**30, 8 * 2**30, 4, 2)
    assert re.search("toleration for workload=gpu.* node affinity", taint.advice)
    assert "WaitForFirstConsumer" in volume.advice


def test_inference_was_with_the_scheduler_until_it_was_placed(stories):
    [pod] = stories.items(PODS, namespace="serving")
    answer = why(stories, pod, pod.created_at + timedelta(seconds=2))
    assert (answer.stage, answer.state) == ("scheduling", "unschedulable")
    assert [each.current for each in answer.causes] == [True] * 4
    assert answer.scheduling.attempts < 4
    assert why(stories, pod, pod.running_at).stage == "running"


@pytest.mark.parametrize("waiting", [True, False])
def test_second_was_1_cpu_short_while_first_held_2(stories, waiting):
    answer = why(stories, "wait/second", during(stories, "wait/second", "pending") if waiting else None)
    [short] = answer.causes
    assert (answer.stage, short.kind, short.current) == (
        "admission" if waiting else "ended",
        "quota",
        waiting,
    )
    assert (short.resource, short.flavor, short.requested, short.short) == ("cpu", "default", 3, 1)
    assert (holders(short), short.quota.nominal, short.quota.limit) == ({"wait/first": 2}, 4, "nominal")
    assert re.search(r"1 CPU short.* wait/first (holds|held) 2 CPUs\.", answer.summary)
    assert answer.can_ever_fit == (True if waiting else None)
    assert "Job second: lower the number of Pods from 3 to 2." in answer.advice
    assert (answer.waited[0].stage, answer.waited[0].cause) == ("admission", "quota")


@pytest.mark.parametrize(("name", "stage", "asked"), [("too-big", "admission", 6), ("withdrawn", "ended", 9)])
def test_more_than_the_queue_has_can_never_fit(stories, name, stage, asked):
    answer = why(stories, f"wait/{name}")
    [never] = answer.causes
    assert (answer.stage, never.kind, never.requested, never.quota.capacity) == (
        stage,
        "exceeds-quota",
        asked,
        4,
    )
    assert "never fit" in answer.summary
    assert ("Waiting will not help" in never.advice) == never.current
    smaller = ("count", 3, 2) if name == "too-big" else ("requests", 9, 4)
    assert smaller in [
        (edit.field, edit.before, edit.after) for each in never.remedies for edit in each.edits
    ]


@pytest.mark.parametrize(
    ("victim", "preemptor", "reason", "outcome"),
    [
        ("research/train", "prod/hotfix", "InClusterQueue", "succeeded"),
        ("chain/a", "chain/b", "InClusterQueue", "preempted"),
        ("chain/b", "chain/c", "InClusterQueue", "succeeded"),
        ("borrower/greedy", "lender/owner", "InCohortReclamation", "succeeded"),
        ("best-effort/filler", "standard/urgent", "InCohortReclaimWhileBorrowing", "succeeded"),
        ("manual/victim", "manual/by-hand", "InClusterQueue", "withdrawn"),
    ],
)
def test_a_finished_job_still_has_its_preemption_explained(stories, victim, preemptor, reason, outcome):
    answer = why(stories, victim)
    interruption = cause(answer, "preempted").interruption
    assert (answer.stage, [each.preemption_reason for each in answer.evictions]) == ("ended", [reason])
    assert (interruption.preemptor.label, interruption.preemptor_outcome) == (preemptor, outcome)
    assert interruption.resource_seconds[GPU] >= interruption.run_seconds > 0
    assert f"preempted by {preemptor}" in answer.summary
    assert "quota" in kinds(answer)


def test_train_while_it_waited_again_knows_nothing_of_what_followed(stories):
    answer = why(stories, "research/train", during(stories, "research/train", "pending", "quota"))
    assert (answer.stage, kinds(answer)) == ("admission", ["quota", "preempted"])
    assert holders(answer.causes[0]) == {"prod/hotfix": 4}
    preempted = answer.causes[1]
    assert preempted.interruption.preemptor_outcome == "running"
    assert preempted.interruption.resource_seconds[GPU] == pytest.approx(
        4 * preempted.interruption.run_seconds, 0.01
    )
    assert "higher priority (10000 against 100) in ClusterQueue shared" in preempted.summary
    assert any("withinClusterQueue: LowerPriority" in each for each in preempted.evidence)
    assert "With a priority above 10000, it would have been safe from prod/hotfix." in preempted.advice
    before = why(stories, "research/train", answer.evictions[0].at - timedelta(seconds=0.5))
    assert (before.stage, before.evictions, before.causes) == ("running", [], [])


@pytest.mark.parametrize(
    ("name", "short", "holder"),
    [
        ("twice/victim", 2, "twice/(first|second)"),
        ("chain/a", 2, "chain/(b|c)"),
        ("many/small-1", 1, "many/big"),
        ("borrower/greedy", 4, "lender/owner"),
        ("best-effort/filler", 2, "standard/urgent"),
        ("starved/entitled", 2, "hog/squatter"),
        ("manual/victim", 2, "manual/by-hand"),
    ],
)
def test_inside_a_wait_the_first_sentence_has_the_shortfall_and_the_next_its_holder(
    stories, name, short, holder
):
    phase = max(
        (each for each in stories.workload(name).phases if each.cause == "quota"),
        key=lambda each: each.ended_at - each.started_at,
    )
    answer = why(stories, name, phase.started_at + (phase.ended_at - phase.started_at) * 0.4)
    assert (answer.causes[0].current, answer.causes[0].short, answer.can_ever_fit) == (True, short, True)
    assert re.match(
        rf"{name} has waited \S+ because it is {short} GPUs? short[^.]*\. {holder} holds", answer.summary
    )
    assert answer.causes[0].remedies


def test_a_preemptor_waits_for_its_victims_to_stop(stories):
    answer = why(stories, "many/big", during(stories, "many/big", "pending", "preemption"))
    assert kinds(answer) == ["preemption"]
    assert set(holders(answer.causes[0])) <= {"many/small-0", "many/small-1", "many/small-2"}


def test_both_preemptors_of_twice_are_named_in_order(stories):
    answer = why(stories, "twice/victim")
    assert [each.preemptor.label for each in answer.evictions] == ["twice/first", "twice/second"]
    assert re.search(
        "twice\\. First .*by twice/first.* Then it waited.* Later.* by twice/second.* Then it waited",
        answer.summary,
    )


@pytest.mark.parametrize("victim", ["many/small-0", "many/small-1", "many/small-2"])
def test_each_of_many_names_the_others(stories, victim):
    interruption = cause(why(stories, victim), "preempted").interruption
    assert interruption.preemptor.label == "many/big"
    assert {victim} | {each.label for each in interruption.other_victims} == {
        f"many/small-{n}" for n in range(3)
    }
    assert interruption.other_victim_count == 2


def test_greedy_lost_what_it_had_borrowed_whatever_its_priority(stories):
    preempted = cause(why(stories, "borrower/greedy"), "preempted")
    assert "took back quota" in preempted.summary
    assert any("held 6 nvidia.com/gpu" in each for each in preempted.evidence)
    assert re.match("No priority protects it.* reclaimWithinCohort: Any", preempted.advice)


def test_entitled_waited_for_its_own_quota_which_was_lent(stories):
    answer = why(stories, "starved/entitled")
    [short] = answer.causes
    assert (short.short, short.quota.nominal, short.quota.lent, list(holders(short))) == (
        2,
        4,
        4,
        ["hog/squatter"],
    )
    assert "never reclaims" in answer.summary
    assert "reclaimWithinCohort" in short.advice
    assert answer.waited[0].seconds == pytest.approx(24, abs=2)


def test_two_jobs_of_one_name_have_their_own_stories(stories):
    found = stories.ask(LOOKUP, name="reuse/nightly")
    first, second = why(stories, found.others[0]), why(stories, found.match)
    assert "in vain" in first.summary
    assert "admitted again" not in first.summary
    assert (first.state, cause(first, "preempted").interruption.preemptor.label) == (
        "deleted",
        "reuse/urgent",
    )
    assert (second.state, second.evictions) == ("finished", [])


@pytest.mark.parametrize("admitted", [True, False])
def test_wrong_selector_is_the_schedulers_problem(stories, admitted):
    name = "stuck/wrong-selector"
    answer = why(stories, name, during(stories, name, "admitted") if admitted else None)
    assert answer.stage == "scheduling"
    assert not {"quota", "exceeds-quota"} & set(kinds(answer))
    assert (cause(answer, "node-affinity").nodes, cause(answer, "node-affinity").current) == (8, admitted)
    assert "accelerator=missing" in answer.summary
    assert answer.waited[0].cause == "unschedulable"
    if not admitted:
        assert kinds(answer)[:2] == ["requeue-limit", "pods-ready-timeout"]


def test_interrupted_was_evicted_by_stopping_each_of_its_queues(stories):
    answer = why(stories, "drain/interrupted")
    assert {"cluster-queue-stopped", "local-queue-stopped"} <= set(kinds(answer))
    waits = {format_duration(each.wait_seconds) for each in stories.workload("drain/interrupted").attempts}
    told = re.findall(r"waited (\S+) to be admitted again", answer.summary)
    assert told
    assert set(told) <= waits
    stopped = why(stories, "drain/interrupted", answer.evictions[1].at + timedelta(seconds=2))
    assert (stopped.stage, stopped.causes[0].summary) == ("admission", "LocalQueue main is stopped.")


def test_deactivations_say_whose_doing_they_were(stories):
    paused = why(stories, "paused/by-admin", during(stories, "paused/by-admin", "deactivated"))
    assert (paused.state, kinds(paused), paused.causes[0].current) == ("deactivated", ["deactivated"], True)
    assert not cause(why(stories, "paused/by-admin"), "deactivated").current
    assert "maximum execution time of 6s" in cause(why(stories, "paused/overtime"), "time-limit").summary


def test_admission_checks_are_named_with_what_they_said(stories):
    waiting = why(stories, "checked/retried", during(stories, "checked/retried", "quota-reserved"))
    assert "admission check capacity has not passed" in waiting.summary
    assert "capacity said Retry" in cause(why(stories, "checked/retried"), "admission-check-retry").summary
    assert re.search(
        "capacity rejected it.*provisioner said Rejected", why(stories, "checked/rejected").summary
    )


def test_lost_named_a_missing_queue_and_then_exceeded_the_quota_of_that_time(stories):
    answer = why(stories, "late/lost")
    assert sorted(kinds(answer)) == ["exceeds-quota", "missing-queue"]
    assert re.search("LocalQueue, typo, did not exist.* 2 GPUs.* at most 1,", answer.summary)
    whole = format_duration(stories.workload("late/lost").attempts[0].wait_seconds)
    assert re.findall(r"\b[\d.]+s\b", answer.summary) == [whole]
    assert answer.summary.endswith("Then someone raised the queue's quota to 2 GPUs.")
    assert "raised" not in why(stories, "wait/withdrawn").summary
    early = why(stories, "late/lost", stories.workload("late/lost").created_at + timedelta(seconds=2))
    assert kinds(early) == ["missing-queue"]
    assert [each.cause for each in early.waited if each.seconds > 1] == ["missing-queue"]


def test_a_partial_admission_a_shrinking_job_and_a_lack_of_memory_are_each_told(stories):
    assert "admitted 4 of its 6 Pods" in why(stories, "shapes/partial").summary
    assert "gave quota back" in why(stories, "shapes/shrinking").summary
    [killed] = why(stories, "shapes/out-of-memory").causes
    assert (killed.kind, killed.exit_code, killed.node[:4]) == ("out-of-memory", 137, "gpu-")


def test_ring_was_preempted_with_the_server_and_nothing_replaces_its_pods(stories):
    answer = why(stories, "pods/ring")
    interruption = cause(answer, "preempted").interruption
    [server] = interruption.other_victims
    assert (interruption.preemptor.label, server.label[:11]) == ("pods/takeover", "pods/server")
    assert cause(answer, "missing-pods").current
    assert "preempted by pods/takeover" in answer.summary
    assert answer.summary.count("group of plain Pods") == 1
    assert "single Pod that it evicts, and does not requeue it" in why(stories, server).summary


def test_displaced_lost_its_pod_to_the_scheduler_and_not_to_kueue(stories):
    answer = why(stories, "node-level/displaced")
    preempted = cause(answer, "scheduler-preemption")
    assert [each.by for each in answer.evictions] == ["scheduler"]
    assert (preempted.node, preempted.interruption.preemptor.label) == (
        "contested",
        "platform/critical-agent",
    )
    agent = why(stories, "platform/critical-agent")
    assert (agent.scheduling.nominated_node, cause(agent, "insufficient-resource").available) == (
        "contested",
        1,
    )


@pytest.mark.parametrize(
    ("name", "kind", "words"),
    [
        ("drained", "drain", "the node was cordoned"),
        ("tainted", "taint-eviction", "example.com/gpu-fault:NoExecute"),
        ("lost", "lost-node", "no longer existed"),
        ("pressured", "node-pressure", "low on memory"),
    ],
)
def test_trouble_names_the_node_and_what_happened_to_it(stories, name, kind, words):
    answer = why(stories, f"trouble/{name}")
    assert [(each.kind, each.node) for each in answer.causes] == [(kind, f"node-{name}")]
    assert words in answer.summary


def test_a_pod_that_kueue_stopped_gives_its_workloads_reason(stories):
    pods = stories.items(PODS, namespace="research")
    assert sorted(kinds(why(stories, pod)) for pod in pods) == [[], [], ["preempted"], ["preempted"]]


@pytest.mark.thorough
def test_everything_has_an_answer_at_any_moment_with_nothing_later_in_it(stories):
    subjects = stories.items(WORKLOADS) + stories.items(PODS)
    offsets = [-1, 0, 0.4, 2.5, 5, 9, 30]
    for index, subject in enumerate(subjects):
        for turn in range(3 if subject.kind == "Workload" else 1):
            at = subject.created_at + timedelta(seconds=offsets[(index + 2 * turn) % len(offsets)])
            answer = why(stories, subject, at)
            answer.coverage = None
            text = as_text(answer)
            assert all(each.summary and each.advice for each in answer.causes)
            assert not re.search(f"None|{CANARY}", answer.summary)
            assert max(map(datetime.fromisoformat, re.findall(r'"(20\d\d-[\d:T.-]+Z)"', text))) <= at, text


def test_an_audit_log_tells_who_stopped_a_queue_and_who_raised_a_quota(new_history):
    folder = RECORDINGS / "stories-0.19"
    recorded = new_history().load(folder / "watch.jsonl.xz", folder / "apiserver-audit.jsonl.xz")
    summary = why(recorded, "drain/interrupted").summary
    assert "ClusterQueue drain was stopped by platform-admin" in summary
    assert "LocalQueue main was stopped by platform-admin" in summary
    assert "Then platform-admin raised the queue's quota" in why(recorded, "late/lost").summary
