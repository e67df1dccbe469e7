"""What is kept of the kinds that only the model of admission needs, and how often."""

import json

import pytest

from history.kubernetes.kinds import KINDS, LEADER_LEASE, SETTINGS
from history.kubernetes.objects import Owner
from history.kubernetes.rules import Rules
from history.kubernetes.trimming.trimmer import Trimmer
from ingest.unchanged import UnchangedFilter
from store.journal import codec

SECRET = "hunter2"
OPAQUE = [{"opaque": {"parameters": {"token": SECRET}}}]


def trim(name, metadata=None, rules=None, shape=None, **body):
    kind = next(each for each in KINDS[::-1] if each.name == name and shape in (None, each.shape))
    body["metadata"] = {"name": "one", "uid": "uid", **(metadata or {})}
    return Trimmer(rules or Rules()).trim(kind, f"{kind.group}/v1", json.dumps(body).encode())


def stored(states):
    unchanged = UnchangedFilter()
    return [each for each in states if not unchanged.repeats(each, deleted=False)]


@pytest.mark.parametrize(
    ("kind", "spec", "kept"),
    [
        (
            "ResourceClaimTemplate",
            {"spec": {"devices": {"requests": [1], "config": OPAQUE}}},
            {"requests": [1]},
        ),
        ("DeviceClass", {"extendedResourceName": "a/b", "config": OPAQUE}, {"extendedResourceName": "a/b"}),
        (
            "ProvisioningRequestConfig",
            {"managedResources": ["cpu"], "parameters": OPAQUE},
            {"managedResources": ["cpu"]},
        ),
        ("MultiKueueCluster", {"clusterSource": {"kubeConfig": {"location": SECRET}}}, {}),
    ],
)
def test_no_parameters_or_credentials_are_kept(kind, spec, kept):
    assert trim(kind, spec=spec).spec == kept


def test_of_the_settings_for_multikueue_no_credential_plugin_is_kept():
    multi = {"workerLostTimeout": "5m", "clusterProfile": {"credentialsProviders": [{"args": [SECRET]}]}}
    text = json.dumps(
        {"kind": "Configuration", "multiKueue": multi, "resources": {"excludeResourcePrefixes": ["a"]}}
    )
    spec = trim(
        "ConfigMap", {"namespace": "kueue-system", "name": "kueue-manager-config"}, data={"c": text}
    ).spec
    assert (spec["multiKueue"], spec["resources"]) == (
        {"workerLostTimeout": "5m"},
        {"excludeResourcePrefixes": ["a"]},
    )


def test_an_admission_checks_updates_keep_only_where_pods_may_run():
    update = {"name": "main", "nodeSelector": {"pool": "new"}, "annotations": {"token": SECRET}}
    workload = trim("Workload", status={"admissionChecks": [{"name": "buy", "podSetUpdates": [update]}]})
    assert workload.status.admission_checks[0].pod_set_updates[0].node_selector == {"pool": "new"}
    assert SECRET.encode() not in codec.to_json(workload)


@pytest.mark.parametrize("shape", ["settings", "owner"])
def test_any_other_deployment_is_an_owner_under_the_namespace_filter(shape):
    owners = [{"kind": "AppWrapper", "name": "app", "uid": "above", "controller": True}]
    metadata, template = (
        {"namespace": "team", "ownerReferences": owners},
        {"spec": {"containers": [{"args": [SECRET]}]}},
    )
    kept = trim("Deployment", metadata, shape=shape, spec={"template": template})
    assert (type(kept), kept.metadata.controller.uid) == (Owner, "above")
    assert SECRET.encode() not in codec.to_json(kept)
    assert trim("Deployment", metadata, Rules(exclude_namespaces=("team",)), shape) is None


def test_kueues_own_deployment_is_recorded_once_as_its_settings():
    own = {"namespace": "kueue-system", "name": "kueue-controller-manager"}
    assert (trim("Deployment", own).kind, trim("Deployment", own, shape="owner")) == (SETTINGS, None)


def test_a_lease_is_stored_for_each_leader_and_not_for_renewals():
    def renewed(second, holder):
        time = f"2026-03-01T12:00:{second:02}Z"
        written = [{"manager": "manager", "time": time, "fieldsV1": {"f:spec": {}}}]
        metadata = {"namespace": "kueue-system", "name": LEADER_LEASE, "managedFields": written}
        return trim("Lease", metadata, spec={"holderIdentity": holder, "renewTime": time})

    leases = stored(renewed(second, "ab"[second // 30]) for second in range(60))
    assert [each.spec["holderIdentity"] for each in leases] == ["a", "b"]
    assert trim("Lease", {"namespace": "kube-node-lease"}) is None


def test_a_share_alone_is_no_change():
    queues = [trim("ClusterQueue", status={"fairSharing": {"weightedShare": share}}) for share in range(50)]
    assert len(stored([trim("ClusterQueue"), *queues])) == 2


def test_usage_is_stored_in_steps_of_a_tenth_and_not_once_it_has_decayed():
    def sampled(used):
        usage = {"admissionFairSharingStatus": {"consumedResources": {"cpu": f"{round(used * 1e9)}n"}}}
        return trim("LocalQueue", status={"fairSharing": usage})

    assert len(stored(sampled(2 + step / 100) for step in range(200))) == 8
    assert len(stored(sampled(0.0009 / step) for step in range(1, 50))) == 1
