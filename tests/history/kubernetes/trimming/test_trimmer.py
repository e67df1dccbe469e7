"""What is kept of an object, and what is made of one with an unexpected shape."""

import json

import pytest

from history.kubernetes.messages.commands import without_commands
from history.kubernetes.objects import Owner
from history.kubernetes.rules import Rules
from history.kubernetes.trimming.decoding import MalformedObjectError
from history.kubernetes.trimming.trimmer import Trimmer
from store.journal import codec
from tests.support.builders import KUEUE, Scene

SECRET = "hunter2"


def trim(body, rules=None):
    trimmer = Trimmer(rules or Rules())
    kind = trimmer.kind_of(body["apiVersion"], body["kind"])
    return trimmer.trim(kind, body["apiVersion"], json.dumps(body).encode())


def test_only_the_allow_list_is_kept_of_a_pod():
    annotations = {f"{KUEUE}workload": "w", "team/owner": "ml", "token": SECRET}
    annotations["kubectl.kubernetes.io/last-applied-configuration"] = SECRET
    pod = Scene().pod("pod", annotations=annotations).run(1).exit(2, 1)
    pod.spec["containers"][0].update(command=[SECRET], args=[SECRET], env=[{"name": "A", "value": SECRET}])
    pod.spec["volumes"] = [{"name": SECRET, "secret": {}}, {"persistentVolumeClaim": {"claimName": "data"}}]
    pod.status["containerStatuses"][0]["state"]["terminated"]["message"] = SECRET
    kept = trim(pod.body, Rules(keep_annotations=("team/*", "kubectl.*")))
    assert SECRET.encode() not in codec.to_json(kept)
    assert kept.metadata.annotations == {f"{KUEUE}workload": "w", "team/owner": "ml"}
    assert kept.spec.volumes[0].persistent_volume_claim.claim_name == "data"


def test_null_stands_for_an_empty_list_or_map():
    workload = Scene().workload(None, name="w", labels=None)
    workload.status.update(conditions=None, admissionChecks=[None])
    kept = trim(workload.body)
    assert (kept.metadata.labels, kept.status.conditions, kept.status.admission_checks) == ({}, [], [])


@pytest.mark.parametrize("priority", [SECRET, 2**31, 10**400, 1.5], ids=type)
def test_a_malformed_object_is_refused_by_the_fields_name_and_not_its_value(priority):
    with pytest.raises(MalformedObjectError, match=r"spec\.priority") as refusal:
        trim(Scene().workload(None, name="w", priority=priority).body)
    assert SECRET not in str(refusal.value)


def test_an_object_nested_without_end_is_refused():
    spec = {}
    for _ in range(300):
        spec = {"deeper": spec}
    with pytest.raises(MalformedObjectError, match="nested too deeply"):
        trim(Scene().thing("LocalQueue", "queue", spec=spec).body)


@pytest.mark.parametrize("status", ["Running", {"conditions": {"Ready": True}}, {"conditions": [{"at": 1}]}])
def test_a_job_with_a_status_of_its_own_kind_keeps_its_place_in_the_chain(status):
    scene = Scene()
    parent = scene.job("parent")
    kept = trim(scene.thing("RayCluster", "child", status=status, owner=parent).body)
    assert isinstance(kept, Owner)
    assert kept.metadata.controller.uid == parent.uid


@pytest.mark.parametrize(
    ("spec", "suspend"),
    [
        ({"rayClusterConfig": {"suspend": True}}, True),
        ({"rayClusterConfig": {"suspend": False}}, False),
        ({"suspend": False, "rayClusterConfig": {"suspend": True}}, True),
        ({"suspend": True, "rayClusterConfig": {"suspend": False}}, True),
        ({"runPolicy": {"suspend": True}}, True),
        ({"rayClusterConfig": {}}, None),
    ],
)
def test_a_job_is_suspended_by_whichever_field_its_kind_uses(spec, suspend):
    metadata = {"name": "serve", "namespace": "team", "uid": "u"}
    service = {"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": metadata, "spec": spec}
    assert trim(service).suspend is suspend


def test_both_event_apis_give_the_same_event():
    scene = Scene()
    core = scene.event(scene.pod("pod"), 1, "BackOff", "again", reporter="kubelet").repeat(9, times=2).body
    renamed = {
        "involvedObject": "regarding",
        "message": "note",
        "source": "deprecatedSource",
        "count": "deprecatedCount",
        "firstTimestamp": "deprecatedFirstTimestamp",
        "lastTimestamp": "deprecatedLastTimestamp",
    }
    newer = {renamed.get(key, key): value for key, value in core.items()} | {"apiVersion": "events.k8s.io/v1"}
    assert trim(newer) == trim(core)
    assert (trim(core).count, trim(core).reporter) == (3, "kubelet")


def test_of_kueues_own_deployment_and_config_map_only_its_settings_are_kept():
    scene = Scene()
    manager = {
        "name": "manager",
        "image": "kueue:v0.19.2",
        "args": [SECRET, "--feature-gates=Overridden=true", "-feature-gates", "A=true,B=0"],
    }
    spec = {"template": {"spec": {"containers": [manager]}}}
    deployment = scene.thing("Deployment", "kueue-controller-manager", spec=spec, namespace="kueue-system")
    assert trim(deployment.body).spec == {"image": "kueue:v0.19.2", "featureGates": {"A": True, "B": False}}
    config_map = scene.thing("ConfigMap", "kueue-manager-config", namespace="kueue-system")
    config_map.body["data"] = {
        "broken": "{",
        "config": f"kind: Configuration\napiVersion: v2\nwebhook: {SECRET}\nfairSharing: {{at: 2026-01-01}}",
    }
    assert trim(config_map.body).spec == {"configVersion": "v2", "fairSharing": {"at": "2026-01-01"}}
    assert trim(scene.thing("ConfigMap", "other", namespace="kueue-system").body) is None


def event_about(thing, message, **fields):
    metadata = {"name": "e", "uid": "e", "creationTimestamp": "2026-03-01T12:00:00Z"}
    body = {"apiVersion": "v1", "kind": "Event", "metadata": metadata, "message": message}
    return body | {"involvedObject": thing.as_reference()} | fields


COMMAND = f"train --password={SECRET}"


@pytest.mark.parametrize(
    ("before", "quotation", "cause"),
    [
        ("process: exec: ", f'"{COMMAND}": ', "executable file not found in $PATH"),
        (
            'process caused "exec: ',
            f'\\"/a \\\\\\"b\\\\\\" {SECRET}\\": stat /{COMMAND}: ',
            "no such file or directory",
        ),
        ("process: exec: ", f'"{COMMAND} --cut-sh', ""),
        ("exec ", f"/bin/{COMMAND}: ", "exec format error"),
        ("create failed: executable file ", f"`{COMMAND}` ", "not found in $PATH"),
        (
            "Exec lifecycle hook ",
            f"([sh -c {COMMAND}]) failed - error: command '{COMMAND}' ",
            "exited with 1",
        ),
        ("Liveness probe failed: command ", f'"{COMMAND}" ', "timed out"),
        ("Readiness probe failed: command timed out: ", f'"{COMMAND}" ', "timed out after 1s"),
        ("invalid environment variable ", f'"KEY={SECRET}\\x00"', ""),
        ("spec.containers[0].env[1].value: Invalid value: ", f'"{SECRET}"', ""),
        ("spec.template: Invalid value: ", f"core.PodTemplateSpec{{Args:{SECRET}}}: ", "field is immutable"),
    ],
)
def test_a_quoted_command_is_dropped_and_the_cause_of_its_failure_kept(before, quotation, cause):
    pod, message = Scene().pod("p"), before + quotation + cause
    expected = f"{before}[not recorded]" + (f": {cause}" if cause else "")
    pod.set(1, "Ready", False, "Error", message).status["message"] = message
    status = trim(pod.body).status
    texts = trim(event_about(pod, message)).message, status.message, status.conditions[-1].message
    assert texts == (expected,) * 3
    assert without_commands(expected) == expected


def test_an_event_names_nothing_in_an_excluded_namespace():
    scene, rules = Scene(), Rules(exclude_namespaces=("prod",))
    own, other = scene.pod("own"), scene.pod("hotfix", namespace="prod")
    kept = trim(event_about(own, "Preempted by prod/hotfix on node n", related=other.as_reference()), rules)
    assert (kept.message, kept.related.name, kept.related.uid) == (
        "Preempted by a pod on node n",
        "",
        other.uid,
    )
    message = "Evicting prod/hotfix, hotfix_prod(1) and team/own from /prod/a for nvidia.com/gpu"
    assert trim(event_about(own, message), rules).message == (
        "Evicting [not recorded], [not recorded](1) and team/own from /prod/a for nvidia.com/gpu"
    )
    victim = event_about(own, "Preempted workload prod/hotfix (UID: 1) in ClusterQueue a")
    assert trim(victim, rules) is trim(victim, Rules(only_namespaces=("team",))) is None


def test_an_event_about_an_excluded_namespace_itself_is_left_out():
    scene, rules = Scene(), Rules(exclude_namespaces=("prod",))
    prod, team = (scene.thing("Namespace", name, namespace="") for name in ("prod", "team"))
    assert trim(event_about(prod, "Deleting"), rules) is None
    assert trim(event_about(team, "Deleting"), rules).regarding.name == "team"


def test_an_admission_checks_message_is_trimmed_like_a_conditions():
    before = 'Error creating PodTemplate "a": template.spec.containers[0].env[0].value: Invalid value: '
    workload = Scene().workload(None, name="w")
    messages = f'{before}"{SECRET}"', "Waits for prod/hotfix"
    workload.status["admissionChecks"] = [{"message": each} for each in messages]
    checks = trim(workload.body, Rules(exclude_namespaces=("prod",))).status.admission_checks
    assert [each.message for each in checks] == [f"{before}[not recorded]", "Waits for [not recorded]"]
