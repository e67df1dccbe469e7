"""Kueue's reasons for a wait."""

import pytest

from history.kubernetes.messages.pending import (
    parse_obstacles,
    parse_queue_trouble,
    parse_victim_count,
    wait_cause,
)

LEAD = "couldn't assign flavors to pod set main: "
SHORT = "insufficient unused quota for cpu in flavor a, 500m more needed"
NEVER = "insufficient quota for memory in flavor b, request > maximum capacity (2Gi > 1Gi)"


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (LEAD + SHORT, "quota"),
        (LEAD + "insufficient unused quota in cohort for cpu in flavor a, 1 more needed", "quota"),
        (LEAD + "borrowing limit for cpu in flavor a exceeded", "quota"),
        (LEAD + NEVER, "exceeds-quota"),
        (LEAD + "insufficient quota for cpu in flavor a in ClusterQueue", "exceeds-quota"),
        (f"{LEAD}{NEVER}, {SHORT}", "quota"),
        (f"{LEAD}{SHORT}; couldn't assign flavors to pod set workers: {NEVER}", "exceeds-quota"),
        (f"{LEAD}{SHORT}. Pending the preemption of 2 workload(s)", "preemption"),
        (LEAD + "resource nvidia.com/gpu unavailable in ClusterQueue", "no-flavor"),
        (LEAD + "untolerated taint {spot true NoSchedule <nil>} in flavor a", "no-flavor"),
        (LEAD + 'topology "racks" allows to fit only -2 out of 4 pod(s)', "topology"),
        (
            LEAD + 'topology "racks" doesn\'t allow to fit; 1/2 slice(s) fit on level example.com/rack',
            "topology",
        ),
        (
            f"{LEAD}could not assign a flavor since the original workload is assigned: b, {SHORT}, {NEVER}",
            "exceeds-quota",
        ),
        ("invalid namespace selector: no such operator", "misconfigured"),
        ("LocalQueue typo doesn't exist", "missing-queue"),
        ("ClusterQueue main is inactive", "stopped-queue"),
        ("workload namespace doesn't match ClusterQueue selector", "misconfigured"),
        ("Admission is gated by: example.com/approval", "gated"),
        ("ClusterQueue  doesn't exist", None),
        ("Workload no longer fits after processing another workload", None),
        ("a message of a later release", "other"),
    ],
)
def test_a_message_has_one_cause(message, cause):
    assert wait_cause("Pending", message) == cause


def test_amounts_are_in_cores_and_bytes():
    short, never = parse_obstacles(f"{LEAD}{NEVER}, {SHORT}")
    assert (short.flavor, short.resource, short.short) == ("a", "cpu", 0.5)
    assert (never.request, never.capacity) == (2 * 2**30, 2**30)


def test_earlier_pod_sets_count_towards_the_request():
    [obstacle] = parse_obstacles(
        f"{LEAD}insufficient quota for cpu in flavor a, previously considered podsets requests (1) + "
        "current podset request (4) > maximum capacity (4)"
    )
    assert (obstacle.request, obstacle.capacity) == (5, 4)


def test_a_message_can_name_a_queue_or_count_victims():
    assert parse_queue_trouble("LocalQueue typo doesn't exist") == ("LocalQueue", "typo")
    assert parse_queue_trouble("ClusterQueue  doesn't exist") is None
    assert parse_victim_count(f"{LEAD}{SHORT}. Pending the preemption of 3 workload(s)") == 3
    assert parse_victim_count(LEAD + SHORT) is None


def test_a_topology_of_several_layers_is_one_obstacle():
    text = (
        'topology "t" doesn\'t allow to fit; 0/1 slice(s) fit on level a.io/block; 3/4 slice(s) fit on level '
        'a.io/rack. Total nodes: 8; excluded: resource "cpu": 5'
    )
    assert [each.text for each in parse_obstacles(LEAD + text)] == [text]
