"""Waits for Kueue that the recordings lack."""

import re

import pytest

from history.contract.decisions.why import Edit, Remedy
from history.kubernetes.messages.pending import wait_cause
from tests.support.builders import KUEUE, NO_QUOTA, Scene
from tests.support.explaining import holders, kinds, why

LEAD = "couldn't assign flavors to pod set main: "


def group(resource, **flavors):
    """Each flavor's quota is a number, or a dictionary that can hold limits too."""
    quotas = {
        name: each if isinstance(each, dict) else {"nominalQuota": each} for name, each in flavors.items()
    }
    return {
        "coveredResources": [resource],
        "flavors": [
            {"name": name, "resources": [{"name": resource, **each}]} for name, each in quotas.items()
        ],
    }


def short(flavor="default", amount=1):
    return f"insufficient unused quota for cpu in flavor {flavor}, {amount} more needed"


@pytest.fixture
def scene():
    scene = Scene()
    scene.local_queue()
    for name in ("default", "a", "b", "small", "large", "a100"):
        scene.thing("ResourceFlavor", name, namespace="")
    taints = [{"key": "spot", "value": "true", "effect": "NoSchedule"}]
    scene.thing("ResourceFlavor", "spot", spec={"nodeTaints": taints}, namespace="")
    return scene


@pytest.fixture
def record(scene, new_history):
    def load(end=100):
        scene.node("bystander", end)
        return new_history().load_lines(scene.lines())

    return load


def job(scene, name, at=0, cpu=1, **options):
    return scene.workload(scene.job(name, at), at, requests={"cpu": cpu}, **options)


def test_a_borrowing_limit_is_named_when_the_cohort_has_more(scene, record):
    scene.cluster_queue(
        resourceGroups=[group("cpu", default={"nominalQuota": 2, "borrowingLimit": 1})], cohortName="all"
    )
    scene.cluster_queue("rich", quota={"cpu": 20}, cohortName="all")
    job(scene, "elsewhere", cpu=5).admit(1, "rich")
    job(scene, "holder", cpu=3).admit(1)
    job(scene, "next", 2).wait(2)
    job(scene, "huge", 2, cpu=4)
    recorded = record()
    answer = why(recorded, "next")
    [lack] = answer.causes
    assert (lack.quota.limit, lack.quota.borrowed, holders(lack)) == (
        "borrowing-limit",
        1,
        {"team/holder": 3},
    )
    assert "ClusterQueue main has a borrowing limit of 1 CPU" in answer.summary
    advice = why(recorded, "huge").advice
    assert advice[0] == "Waiting will not help."
    assert advice[1].endswith(
        "raise borrowingLimit of cpu in default from 1 to 6, which serves those ahead of it too."
    )


def test_a_lending_limit_is_named_when_it_keeps_enough_idle(scene, record):
    scene.cluster_queue(quota={"cpu": 2}, cohortName="all")
    scene.cluster_queue(
        "thrifty",
        resourceGroups=[group("cpu", default={"nominalQuota": 6, "lendingLimit": 1})],
        cohortName="all",
    )
    job(scene, "holder", cpu=3).admit(1)
    job(scene, "next", 2).wait(2)
    answer = why(record(), "next")
    assert answer.causes[0].quota.limit == "lending-limit"
    assert "The lending limit of thrifty keeps 5 CPUs idle" in answer.summary
    assert "ClusterQueue thrifty: raise lendingLimit of cpu in default from 1 to 2." in answer.advice
    raised = Edit("ClusterQueue", "thrifty", "lendingLimit", 1, 2, "default", "cpu")
    assert Remedy([raised], "fits") in answer.causes[0].remedies


def test_the_quota_is_that_of_the_moment_asked_about(scene, record):
    queue = scene.cluster_queue()
    job(scene, "holder", cpu=2).admit(1)
    job(scene, "next", 2, cpu=3).wait(2)
    queue.edit(50, resourceGroups=[group("cpu", default=2)])
    recorded = record()
    assert (kinds(why(recorded, "next", 40)), kinds(why(recorded, "next", 60))) == (
        ["quota"],
        ["exceeds-quota"],
    )


def test_the_request_is_the_total_across_pod_sets(scene, record):
    scene.cluster_queue(quota={"cpu": 8})
    job(scene, "holder", cpu=4).admit(1)
    waiter = job(scene, "next", 2, cpu=1)
    main = waiter.spec["podSets"][0]
    waiter.edit(2, podSets=[main, main | {"name": "workers", "count": 6}]).wait(2, LEAD + short(amount=3))
    [lack] = why(record(), "next").causes
    assert (lack.requested, lack.available, lack.short) == (7, 4, 3)
    assert "1 Pod of 1 CPU (main) and 6 Pods of 1 CPU (workers)" in lack.evidence[0]


def test_pod_sets_that_could_split_over_flavors_are_not_said_to_never_fit(scene, record):
    scene.cluster_queue(resourceGroups=[group("cpu", a=4, b=4)])
    job(scene, "holder", cpu=4).admit(1, flavor="a")
    waiter = job(scene, "next", 2, cpu=3)
    main = waiter.spec["podSets"][0]
    waiter.edit(2, podSets=[main | {"name": "head"}, main]).wait(2, f"{LEAD}{short('a', 3)}, {short('b', 2)}")
    answer = why(record(), "next")
    assert [(each.kind, each.flavor, each.short) for each in answer.causes] == [
        ("quota", "a", 3),
        ("quota", "b", 2),
    ]


def test_the_best_flavor_tells_how_the_wait_can_end(scene, record):
    scene.cluster_queue(resourceGroups=[group("cpu", small=1, large=4, spot=9)])
    job(scene, "holder", cpu=3).admit(1, flavor="large")
    never = "insufficient quota for cpu in flavor small, request > maximum capacity (2 > 1)"
    taint = "untolerated taint {spot true NoSchedule <nil>} in flavor spot"
    job(scene, "next", 2, cpu=2).wait(2, f"{LEAD}{never}, {short('large')}, {taint}")
    answer = why(record(), "next")
    assert [(each.kind, each.flavor) for each in answer.causes] == [
        ("quota", "large"),
        ("exceeds-quota", "small"),
        ("no-flavor", "spot"),
    ]
    assert answer.can_ever_fit


def test_a_resource_that_can_never_fit_outweighs_one_that_kueue_names(scene, record):
    scene.cluster_queue(resourceGroups=[group("cpu", default=1), group("nvidia.com/gpu", a100=1)])
    job(scene, "holder").admit(1)
    scene.workload(scene.job("next", 2), 2, requests={"cpu": 1, "nvidia.com/gpu": 2}).wait(2)
    answer = why(record(), "next")
    assert "can never fit: it asks for 2 GPUs" in answer.summary
    assert answer.can_ever_fit is False


def test_racks_that_are_too_small_do_not_outweigh_a_flavor_that_will_come_free(scene, record):
    scene.thing("Topology", "racks", 0, {"levels": [{"nodeLabel": "rack"}]}, namespace="")
    scene.written[-1][1]["object"]["apiVersion"] = f"{KUEUE}v1beta2"
    scene.thing(
        "ResourceFlavor", "racked", spec={"topologyName": "racks", "nodeLabels": {"pool": "a"}}, namespace=""
    )
    scene.thing(
        "ResourceFlavor", "roomy", spec={"topologyName": "racks", "nodeLabels": {"pool": "b"}}, namespace=""
    )
    for pool, cpu in (("a", "1"), ("b", "8")):
        node = scene.node(pool, 0, {"cpu": cpu, "pods": "9"}, labels={"pool": pool, "rack": pool})
        node.set(0, "Ready", True).write(0)
    scene.cluster_queue(resourceGroups=[group("cpu", racked=9, roomy=4)])
    job(scene, "holder", cpu=3).admit(1, flavor="roomy")
    job(scene, "next", 2, cpu=2)
    answer = why(record(), "next")
    assert [(each.kind, each.flavor) for each in answer.causes] == [
        ("quota", "roomy"),
        ("topology", "racked"),
    ]
    assert "never fit on the nodes of flavor racked" in answer.causes[1].summary


def test_a_job_that_may_start_smaller_is_measured_at_its_smallest(scene, record):
    scene.cluster_queue()
    job(scene, "holder", cpu=3).admit(1)
    waiter = job(scene, "next", 2, count=8)
    waiter.spec["podSets"][0]["minCount"] = 2
    waiter.wait(2, LEAD + "insufficient quota for cpu in flavor default, request > maximum capacity (8 > 4)")
    [lack] = why(record(), "next").causes
    assert (lack.kind, lack.requested, lack.short) == ("quota", 2, 1)


def test_only_ten_holders_are_listed_and_all_are_counted(scene, record):
    scene.cluster_queue(quota={"cpu": 15})
    for index in range(14):
        job(scene, f"holder-{index}", cpu=2 if index == 7 else 1).admit(1)
    job(scene, "next", 2).wait(2)
    answer = why(record(), "next")
    assert (len(answer.causes[0].holders), answer.causes[0].holder_count) == (10, 14)
    assert re.search(r"held by team/holder-7 \(2\), .* and 11 more\.", answer.summary)


def test_a_strict_fifo_head_blocks_a_job_that_would_fit(scene, record):
    scene.cluster_queue(queueingStrategy="StrictFIFO")
    job(scene, "holder", cpu=2).admit(1)
    job(scene, "head", 2, cpu=3).wait(2)
    job(scene, "small", 3).edit(50, priority=9)
    recorded = record()
    [behind] = why(recorded, "small", 40).causes
    assert (behind.kind, behind.blocked_by.label) == ("strict-fifo", "team/head")
    assert kinds(why(recorded, "head", 40)) == ["quota"]
    assert [each.label for each in why(recorded, "head", 60).line.ahead] == ["team/small"]


def test_a_message_that_is_out_of_date_is_not_passed_off_as_true(scene, record):
    scene.cluster_queue()
    job(scene, "holder", cpu=4).admit(1).finish(10)
    job(scene, "next", 2).wait(2)
    summary = why(record(), "next").summary
    assert re.search(
        "yet to try it again, though there is now room.* last try, Kueue found it 1 CPU short", summary
    )


@pytest.mark.parametrize(("held", "by_the_record"), [(1, "there is room for it"), (4, "it is 1 CPU short")])
def test_where_the_model_never_agreed_kueues_word_is_given_and_that_is_said(
    scene, record, held, by_the_record
):
    scene.cluster_queue()
    job(scene, "holder", cpu=held).admit(1)
    job(scene, "next", 5).wait(5, LEAD + short(amount=3))
    answer = why(record(), "next")
    assert (answer.causes[0].short, answer.causes[0].remedies) == (3, [])
    assert re.search(
        f"because Kueue found it 3 CPUs short.* The record disagrees.*{by_the_record}", answer.summary
    )


def test_kueue_may_count_a_reservation_before_it_writes_it_and_a_release_after(scene, record):
    scene.cluster_queue()
    job(scene, "leaving", cpu=2).admit(1).finish(9.5)
    job(scene, "unwritten", 5, cpu=2).admit(10.4)
    job(scene, "next", 6, cpu=4).wait(10, LEAD + short(amount=4))
    recorded = record()
    fresh = why(recorded, "next", 10.2)
    assert "because Kueue found it 4 CPUs short" in fresh.summary
    later = why(recorded, "next", 20)
    assert (later.causes[0].short, holders(later.causes[0])) == (2, {"team/unwritten": 2})
    assert "disagrees" not in fresh.summary + later.summary


def test_waiting_is_not_advised_behind_a_head_that_can_never_fit(scene, record):
    scene.cluster_queue(queueingStrategy="StrictFIFO")
    job(scene, "huge", 1, cpu=9)
    job(scene, "small", 2)
    answer = why(record(), "small")
    assert (answer.can_ever_fit, answer.line.position) == (True, 2)
    assert answer.advice[0].startswith("Waiting may not help")


def test_a_reservation_lost_to_a_retry_does_not_end_the_wait(scene, record):
    scene.cluster_queue()
    waiter = (
        job(scene, "next").reserve(10).evict(20, "AdmissionCheck", "At least one admission check is false")
    )
    waiter.release(21).requeue(30).admit(60)
    recorded = record()
    for at, length in ((20.5, 20.5), (50, 50)):
        answer = why(recorded, "next", at)
        assert answer.wait_seconds == sum(each.seconds for each in answer.waited) == length
    assert re.findall(r"\b\d+s", answer.summary) == ["50s"]
    assert re.findall(r"waited (\w+)", why(recorded, "next").summary) == ["1m"]


def test_the_record_wins_over_an_older_figure_and_says_so(scene, record):
    scene.cluster_queue()
    job(scene, "holder", cpu=2).admit(1)
    job(scene, "next", 2, cpu=3).wait(2)
    job(scene, "nimble", 5).admit(5)
    [lack] = why(record(), "next").causes
    assert lack.short == 2
    assert "is now out of date" in lack.evidence[-1]


def test_a_job_that_kueue_has_not_looked_at_is_measured_all_the_same(scene, record):
    scene.cluster_queue()
    job(scene, "holder", cpu=3).admit(1)
    job(scene, "large", 2, cpu=2)
    job(scene, "small", 2)
    recorded = record()
    assert (kinds(why(recorded, "large")), kinds(why(recorded, "small"))) == (["quota"], ["unevaluated"])


@pytest.mark.parametrize(
    ("message", "kind", "words"),
    [
        (LEAD + 'topology "racks" allows to fit only 2 out of 4 pod(s)', "topology", "only 2 out of 4"),
        (LEAD + "resource example.com/fpga unavailable in ClusterQueue", "no-flavor", "example.com/fpga"),
        (LEAD + "flavor default doesn't match node affinity", "no-flavor", "flavor default does not suit it"),
        (
            "workload namespace doesn't match ClusterQueue selector",
            "misconfigured",
            "namespace doesn't match",
        ),
        ("waiting for all admitted workloads to be in PodsReady condition", "pods-ready", "become ready"),
        ("Admission is gated by: example.com/budget", "gated", "example.com/budget"),
        ("the moon is {wrong}", "other", "the moon is {wrong}"),
    ],
)
def test_a_cause_other_than_quota_is_told_in_its_own_terms(scene, record, message, kind, words):
    scene.cluster_queue()
    job(scene, "next", 2).wait(2, message)
    answer = why(record(), "next")
    assert (answer.stage, kinds(answer), answer.causes[0].message) == ("admission", [kind], message)
    assert words in answer.summary


def test_a_missing_or_broken_cluster_queue_is_told_from_the_record(scene, record):
    scene.cluster_queue("other")
    job(scene, "next", 2).wait(2, "ClusterQueue  doesn't exist", "Inadmissible")
    scene.cluster_queue(at=20).set(
        20, "Active", False, "FlavorNotFound", "references missing ResourceFlavor(s): a"
    ).write(20)
    recorded = record()
    assert "points to ClusterQueue main, which does not exist" in why(recorded, "next", 10).summary
    assert re.search("main is inactive.*missing ResourceFlavor", why(recorded, "next", 30).summary)


def test_time_waited_is_split_by_cause_up_to_the_moment(scene, record):
    scene.cluster_queue()
    job(scene, "holder", cpu=4).admit(0).finish(40)
    job(scene, "next").wait(0, "Admission is gated by: x").wait(10).reserve(40).admit(45)
    recorded = record()

    def waited(at):
        return [
            (each.cause, each.seconds)
            for each in why(recorded, "next", at).waited
            if each.stage == "admission"
        ]

    assert waited(25) == [("quota", 15), ("gated", 10)]
    assert waited(None) == [("quota", 30), ("gated", 10), ("admission-check", 5)]


def test_a_backoff_says_when_it_ends(scene, record):
    scene.cluster_queue()
    waiter = job(scene, "next").admit(1).evict(10)
    waiter.status["requeueState"] = {"count": 1, "requeueAt": "2026-03-01T12:01:10Z"}
    waiter.release(11)
    answer = why(record(), "next", 40)
    assert kinds(answer) == ["backoff", "pods-ready-timeout"]
    assert "back in the queue in 30s" in answer.summary


def test_with_no_queue_on_record_only_kueues_words_are_given(new_history):
    scene = Scene()
    job(scene, "next").wait(1, NO_QUOTA).write(9)
    answer = why(new_history().load_lines(scene.lines()), "next")
    assert (kinds(answer), answer.causes[0].short, answer.causes[0].holders) == (["quota"], 1, [])
    assert any("who held the quota is not known" in each for each in answer.unknowns)


def test_a_moment_outside_the_record_is_owned_up_to(scene, record):
    scene.cluster_queue()
    job(scene, "next", 5, cpu=9).wait(5)
    recorded = record()
    assert why(recorded, "next", 1).summary == "team/next did not exist yet. It was created 4s later."
    later = why(recorded, "next", 5000)
    assert not later.coverage.complete
    assert later.at == later.coverage.recorded_until
    assert any(each.startswith("The record ends before the time asked about.") for each in later.unknowns)


def test_in_a_gap_the_holders_on_record_are_not_trusted(scene, new_history):
    scene.cluster_queue()
    job(scene, "holder", cpu=4).admit(1)
    job(scene, "next", 2, cpu=2).wait(2, LEAD + short(amount=1)).write(5).write(5000).write(5010)
    recorded = new_history().load_lines(scene.lines(until=10)).load_lines(scene.lines(since=10))
    answer = why(recorded, "next", 2500)
    assert "Kueue found it 1 CPU short" in answer.summary
    assert (answer.causes[0].holders, answer.line) == ([], None)
    assert not answer.coverage.complete
    assert any("who held the quota is not known" in each for each in answer.unknowns)


def test_a_queue_that_is_only_missing_from_the_record_is_not_blamed(scene, record):
    scene.cluster_queue()
    job(scene, "next", 2, queue="unrecorded").wait(2)
    assert kinds(why(record(), "next")) == ["quota"]


def test_a_queue_with_no_namespace_selector_accepts_nobody(scene, record):
    scene.cluster_queue(stopPolicy="None", flavorFungibility={})
    job(scene, "next", 2).wait(2, "workload namespace doesn't match ClusterQueue selector")
    answer = why(record(), "next")
    assert kinds(answer) == ["misconfigured"]
    assert "or any other, as it has no namespaceSelector" in answer.summary


@pytest.mark.parametrize(
    "message",
    [
        "KueueDRAIntegration feature does not support use of resource claims",
        "spec.podSets[0].template.spec.resourceClaims[0].resourceClaimTemplateName: Not found: "
        '"DeviceClass gpu is not mapped in DRA configuration for podset main"',
    ],
)
def test_a_device_claim_that_kueue_refuses_is_no_backoff(scene, record, message):
    scene.cluster_queue()
    job(scene, "next", 2).set(2, "Requeued", False, "Inadmissible", message).wait(2, message, "Inadmissible")
    answer = why(record(), "next")
    assert kinds(answer) == ["misconfigured"]
    assert f'does not accept its device claims: "{message}"' in answer.summary
    assert wait_cause("Inadmissible", message) == "misconfigured"
