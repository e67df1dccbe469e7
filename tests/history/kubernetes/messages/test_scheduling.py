"""The scheduler's refusals."""

import json

import pytest

from history.kubernetes.messages.scheduling import parse_quota_refusal, parse_unschedulable
from tests.support.histories import RECORDINGS

FORMS = json.loads((RECORDINGS / "messages.json").read_text())["failedScheduling"]
THEIR_NAMES = {"insufficient-resource": "insufficient", "pod-anti-affinity": "pod anti-affinity"}


@pytest.mark.parametrize("form", FORMS, ids=range(len(FORMS)))
def test_each_listed_form_parses_as_stated(form):
    parsed = parse_unschedulable(form["message"])
    causes = {
        f"{THEIR_NAMES.get(each.kind, each.kind.replace('-', ' '))} {each.detail}".strip(): each.nodes
        for each in parsed.refusals
    }
    assert (parsed.total_nodes, causes) == (form["nodes"], form["causes"])


def test_reasons_are_ranked_by_number_and_not_as_text():
    parsed = parse_unschedulable("0/12 nodes are available: 2 Insufficient cpu, 10 Too many pods.")
    assert [each.nodes for each in parsed.refusals] == [10, 2]


@pytest.mark.parametrize(
    ("reasons", "verdict"),
    [
        ("3 Insufficient cpu, 2 Too many pods.", True),
        ("3 Insufficient cpu.", False),
        ("5 Insufficient cpu, 5 Insufficient memory.", None),
        ("pod has unbound immediate PersistentVolumeClaims.", None),
    ],
)
def test_counts_account_for_every_node_only_if_they_add_up(reasons, verdict):
    assert parse_unschedulable(f"0/5 nodes are available: {reasons}").all_nodes_counted is verdict


@pytest.mark.parametrize(
    ("tail", "preemption"),
    [
        (
            " preemption: not eligible due to preemptionPolicy=Never.",
            "not eligible due to preemptionPolicy=Never",
        ),
        (" no new claims to deallocate, preemption: 0/2 nodes are available: 2 Too many pods.", "0/2 nodes"),
        (" still not schedulable, preemption: 0/2 nodes are avail ...", "0/2 nodes"),
        (" not found", ""),
        (".", ""),
    ],
)
def test_a_tail_adds_no_reason(tail, preemption):
    parsed = parse_unschedulable(f"0/2 nodes are available: 2 Insufficient nvidia.com/gpu.{tail}")
    assert [(each.nodes, each.detail) for each in parsed.refusals] == [(2, "nvidia.com/gpu")]
    assert parsed.preemption.startswith(preemption)
    assert not parsed.cut_short


@pytest.mark.parametrize(
    ("reason", "kind"),
    [
        ("node(s) had untolerated taint(s)", "taint"),
        ("node(s) were unschedulable", "cordoned"),
        ("node(s) didn't match Pod's node affinity/selector", "node-affinity"),
        ("node(s) didn't satisfy plugin(s) [NodeAffinity]", "node-affinity"),
        ("node(s) didn't have free ports for the requested pod ports", "host-port"),
        ("node(s) didn't match pod affinity rules", "pod-affinity"),
        ("node(s) didn't satisfy existing pods anti-affinity rules", "pod-anti-affinity"),
        ("node(s) didn't match pod topology spread constraints (missing required label)", "topology-spread"),
        ("node(s) had no available volume zone", "volume-affinity"),
        ("node(s) didn't find available persistent volumes to bind", "no-volume"),
        ("node(s) exceed max volume count", "volume-limit"),
        ("cannot allocate all claims", "device-claim"),
        ("vendor.example/fpga: 3/4 slots in use, none free", "unknown"),
    ],
)
def test_a_counted_reason_keeps_its_count_and_its_text(reason, kind):
    [refusal] = parse_unschedulable(f"0/7 nodes are available: 7 {reason}.").refusals
    assert (refusal.kind, refusal.nodes, refusal.text) == (kind, 7, reason)


def test_another_schedulers_words_are_kept_whole():
    message = "Failed to schedule pod, incompatible with nodepool gpu, 3 requirements"
    parsed = parse_unschedulable(message)
    assert (parsed.total_nodes, parsed.refusals) == (None, [("unknown", None, message, "")])


def test_a_resource_quotas_refusal_gives_its_figures():
    refusal = parse_quota_refusal(
        'Error creating: pods "a-1" is forbidden: exceeded quota: compute, requested: cpu=2,memory=1Gi, '
        "used: cpu=3,memory=1Gi, limited: cpu=4,memory=1Gi"
    )
    assert refusal == ("compute", "cpu=2,memory=1Gi", "cpu=3,memory=1Gi", "cpu=4,memory=1Gi", "")
    strict = parse_quota_refusal("forbidden: failed quota: compute: must specify limits.cpu for: main")
    assert (strict.name, strict.unspecified) == ("compute", "limits.cpu for: main")
    assert parse_quota_refusal('serviceaccount "x" not found') is None
