import json

import pytest
import yaml

from history.errors import HistoryError, UsageError
from history.kubernetes.specs import policy_of, quotas_of
from history.replay.proposals.manifests import read_manifests, write_manifests
from history.replay.proposals.proposal import Proposal
from tests.support.arrivals import Month, manifest, queue_spec
from tests.support.builders import moment

QUEUE = """\
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: main
spec:
  cohortName: all
  namespaceSelector: {}
  preemption: {reclaimWithinCohort: Any}
  resourceGroups:
  - coveredResources: [cpu]
    flavors:
    - name: a
      resources:
      - name: cpu
        nominalQuota: 8
"""
QUOTA = "spec.resourceGroups[0].flavors[0].resources[0]"


def applied(text=None, edits=None, month=None):
    month = month or Month().queue(flavors={"a": 4, "b": 2}, cohort="all", namespaceSelector={})
    sent = write_manifests(read_manifests(text, "plan.yaml")) if text else None
    return Proposal(sent, edits).applied_to(month.revisions, [], moment(0), moment(100))


def spec_of(result, name="main", kind="ClusterQueue"):
    return [each.spec for each in result.revisions if (each.kind, each.name) == (kind, name)][-1]


def refusal(text=None, edits=None):
    with pytest.raises(HistoryError) as error:
        applied(text, edits)
    return str(error.value)


OBJECT = yaml.safe_load(QUEUE)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + QUEUE.replace("\n", "\r\n"),
        f"---\n# A comment\n---\n{QUEUE.replace(': 8', ': 1')}---\n{QUEUE}---\n",
        QUEUE.replace("v1beta2", "v1beta1").replace("cohortName", "cohort"),
        QUEUE.replace(": 8", ": 8000m") + "  stopPolicy:\nstatus: {pendingWorkloads: 3}\n",
        QUEUE.replace("      - name: cpu\n", "      - <<: {name: cpu}\n"),
        yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [OBJECT]}),
        json.dumps(OBJECT, indent="\t") * 2,
        json.dumps(
            {
                **OBJECT,
                "kind": "ClusterQueueList",
                "items": [{"metadata": {"name": "main"}, "spec": OBJECT["spec"]}],
            }
        ),
    ],
)
def test_a_file_is_read_however_it_is_written(text):
    result = applied(text)
    assert ({slot: each.nominal for slot, each in quotas_of(spec_of(result)).items()}, result.warnings) == (
        {("a", "cpu"): 8},
        [],
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Quota: 8", "Quota: -1", f"{QUOTA}.nominalQuota: -1 is below 0"),
        ("Quota: 8", "Quota: 8 GPUs", f"{QUOTA}.nominalQuota: '8 GPUs' is not a quantity"),
        ("Quota: 8", "Quota: 0.5", f"{QUOTA}.nominalQuota: the API server takes a fraction only as text"),
        ("Quota: 8", "Quota:", f"{QUOTA}.nominalQuota: it is required"),
        ("nominalQuota", "nominalquota", f"{QUOTA}.nominalquota: there is no such field"),
        (
            "Quota: 8",
            "Quota: 8\n        lendingLimit: 9",
            f"{QUOTA}.lendingLimit: 9 is more than the nominalQuota",
        ),
        (
            "[cpu]",
            "[cpu, memory]",
            "spec.resourceGroups[0].flavors[0].resources: they must be the coveredRes",
        ),
        ("name: a", "name: c", "spec.resourceGroups[0].flavors[0].name: no ResourceFlavor 'c' is on record"),
        (
            "Name: all",
            "Name: al",
            "spec.cohortName: no Cohort 'al' is on record or in the proposal; there are: all",
        ),
        ("cohortName", "cohort", "spec.cohort: v1beta2 has no such field; it is cohortName"),
        ("v1beta2", "v1beta1", "spec.cohortName: v1beta1 has no such field; it is cohort"),
        ("v1beta2", "v1", "apiVersion: 'kueue.x-k8s.io/v1' is not"),
        ("Cohort: Any", "Cohort: any", "spec.preemption.reclaimWithinCohort: 'any' is not one of Never,"),
        (
            "reclaimWithinCohort: Any",
            "borrowWithinCohort: {policy: LowerPriority}",
            "spec.preemption.borrowWithinCohort.policy:",
        ),
        (
            "Selector: {}",
            "Selector: {matchExpressions: [{key: a, operator: In}]}",
            "spec.namespaceSelector.matchExpressions[0].values:",
        ),
        ("Selector: {}", "Selector: all", "spec.namespaceSelector: expected object, got str"),
        (
            "namespaceSelector: {}",
            "flavorFungibility: {whenCanBorrow: Borrow}",
            "spec.flavorFungibility.whenCanBorrow:",
        ),
        (
            "namespaceSelector: {}",
            "flavorFungibility: {preference: BorrowingOverPreemption}",
            "spec.flavorFungibility.preference:",
        ),
        ("namespaceSelector: {}", "fairSharing: {weight: -1}", "spec.fairSharing.weight: -1 is below 0"),
        (
            "namespaceSelector: {}",
            "admissionChecksStrategy: {}",
            "spec.admissionChecksStrategy.admissionChecks:",
        ),
        ("spec:", "specs:", "specs: there is no such field"),
    ],
)
def test_what_kueue_would_refuse_is_named_by_file_and_field(old, new, message):
    assert refusal(QUEUE.replace(old, new)).startswith(f"plan.yaml: ClusterQueue main: {message}")


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([manifest("ClusterQueue", "main", queue_spec({"a": (1, 2)}))], "borrowingLimit: it needs a cohort"),
        ([manifest("Cohort", "all", queue_spec({"a": (1, None, 1)}))], "lendingLimit: it needs a parent"),
        (
            [
                manifest("Cohort", "all", {"parentName": "top"}),
                manifest("Cohort", "top", {"parentName": "all"}),
            ],
            "spec.parentName: top leads back to all",
        ),
        ([manifest("ClusterQueue", "Main", {})], "metadata.name: 'Main' is not a valid name"),
        ([manifest("ClusterQeue", "main", {})], "kind: Kueue has no ClusterQeue"),
        (
            [manifest("ResourceFlavor", "a", {"nodeTaints": [{"key": "k", "effect": "No"}]})],
            "spec.nodeTaints[0].effect",
        ),
        (
            [manifest("ResourceFlavor", "a", {"tolerations": [{"value": "v"}]})],
            "spec.tolerations[0].operator",
        ),
        (
            [manifest("ResourceFlavor", "a", {"nodeLabels": {"spot": True}})],
            "spec.nodeLabels[...]: expected str",
        ),
        (
            [manifest("ResourceFlavor", "a", {"nodeLabels": {"a": "b"}, "topologyName": "t"})],
            "no Topology 't'",
        ),
        ([manifest("LocalQueue", "main", {})], "there is no ClusterQueue, Cohort or ResourceFlavor in it"),
        (["text"], "something other than manifests"),
    ],
)
def test_what_is_wrong_between_objects_or_with_their_kinds_is_refused(objects, message):
    found = refusal(json.dumps(objects))
    assert found.startswith("plan.yaml: ")
    assert message in found


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (QUEUE + "        nominalQuota: 9\n", "line 16: not valid YAML: nominalQuota is given twice"),
        ("a: [", "line 1: not valid YAML"),
        ("a:\xa0b\nc: d", "line 2: not valid YAML.*no-break spaces"),
        ("a: !!python/name:os.system", "line 1: not valid YAML"),
        ("a: !!set [b]", "not valid YAML"),
        ("a: !!bool maybe", "not valid YAML"),
        ("&a [*a]", "it is nested too deeply"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "it is nested too deeply, or",
        ),
        ("#" * 2**21, "it is longer than 1 MiB"),
    ],
    ids=range(9),
)
def test_bad_text_is_refused(text, message):
    with pytest.raises(UsageError, match=f"^plan.yaml: {message}"):
        read_manifests(text, "plan.yaml")


def test_a_file_may_bring_its_own_flavor_and_cohort_and_says_what_it_leaves_out():
    objects = [
        manifest("ClusterQueue", "main", queue_spec({"c": 1}, "new")),
        manifest("ClusterQueue", "spare", queue_spec({"c": 1}, "new")),
        manifest("ResourceFlavor", "c", None),
        manifest("Cohort", "new", {"parent": "all"}, "v1alpha1"),
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}},
    ]
    result = applied(json.dumps(objects))
    assert spec_of(result, "new", "Cohort") == {"parent": "all"}
    left_out, selector, new = result.warnings
    assert left_out.endswith("Left out: Namespace team.")
    assert "main has no namespaceSelector" in selector
    assert new.startswith("ClusterQueue spare is new")


@pytest.mark.parametrize(
    ("edits", "quota"),
    [
        ("main:a:cpu=16", (16, None, None)),
        ("ClusterQueue/main : CPU : a : quota = +500m", (4.5, None, None)),
        ("main:a:cpu=-4", (0, None, None)),
        ("main:a:cpu:borrowingLimit=2, main:a:cpu:lendinglimit=1\nmain:a:cpu:borrowingLimit=+1", (4, 3, 1)),
        ("main:a:cpu:borrowingLimit=2,main:a:cpu:borrowingLimit=none", (4, None, None)),
    ],
)
def test_set_changes_one_amount(edits, quota):
    quotas = quotas_of(spec_of(applied(edits=edits)))
    assert (quotas["a", "cpu"], quotas["b", "cpu"].nominal, quotas["a", "memory"].nominal) == (quota, 2, 8)


def test_set_changes_a_policy_after_the_manifests_and_gives_a_cohort_its_object():
    result = applied(QUEUE, "main:borrowWithinCohort=lowerpriority,main:maxPriorityThreshold=5,all:weight=2")
    assert policy_of(spec_of(result)) == ("Never", "Any", "LowerPriority", 5)
    assert spec_of(result, "all", "Cohort") == {"fairSharing": {"weight": "2"}}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ("main=4", "give QUEUE[:FLAVOR]:RESOURCE"),
        ("mian:cpu=4", "no ClusterQueue or Cohort 'mian' is on record; there are: all, main"),
        ("main:cpu=4", "say which of these: a:cpu, b:cpu"),
        ("main:a:gpu=4", "main has no a:gpu. Its quotas are a:cpu,"),
        ("main:a:cpu=four", "'four' is not a quantity"),
        ("main:a:cpu=-5", "nominalQuota: -1 is below 0"),
        ("main:a:cpu:lendingLimit=5", "5 is more than the nominalQuota"),
        ("main:a:cpu:lendingLimit=+1", "there is no lendingLimit to change"),
        ("main:queueingStrategy=FIFO", "'FIFO' is not one of BestEffortFIFO, StrictFIFO"),
        ("main:cohort=other", "no Cohort 'other' is on record"),
        ("all:parent=all", "all leads back to all"),
        ("all:stopPolicy=Hold", "only a ClusterQueue has that"),
    ],
)
def test_a_bad_edit_is_refused(edit, message):
    assert message in refusal(edits=edit)


@pytest.mark.parametrize("none", ["none", "None"])
def test_set_takes_a_queue_out_of_its_cohort(none):
    assert "cohortName" not in spec_of(applied(edits=f"main:cohort={none}"))


def test_a_flavor_with_a_topology_keeps_its_labels():
    month, spec = Month(), {"topologyName": "racks", "nodeLabels": {"pool": "a"}}
    month.put("ResourceFlavor", "racked", spec)
    tainted = spec | {"nodeTaints": [{"key": "k", "effect": "NoSchedule"}]}
    assert applied(json.dumps(manifest("ResourceFlavor", "racked", tainted)), month=month).warnings == []
    moved = manifest("ResourceFlavor", "racked", spec | {"nodeLabels": {"pool": "b"}})
    with pytest.raises(HistoryError, match="nodeLabels: they cannot be changed"):
        applied(json.dumps(moved), month=month)
