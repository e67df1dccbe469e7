"""Kueue's log, in every form in which it is saved."""

import json

import pytest

from history.contract.decisions.evictions import PREEMPTIONS
from history.kubernetes.rules import Rules
from store.journal import codec
from tests.support.builders import NO_QUOTA, Scene, exact_stamp, moment, preemption_message, seconds
from tests.support.files import as_lines, as_pretty, feed, interpret, story_file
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
def test_a_log_gives_the_same_events_in_every_form(name):
    lines = story_file(name, "kueue-log").splitlines(keepends=True)[:2000]
    plain = interpret(b"".join(lines)).observations
    assert len(plain) > 50
    for form in LOG_FORMS:
        assert interpret(b"".join(map(form, lines))).observations == plain


@pytest.mark.parametrize("name", STORIES)
def test_no_file_gives_away_a_name_in_an_excluded_namespace(new_history, name):
    recorded, rules = new_history(), Rules(exclude_namespaces=("prod", "platform", "borrower"))
    for file in ("kueue-log", "watch", "events-v1", "apiserver-audit"):
        entries = codec.to_json(interpret(story_file(name, file), rules).observations)
        assert [each for each in (b"hotfix", b"critical-agent", b"greedy") if each in entries] == []
    feed(recorded, story_file(name, "events-v1"), rules)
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


def test_a_repeated_reason_to_wait_is_kept_once_in_ten_minutes():
    workload = Scene().workload(None, name="a")
    lines = [logged(at, workload, "Pending", NO_QUOTA, "Warning") for at in range(700)]
    assert [seconds(each.observed_at) for each in interpret(as_lines(lines)).observations] == [0, 600]


def test_a_log_line_that_is_cut_short_is_damage_and_excluded_namespaces_are_skipped(new_history):
    scene = Scene()
    shown, hidden = scene.workload(None, name="a"), scene.workload(None, name="b", namespace="private")
    data = as_lines(logged(1, each, "Admitted", "Admitted") for each in (shown, hidden))
    job = feed(new_history(), data[:70] + b"\n" + data, Rules(exclude_namespaces=("private",)))
    assert (job.new, job.skipped, [each.line for each in job.damage]) == (1, 1, [1])
