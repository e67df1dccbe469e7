"""Rules that differ between Kueue's releases, or that a gate turns off."""

import pytest

from history.admission.assessment import assess
from history.admission.results import Held
from history.admission.setup import settings as switches
from tests.support.contests import policy
from tests.support.model import Cluster


def flavor_for(cluster, workload):
    return assess(cluster.snapshot(), workload.uid).grants[0].flavors["cpu"]


@pytest.mark.parametrize(
    ("release", "on"),
    [("0.15.5", False), ("0.15.6", True), ("0.16.2", False), ("0.16.3", True), ("0.17.0", True)],
)
def test_a_backport_counts_from_its_patch(release, on):
    assert Cluster().settings(release).snapshot().settings.recorded[switches.PREEMPT_WITHIN_NOMINAL] is on


@pytest.mark.parametrize(
    ("release", "flavor"), [("0.18.1", "spot"), ("0.17.6", "plain"), ("0.19.2", "plain")]
)
def test_a_flavor_once_had_to_set_a_label_that_another_in_its_group_sets(release, flavor):
    cluster = Cluster().settings(release)
    cluster.flavor("spot", nodeLabels={"spot": "true"})
    cluster.queue(flavors={"plain": 4, "spot": 4})
    assert flavor_for(cluster, cluster.pending(pod={"nodeSelector": {"spot": "true"}})) == flavor


@pytest.mark.parametrize(("release", "flavor"), [("0.16.1", "borrowed"), ("0.16.2", "taken")])
def test_the_preferences_were_swapped_at_first(release, flavor):
    cluster = Cluster().settings(release)
    fungibility = {"whenCanBorrow": "TryNextFlavor", "preference": "PreemptionOverBorrowing"}
    quotas = {"taken": 2, "borrowed": 0}
    cluster.queue(flavors=quotas, cohort="all", flavorFungibility=fungibility, **policy("LowerPriority"))
    cluster.queue("lender", flavors={"borrowed": 2}, cohort="all")
    cluster.running(2, flavor="taken")
    assert flavor_for(cluster, cluster.pending(2, priority=1)) == flavor


@pytest.mark.parametrize(("release", "outcome"), [("0.10.6", "not-now"), ("0.12.3", "preempts")])
def test_a_flavor_with_no_victims_once_hid_one_that_had_some(release, outcome):
    cluster = Cluster().settings(release)
    cluster.queue(flavors={"high": 2, "low": 2}, **policy("LowerPriority"))
    cluster.running(2, flavor="high", priority=9), cluster.running(2, flavor="low")
    waiter = cluster.pending(2, priority=1)
    assert assess(cluster.snapshot(), waiter.uid).outcome == outcome


@pytest.mark.parametrize(("release", "held"), [("0.18.2", None), ("0.18.3", Held("replacement-pods"))])
def test_a_group_that_lacks_pods_once_stayed_in_line(release, held):
    cluster = Cluster().settings(release)
    cluster.queue()
    group = cluster.pending().set(5, "WaitingForReplacementPods", True).write(5)
    assert cluster.snapshot().workloads[group.uid].held == held


@pytest.mark.parametrize(
    ("release", "gates", "expected"),
    [
        ("0.19.2", {}, (True, True)),
        ("0.19.2", {"DisableWaitForPodsReady": True, "QuotaCheckStrategy": False}, (False, False)),
        ("0.18.6", {}, (True, False)),
    ],
)
def test_a_gate_overrules_its_setting(release, gates, expected):
    config = {
        "waitForPodsReady": {"blockAdmission": True},
        "resources": {"quotaCheckStrategy": "IgnoreUndeclared"},
    }
    recorded = Cluster().settings(release, gates, **config).snapshot().settings.recorded
    assert (recorded[switches.BLOCK_ADMISSION], recorded[switches.IGNORE_UNDECLARED]) == expected


def test_a_pods_own_limit_stands_for_its_missing_request():
    cluster = Cluster()
    cluster.queue(cpu=0)
    workload = cluster.pending(1, pod={"resources": {"limits": {"cpu": "3"}}})
    assert assess(cluster.snapshot(), workload.uid).obstacles[0].request == 3
