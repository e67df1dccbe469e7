"""What a Workload asks for, and which flavor it gets."""

import pytest

from history.admission.assessment import assess
from history.admission.results import OutOfRange, OverCapacity, Shortfall, Uncovered, Unsuitable
from tests.support.builders import KUEUE
from tests.support.contests import policy
from tests.support.model import Cluster


def assessed(cluster, workload):
    return assess(cluster.snapshot(), workload.uid)


def asked(cluster, workload):
    """In a queue with no quota."""
    cluster.queue(cpu=0)
    [obstacle] = assessed(cluster, workload).obstacles
    return obstacle.request


def test_defaults_of_a_limit_range_come_before_a_containers_own_limit():
    cluster = Cluster()
    cluster.thing("LimitRange", "l", 0, {"limits": [{"type": "Container", "defaultRequest": {"cpu": "2"}}]})
    containers = [{"name": "bare"}, {"name": "limited", "resources": {"limits": {"cpu": "5"}}}]
    assert asked(cluster, cluster.pending(pod={"containers": containers})) == 4


def test_a_request_outside_a_limit_range_never_fits():
    cluster = Cluster()
    cluster.queue()
    cluster.thing("LimitRange", "l", 0, {"limits": [{"type": "Container", "max": {"cpu": "2"}}]})
    found = assessed(cluster, cluster.pending(3))
    assert (found.outcome, found.obstacles) == (
        "never",
        (OutOfRange("main", "Container", "max", "cpu", 3, 2),),
    )


def test_a_runtime_class_adds_its_overhead_to_each_pod():
    cluster = Cluster()
    sandbox = cluster.thing("RuntimeClass", "sandbox", namespace="")
    sandbox.body |= {"overhead": {"podFixed": {"cpu": "250m"}}}
    cluster.written.clear()
    sandbox.write(0, "ADDED")
    assert asked(cluster, cluster.pending(count=2, pod={"runtimeClassName": "sandbox"})) == 2.5


def test_resources_are_excluded_and_transformed():
    rule = {"input": "example.com/half", "strategy": "Replace", "outputs": {"cpu": "500m"}}
    cluster = Cluster().settings(resources={"excludeResourcePrefixes": ["nic"], "transformations": [rule]})
    assert asked(cluster, cluster.pending(requests={"cpu": 1, "example.com/half": 3, "nic/fast": 1})) == 2.5


def test_kueues_own_total_wins_until_the_spec_changes():
    cluster = Cluster()
    workload = cluster.pending(count=2, generation=1)
    workload.status["resourceRequests"] = [{"name": "main", "resources": {"cpu": "7"}}]
    workload.wait(5).condition("QuotaReserved")["observedGeneration"] = 1
    assert asked(cluster, workload.write(5)) == 7
    workload.metadata["generation"], workload.spec["podSets"][0]["count"] = 2, 3
    assert assessed(cluster, workload.write(6)).obstacles[0].request == 3


def test_reclaimable_pods_are_not_asked_for():
    cluster = Cluster()
    workload = cluster.pending(count=5)
    workload.status["reclaimablePods"] = [{"name": "main", "count": 2}]
    assert asked(cluster, workload.write(5)) == 3


def test_a_slice_needs_only_what_it_adds_and_keeps_its_flavor():
    cluster = Cluster()
    cluster.queue(flavors={"roomy": 99, "default": 7})
    old = cluster.running(count=6)
    new = cluster.pending(count=8, annotations={f"{KUEUE}workload-slice-replacement-for": f"team/{old.name}"})
    kept, short = assessed(cluster, new).obstacles
    assert (kept, short.request, short.short) == (Unsuitable("main", "roomy", "slice", "default"), 2, 1)


@pytest.mark.parametrize(
    ("strategy", "outcome"), [("BlockUndeclared", "never"), ("IgnoreUndeclared", "fits")]
)
def test_a_resource_that_the_queue_does_not_cover(strategy, outcome):
    cluster = Cluster().settings(resources={"quotaCheckStrategy": strategy})
    cluster.queue()
    found = assessed(cluster, cluster.pending(requests={"cpu": 1, "gpu": 1}))
    assert (found.outcome, found.obstacles) == (outcome, (Uncovered("main", "gpu"),) * (outcome == "never"))


def test_later_pod_sets_count_on_top_of_earlier_ones():
    cluster = Cluster()
    cluster.queue()
    workload = cluster.pending(3)
    workload.spec["podSets"].append(workload.spec["podSets"][0] | {"name": "workers"})
    assert assessed(cluster, workload.write(5)).obstacles == (
        OverCapacity("workers", "default", "cpu", 6, 4),
    )


@pytest.mark.parametrize(
    ("pod", "flavor"),
    [
        ({}, "east"),
        ({"tolerations": [{"key": "spot", "operator": "Exists"}]}, "spot"),
        ({"nodeSelector": {"zone": "west", "unset": "x"}}, "west"),
    ],
)
def test_the_first_flavor_that_suits_is_taken(pod, flavor):
    cluster = Cluster()
    cluster.flavor("spot", nodeTaints=[{"key": "spot", "effect": "NoSchedule"}])
    for zone in ("east", "west"):
        cluster.flavor(zone, nodeLabels={"zone": zone})
    cluster.queue(flavors={"spot": 4, "east": 4, "west": 4})
    assert assessed(cluster, cluster.pending(pod=pod)).grants[0].flavors == {"cpu": flavor}


@pytest.mark.parametrize(
    ("flavors", "fungibility", "expected"),
    [
        (("borrowed", "free"), {}, "borrowed"),
        (("borrowed", "free"), {"whenCanBorrow": "TryNextFlavor"}, "free"),
        (("taken", "borrowed"), {}, "borrowed"),
        (("taken", "free"), {"whenCanPreempt": "MayStopSearch"}, "taken"),
        (("taken", "borrowed"), {"whenCanBorrow": "TryNextFlavor"}, "borrowed"),
        (
            ("taken", "borrowed"),
            {"whenCanBorrow": "TryNextFlavor", "preference": "PreemptionOverBorrowing"},
            "taken",
        ),
    ],
)
def test_fungibility_says_where_the_search_for_a_flavor_stops(flavors, fungibility, expected):
    cluster = Cluster()
    quotas = {name: 0 if name == "borrowed" else 2 for name in flavors}
    cluster.queue(flavors=quotas, cohort="all", flavorFungibility=fungibility, **policy("LowerPriority"))
    cluster.queue("lender", flavors={"borrowed": 2}, cohort="all")
    cluster.running(2, flavor="taken")
    assert assessed(cluster, cluster.pending(2, priority=1)).grants[0].flavors == {"cpu": expected}


def test_a_shortfall_names_what_binds_and_whether_priority_could_help():
    cluster = Cluster().settings()
    cluster.queue(cpu=(2, 2), cohort="all", **policy("LowerPriority"))
    cluster.queue("lender", 9, cohort="all")
    cluster.running(2)
    found = assessed(cluster, cluster.pending(3, priority=9))
    limit = "borrowing-limit", "ClusterQueue", "main"
    assert found.obstacles == (Shortfall("main", "default", "cpu", 3, 1, *limit, may_preempt=False),)
    assert (found.outcome, found.can_ever_fit) == ("not-now", True)


@pytest.mark.parametrize(("least", "pods"), [(2, 4), (5, None)])
def test_partial_admission_takes_the_most_that_fits(least, pods):
    cluster = Cluster()
    cluster.queue()
    found = assessed(cluster, cluster.pending(count=6, pod_set={"minCount": least}))
    assert [each.pods for each in found.grants] == ([pods] if pods else [])
    assert found.can_ever_fit == bool(pods)


def test_a_fit_is_not_claimed_where_workloads_may_be_missing_but_a_shortfall_is():
    cluster = Cluster()
    cluster.queue()
    cluster.running(3)
    small, large = cluster.pending(1), cluster.pending(2)
    snapshot = cluster.snapshot()
    snapshot.unrecorded = frozenset(["Workload"])
    assert [assess(snapshot, each.uid).outcome for each in (small, large)] == ["unknown", "not-now"]
