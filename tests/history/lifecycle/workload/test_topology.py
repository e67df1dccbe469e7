"""Placements, failed nodes and replacements, from both encodings of a topology assignment."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from history.contract.objects.topology import described
from history.kubernetes.domains import HOSTNAME
from history.lifecycle.life import Life
from history.lifecycle.workload.topology import moves_in, place_attempts
from history.times import SECOND
from tests.support.builders import Scene
from tests.support.lives import intervals_of, life_of


def listed(levels, domains):
    return {"levels": levels, "domains": [{"values": list(key), "count": n} for key, n in domains.items()]}


def packed(levels, domains):
    columns = [
        {"universal": each[0]}
        if len(set(each)) == 1
        else {"individual": {"prefix": each[0][0], "roots": [value[1:] for value in each]}}
        for each in zip(*domains, strict=True)
    ]
    piece = {"domainCount": len(domains), "valuesPerLevel": columns}
    return {"levels": levels, "slices": [piece | {"podCounts": {"individual": list(domains.values())}}]}


class Ring:
    def __init__(self, encode, levels=(HOSTNAME,)):
        self.workload, self.encode, self.levels = Scene().workload(None, name="ring", count=3), encode, levels

    def place(self, at, domains, unhealthy=()):
        status = self.workload.status
        if "admission" not in status:
            self.workload.admit(at)
        status["admission"]["podSetAssignments"][0]["topologyAssignment"] = self.encode(self.levels, domains)
        status["unhealthyNodes"] = [{"name": each} for each in unhealthy]
        self.workload.write(at)

    def moves(self):
        found = moves_in(life_of(self.workload).versions)
        return [(each.reason, described(each.domains), *each.failed, *each.replacements) for each in found]


pytestmark = pytest.mark.parametrize("encode", [listed, packed])


def test_a_placement_above_the_nodes_names_each_level(encode):
    ring = Ring(encode, ["example.com/block", "example.com/rack"])
    ring.place(1, {("b1", "r1"): 2, ("b1", "r2"): 1})
    assert ring.moves() == [("TopologyAssigned", "block b1; racks r1, r2")]


def test_a_node_can_be_replaced_by_one_that_it_uses_already(encode):
    ring = Ring(encode)
    ring.place(1, {("n1",): 2, ("n2",): 1})
    ring.place(5, {("n1",): 2, ("n2",): 1}, unhealthy=["n2"])
    ring.place(6, {("n1",): 2, ("n2",): 1}, unhealthy=["n2"])
    ring.place(7, {("n1",): 3})
    assert ring.moves() == [
        ("TopologyAssigned", "nodes n1, n2"),
        ("NodeFailed", "nodes n1, n2", "n2"),
        ("NodeReplaced", "node n1", "n2", "n1"),
    ]


def test_other_nodes_after_an_eviction_are_a_new_placement_and_fewer_nodes_are_no_replacement(encode):
    ring = Ring(encode)
    ring.place(1, {("n1",): 2, ("n2",): 1}, unhealthy=["n2"])
    ring.workload.evict(3, "NodeFailures").release(4)
    ring.place(9, {("n1",): 2, ("n3",): 1})
    ring.place(12, {("n1",): 2})
    assert [each[0] for each in ring.moves()] == ["TopologyAssigned", "NodeFailed", "TopologyAssigned"]


def test_a_placement_goes_to_its_own_attempt_when_kueues_clock_is_ahead(encode):
    ring = Ring(encode)
    ring.place(10, {("n1",): 3})
    ring.workload.evict(20).release(21)
    ring.place(30, {("n2",): 3})
    observations = life_of(ring.workload).observations
    life = Life([replace(each, observed_at=each.observed_at - 2 * SECOND) for each in observations])
    attempts = [
        SimpleNamespace(reserved_at=each.reserved_at, domains=[]) for each in intervals_of(life).attempts
    ]
    place_attempts(attempts, moves_in(life.versions))
    assert [described(each.domains) for each in attempts] == ["node n1", "node n2"]
