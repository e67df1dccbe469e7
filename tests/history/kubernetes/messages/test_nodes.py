"""What Karpenter, the cluster autoscaler and the kubelet write about a Pod."""

import pytest

from history.kubernetes.events import Event
from history.kubernetes.messages.nodes import evicting_autoscaler, is_rejection, scale_up_told_by
from history.kubernetes.objects import Ref
from history.times import EPOCH

TAINTED = 'incompatible with nodepool "system", did not tolerate a=b:NoSchedule'


def event(reason, message, reporter=""):
    return Event("", Ref(), EPOCH, reason=reason, message=message, reporter=reporter)


@pytest.mark.parametrize(
    ("text", "kind", "pool"),
    [
        (f'{TAINTED}; all available instance types exceed limits for nodepool: "spot"', "limit", "spot"),
        ("all available instance types exceed limits for nodepool (NodePool=x64)", "limit", "x64"),
        ("no instance type has enough resources, requirements=a In [b]", "too-large", ""),
        (
            f'incompatible with nodepool "a", (no instance type has the required offering); {TAINTED}',
            "no-offering",
            "a",
        ),
        ("incompatible requirements, key karpenter.sh/nodepool", "unsuited", ""),
        (TAINTED, "tainted", "system"),
    ],
)
def test_karpenters_verdict_is_that_of_the_pool_that_came_nearest(text, kind, pool):
    assert scale_up_told_by(event("FailedScheduling", f"Failed to schedule pod, {text}")) == (
        "karpenter",
        kind,
        pool,
    )


@pytest.mark.parametrize(
    ("reason", "message", "kind"),
    [
        (
            "NotTriggerScaleUp",
            "pod didn't trigger scale-up: 3 Insufficient cpu, 1 max node group size reached",
            "group-size",
        ),
        ("NotTriggerScaleUp", "pod didn't trigger scale-up: 1 in backoff after failed scale-up", "backoff"),
        ("NotTriggerScaleUp", "pod didn't trigger scale-up: 2 Insufficient memory", "too-large"),
        ("TriggeredScaleUp", "pod triggered scale-up: [{gpu 1->2 (max: 4)}]", "adding"),
        ("Nominated", "Pod should schedule on: nodeclaim/default-8x2kq", "adding"),
        ("Nominated", "Pod should schedule on: node/worker-1", None),
        ("FailedScheduling", "0/2 nodes are available: 2 Insufficient cpu.", None),
    ],
)
def test_whether_a_node_is_coming(reason, message, kind):
    told = scale_up_told_by(event(reason, message))
    assert (told and told.kind) == kind


def test_only_an_autoscalers_own_event_is_its_eviction():
    assert evicting_autoscaler(event("Evicted", "Evicted pod: Drifted", "karpenter")) == "karpenter"
    assert evicting_autoscaler(event("Evicted", "The node was low on resource: memory.", "kubelet")) is None
    assert evicting_autoscaler(event("ScaleDown", "marked the node as toBeDeleted/unschedulable")) is None


def test_the_kubelet_says_evicted_both_of_a_pod_that_it_stops_and_of_one_that_it_refuses():
    assert is_rejection("Evicted", "Pod was rejected: The node had condition: [DiskPressure].")
    assert is_rejection("OutOfnvidia.com/gpu", "")
    assert not is_rejection("Evicted", "The node was low on resource: memory.")
