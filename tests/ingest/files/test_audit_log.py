"""The API server's audit log: who wrote what."""

import json

import pytest

from history.contract.decisions.evictions import PREEMPTIONS
from history.journal.observations import Absence, Action
from history.kubernetes.rules import Rules
from history.kubernetes.trimming.trimmer import Trimmer
from ingest.files.interpreting.audit_log import AuditLog
from store.postgres import schema
from tests.support.builders import Scene, Thing
from tests.support.files import as_lines, as_pretty, audit_entry, feed


def audited(*entries, rules=None):
    log = AuditLog(Trimmer(rules or Rules()))
    return [each.object for entry in entries for each in log.observations(json.dumps(entry).encode())]


@pytest.mark.parametrize(
    "fields",
    [
        {"verb": "get"},
        {"stage": "RequestReceived"},
        {"responseStatus": {"code": 409}},
        {"requestURI": "/apis?fieldManager=kubectl&dryRun=All"},
        {"verb": "delete", "requestObject": {"dryRun": ["All"]}},
        {
            "verb": "create",
            "subresource": "eviction",
            "requestObject": {"deleteOptions": {"dryRun": ["All"]}},
        },
        {"verb": "create", "subresource": "exec"},
        {"objectRef": {"resource": "secrets", "namespace": "team", "name": "a"}},
        {"objectRef": {"resource": "configmaps", "namespace": "team", "name": "a"}},
        {"objectRef": None},
    ],
)
def test_what_changed_nothing_that_is_recorded_is_skipped(fields):
    pod = Scene().pod("a")
    assert len(audited(audit_entry(pod, 1))) == 2
    assert audited(audit_entry(pod, 1, **fields)) == []


def test_excluded_namespaces_leave_no_action():
    assert audited(audit_entry(Scene().pod("a"), 1), rules=Rules(only_namespaces=("other",))) == []


def test_controllers_status_writes_give_only_the_states_of_jobs_that_changed():
    scene, options = Scene(), {"user": "system:serviceaccount:kueue-system:kueue", "subresource": "status"}
    workload = scene.workload(None, name="a")
    entries = [audit_entry(workload.wait(at), at, **options) for at in (1, 2, 3)]
    entries += [audit_entry(scene.node("n"), 4, **options), audit_entry(workload.admit(5), 5, **options)]
    assert [bool(each.status.admission) for each in audited(*entries)] == [False, True]


def test_a_deployment_other_than_kueues_is_a_job_like_any_other():
    deployment = Thing(Scene(), "Deployment", "serving", 0, {})
    action, absence = audited(audit_entry(deployment, 1, "delete"))
    assert (action.user, absence.target.kind, absence.target.uid) == ("alice", "Deployment", deployment.uid)


def test_a_deletion_ends_an_object_unless_something_holds_it():
    pod = Scene().pod("a")
    status = {"kind": "Status", "details": {"uid": pod.uid}}
    assert list(map(type, audited(audit_entry(pod, 1, "delete", responseObject=status)))) == [Action, Absence]
    state, action = audited(audit_entry(pod.terminate(1), 1, "delete"))
    assert (state.metadata.deletion_grace_period_seconds, action.target.uid) == (30, pod.uid)


@pytest.mark.parametrize(
    "write",
    [
        as_lines,
        lambda entries: b"I1225 noise\n[pod/kube-apiserver/kube-apiserver] " + as_lines(entries),
        lambda entries: as_pretty({"kind": "EventList", "apiVersion": "audit.k8s.io/v1", "items": entries}),
    ],
)
def test_a_log_without_bodies_still_names_the_user_and_whom_they_acted_as(new_history, write):
    recorded, scene = new_history(), Scene()
    queue = scene.cluster_queue().edit(60, stopPolicy="Hold")
    entry = audit_entry(queue, 60, body=False, impersonatedUser={"username": "admin"})
    assert feed(recorded, write([entry])).new == 1
    recorded.load_lines(scene.lines())
    with recorded.database.reading() as connection:
        rows = connection.execute(schema.revisions.select().order_by("number"))
        assert [row.actor for row in rows] == [None, "alice as admin"]


def test_an_audit_log_with_bodies_is_a_history_of_its_own(new_history):
    recorded, scene = new_history(), Scene()
    victim, preemptor = scene.workload(None, name="victim"), scene.workload(None, name="urgent")
    options = {"user": "system:serviceaccount:kueue-system:kueue", "subresource": "status"}
    entries = [audit_entry(each, 0, "create") for each in (victim, preemptor)]
    entries.append(audit_entry(victim.admit(1), 1, **options))
    entries.append(audit_entry(victim.preempt(2, by=preemptor), 2, **options))
    feed(recorded, as_lines(entries))
    (found,) = recorded.items(PREEMPTIONS)
    assert (found.victim.name, found.preemptor.name, found.preemptor.resolution) == (
        "victim",
        "urgent",
        "resolved",
    )
