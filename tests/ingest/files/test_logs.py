"""Kueue's log and the API server's audit log."""

import json

import pytest

from history.contract.evictions import PREEMPTIONS
from history.journal.observations import Absence, Action
from history.kubernetes.rules import Rules
from history.kubernetes.trimming.trimmer import Trimmer
from ingest.files.interpreting.audit_log import AuditLog
from store.journal import codec
from store.postgres import schema
from tests.support.builders import NO_QUOTA, Scene, exact_stamp, moment, preemption_message, seconds
from tests.support.files import as_lines, as_pretty, audit_entry, feed, story_file
from tests.support.histories import CANARY, STORIES
from tests.support.snapshots import observations_of


def console(line):
    fields = json.loads(line)
    words = [fields.pop(key) for key in ("ts", "level", "logger", "caller", "msg") if key in fields]
    words[1] = words[1].upper()
    fields.pop("stacktrace", None)
    return "\t".join([*words, *([json.dumps(fields)] if fields else [])]).encode() + b"\n"


LOG_FORMS = [
    lambda line: b"[pod/kueue-controller-manager-abc/manager] 2026-12-25T11:00:00.123456789Z " + line,
    lambda line: b"2026-12-25T11:00:00.123456789+01:00 stderr F " + line,
    lambda line: b'I1225 10:58:29.1  1 leaderelection.go:257] "acquiring {lease}"\n\tmain.go:12\n' + line,
    console,
    lambda line: b"[pod/kueue/manager] " + console(line),
    lambda line: b"  " + console(line).replace(b"\t", b"    "),
    lambda line: console(line).expandtabs().replace(b"  ", "\N{NO-BREAK SPACE} ".encode()),
    lambda line: b"\x1b[32mkueue-abc\x1b[0m " + console(line).replace(b"\tDEBUG", b"\t\x1b[35mDEBUG\x1b[0m"),
    lambda line: as_lines([{"line": line.decode(), "timestamp": "2026-12-25T11:00:00Z"}]),
    lambda line: as_pretty(json.loads(line), sort_keys=True),
]


@pytest.mark.parametrize("name", STORIES)
def test_a_log_gives_the_same_events_in_every_form(new_history, name):
    recorded, lines = new_history(), story_file(name, "kueue-log").splitlines(keepends=True)[:2000]
    plain = feed(recorded, b"".join(lines))
    assert plain.new > 50
    for form in LOG_FORMS:
        job = feed(recorded, b"".join(map(form, lines)))
        assert (job.new, job.known, job.damage) == (0, plain.new, [])


@pytest.mark.parametrize("name", STORIES)
def test_no_file_gives_away_a_name_in_an_excluded_namespace(new_history, name):
    recorded, rules = new_history(), Rules(exclude_namespaces=("prod", "platform", "borrower"))
    for file in ("kueue-log", "watch", "events-v1", "apiserver-audit"):
        feed(recorded, story_file(name, file), rules)
    journal = codec.to_json(observations_of(recorded))
    assert [each for each in (b"hotfix", b"critical-agent", b"greedy") if each in journal] == []
    [found] = recorded.items(PREEMPTIONS, namespace="research")
    assert (found.preemptor.name, bool(found.preemptor.uid)) == (None, True)


def logged(at, workload, reason, note, type_="Normal", **fields):
    about = {"object": {"name": workload.name, "namespace": workload.namespace}, "kind": "Workload"}
    line = {"level": "debug", "ts": exact_stamp(at), "msg": "Event occurred", **about}
    return line | {"type": type_, "reason": reason, "note": note, **fields}


def preempted(at, victim, preemptor, **fields):
    names = [{"name": each.name, "namespace": each.namespace} for each in (victim, preemptor)]
    line = {"level": "Level(-3)", "ts": exact_stamp(at), "msg": "Preempted"}
    return (
        line
        | {"targetWorkload": names[0], "workload": names[1], "message": preemption_message(preemptor)}
        | fields
    )


@pytest.mark.parametrize(
    "stamp", [moment(5).timestamp(), moment(5).timestamp() * 1000, "2026-03-01T13:00:05.000+0100"]
)
def test_a_preemption_is_read_with_any_of_zaps_times_and_nothing_else_of_its_line(new_history, stamp):
    recorded, scene = new_history(), Scene()
    victim, preemptor = scene.workload(None, name="victim"), scene.workload(None, name="urgent")
    feed(recorded, as_lines([preempted(5, victim, preemptor, ts=stamp, spec={"env": CANARY})]))
    (found,) = recorded.items(PREEMPTIONS)
    assert (found.victim.name, found.preemptor.name, seconds(found.at)) == ("victim", "urgent", 5)
    assert CANARY.encode() not in codec.to_json(observations_of(recorded))


def test_a_logged_preemption_goes_to_whoever_bore_the_name_then(new_history):
    recorded, scene = new_history(), Scene()
    first = scene.workload(None, 0, name="nightly").admit(1).delete(100)
    scene.workload(None, 200, name="nightly").admit(201)
    feed(recorded, as_lines([preempted(50, first, scene.workload(None, 40, name="urgent"))]))
    recorded.load_lines(scene.lines())
    assert [each.victim.uid for each in recorded.items(PREEMPTIONS)] == [first.uid]


def test_a_repeated_reason_to_wait_is_kept_once_in_ten_minutes(new_history):
    workload = Scene().workload(None, name="a")
    lines = [logged(at, workload, "Pending", NO_QUOTA, "Warning") for at in range(700)]
    job = feed(new_history(), as_lines(lines))
    assert (job.new, job.skipped) == (2, 698)


def test_a_log_line_that_is_cut_short_is_damage_and_excluded_namespaces_are_skipped(new_history):
    scene = Scene()
    shown, hidden = scene.workload(None, name="a"), scene.workload(None, name="b", namespace="private")
    data = as_lines(logged(1, each, "Admitted", "Admitted") for each in (shown, hidden))
    job = feed(new_history(), data[:70] + b"\n" + data, Rules(exclude_namespaces=("private",)))
    assert (job.new, job.skipped, [each.line for each in job.damage]) == (1, 1, [1])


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
