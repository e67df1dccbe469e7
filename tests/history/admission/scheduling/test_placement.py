"""Whether a topology has room for a Workload."""

import pytest

from history.admission.assessment import assess
from history.admission.results import NoRoom
from tests.support.builders import KUEUE
from tests.support.contests import policy
from tests.support.model import Cluster

ONE_RACK = {"topologyRequest": {"required": "rack"}}


def assessed(cluster, workload):
    return assess(cluster.snapshot(), workload.uid)


def racked(**options):
    cluster = Cluster()
    nodes = cluster.racks(a=[4, 4], b=[4, 4])
    cluster.queue(flavors={"racked": 99}, **options)
    return cluster, nodes


def test_a_whole_rack_is_pinned_by_one_workload_or_pod_in_each():
    cluster, _ = racked()
    crumb = cluster.running(flavor="racked", on="a-0")
    agent = cluster.pod("agent", spec={"nodeName": "b-1"})
    found = assessed(cluster, cluster.pending(4, count=2, pod_set=ONE_RACK))
    [no_room] = found.obstacles
    assert (found.outcome, no_room.level, no_room.count) == ("not-now", "rack", 2)
    assert no_room.domains == (
        (("a",), 1, 2, {crumb.uid: {"cpu": 1}}, {}),
        (("b",), 1, 1, {}, {agent.uid: {"cpu": 1}}),
    )


@pytest.mark.parametrize(
    ("request_", "pods", "outcome"),
    [
        ({"required": "rack"}, 3, "never"),
        ({"preferred": "rack"}, 3, "fits"),
        ({}, 4, "fits"),
        ({}, 5, "never"),
        ({"podSetSliceRequiredTopology": "rack", "podSetSliceSize": 2}, 4, "fits"),
        ({"podSetSliceRequiredTopology": "rack", "podSetSliceSize": 3}, 3, "never"),
        ({"required": "room"}, 1, "never"),
    ],
)
def test_pods_must_fit_their_required_level_and_their_slices(request_, pods, outcome):
    cluster, _ = racked()
    workload = cluster.pending(4, count=pods, pod_set={"topologyRequest": request_})
    assert assessed(cluster, workload).outcome == outcome


def test_nodes_that_are_lost_cordoned_or_tainted_do_not_count():
    cluster, nodes = racked()
    workload = cluster.pending(4, count=2)
    nodes["a-0"].set(5, "Ready", False).write(5)
    nodes["a-1"].edit(5, unschedulable=True)
    assert assessed(cluster, workload).outcome == "fits"
    nodes["b-0"].edit(6, taints=[{"key": "repair", "effect": "NoSchedule"}])
    found = assessed(cluster, workload)
    assert (found.outcome, type(found.obstacles[0])) == ("never", NoRoom)


def test_room_is_made_by_preempting_though_quota_is_free():
    cluster, _ = racked(**policy("LowerPriority"))
    victim = cluster.running(flavor="racked", on="a-0")
    cluster.running(flavor="racked", on="b-0", priority=9)
    found = assessed(cluster, cluster.pending(4, count=2, priority=5, pod_set=ONE_RACK))
    assert [each.uid for each in found.victims] == [victim.uid]


def test_a_flavor_with_quota_but_no_nodes_gives_way_to_the_next():
    cluster = Cluster()
    cluster.racks(a=[4])
    cluster.flavor("empty", topologyName="racks", nodeLabels={"pool": "none"})
    cluster.queue(flavors={"empty": 9, "racked": 9})
    assert assessed(cluster, cluster.pending()).grants[0].flavors == {"cpu": "racked"}


def test_nodes_that_are_still_to_be_provisioned_are_not_needed():
    cluster = Cluster()
    cluster.racks()
    cluster.thing(
        "AdmissionCheck", "buy", 0, {"controllerName": f"{KUEUE}provisioning-request"}, namespace=""
    )
    cluster.queue(flavors={"racked": 9}, admissionChecksStrategy={"admissionChecks": [{"name": "buy"}]})
    assert assessed(cluster, cluster.pending(pod_set=ONE_RACK)).outcome == "fits"
