"""Which switches count as on record."""

import pytest

from history.admission.setup.settings import (
    BLOCK_ADMISSION,
    EQUIVALENCE_HASHING,
    FAIR_SHARING,
    HIERARCHICAL_PREEMPTION,
    PRIORITY_BOOST,
    read_settings,
)
from history.kubernetes.kinds import LEADER_LEASE
from tests.support.builders import KUEUE, Thing
from tests.support.model import Cluster

CONFIG = {"configVersion": "config.kueue.x-k8s.io/v1beta2"}


def test_a_gates_default_holds_only_if_both_places_that_can_set_it_are_on_record():
    deployment = {"image": "registry.example:5000/kueue:v0.18.3", "featureGates": {PRIORITY_BOOST: True}}
    assert read_settings([deployment]).recorded.keys().isdisjoint([FAIR_SHARING, EQUIVALENCE_HASHING])
    assert read_settings([deployment]).recorded[PRIORITY_BOOST]
    whole = read_settings([deployment, CONFIG]).recorded
    assert (whole[FAIR_SHARING], whole[EQUIVALENCE_HASHING]) == (False, True)


@pytest.mark.parametrize(("version", "known"), [("v1beta1", False), ("v1beta2", True)])
def test_the_api_version_bounds_the_release(version, known):
    assert (HIERARCHICAL_PREEMPTION in read_settings([], KUEUE + version).recorded) == known


@pytest.mark.parametrize(("version", "blocks"), [("v1beta1", True), ("v1beta2", False)])
def test_the_default_of_block_admission_changed(version, blocks):
    config = {"configVersion": f"config.{KUEUE}{version}", "waitForPodsReady": {"enable": True}}
    assert read_settings([config]).recorded[BLOCK_ADMISSION] == blocks


def test_edited_settings_are_not_in_force_until_a_new_leader_starts():
    cluster, text = Cluster(), f"apiVersion: config.{KUEUE}v1beta2\nkind: Configuration\n"
    config = Thing(
        cluster, "ConfigMap", "kueue-manager-config", 0, {"data": {"c": text}}, namespace="kueue-system"
    )
    lease = cluster.thing("Lease", LEADER_LEASE, 1, {"holderIdentity": "a"}, namespace="kueue-system")
    config.body["data"]["c"] += "fairSharing: {}"
    config.write(10)
    lease.edit(20, holderIdentity="b")
    assert [cluster.snapshot(at).settings.recorded.get(FAIR_SHARING) for at in (5, 15, 25)] == [
        False,
        None,
        True,
    ]
