"""What the commands say of windows, gaps, clusters and names."""

import re

import pytest

from history.contract.caveats import Caveats
from history.contract.wire import Coverage, Gap
from tests.support.builders import Scene, moment
from tests.support.commands import run
from tests.support.incidents import (
    with_a_bad_clock,
    with_a_filter,
    with_a_hole,
    with_a_retry,
    with_a_violation,
)

UTC = {"KUEUE_HISTORY_TIMEZONE": "UTC"}


def ask(history, question, exit_code=0):
    """The answer and the notes, each with single spaces."""
    done = run(*question.split(), "--database-url", history.url, env=UTC, exit_code=exit_code)
    return " ".join(done.stdout.split()), " ".join(done.stderr.split())


def test_a_period_is_a_window_by_the_readers_clock(new_history):
    scene, midnight = Scene(), 12 * 3600
    for name, at in (("before", midnight - 1), ("after", midnight)):
        scene.workload(scene.job(name, at), at).admit(at).evict(at)
    history = new_history().load_lines(scene.lines())
    for flags, expected in {
        "--period 2026-03-01": ["before"],
        "--period 2026-03-02": ["after"],
        "--period 2026-03-02 --timezone Asia/Tokyo": ["before", "after"],
        "--period 2026-02": [],
    }.items():
        listed, _ = ask(history, f"evictions {flags}")
        assert [name for name in ("before", "after") if f"team/{name}" in listed] == expected
    exported, _ = ask(history, "export --period 2026-03-01")
    assert ("job-before" in exported, "job-after" in exported) == (True, False)
    assert "not both" in ask(history, "report usage --period 2026 --since 1d", 2)[1]
    assert "--period: 'soon' is not a period" in ask(history, "ls --period soon", 2)[1]


def test_a_wait_is_shown_once_and_a_hold_as_such(new_history):
    history = with_a_retry(new_history())
    life, _ = ask(history, "timeline checked")
    assert "1 2026-03-01 12:00:10 wait went on 11s" in life
    assert "2 2026-03-01 12:01:00 1m 30s" in life
    assert ask(history, "ls --state on-hold")[0].endswith("held Job main 0 0 0 2026-03-01 12:00:00 on-hold")


def test_what_a_gap_hid_is_unknown_with_its_bounds(new_history):
    history = with_a_hole(new_history())
    listed, notes = ask(history, "ls lost")
    assert listed.endswith("unknown (not seen since 2026-03-01 12:01:40)")
    assert notes == (
        "This answer may be incomplete. Changes can be missing: "
        "2026-03-01 12:01:40 to 2026-03-01 12:16:40 Workload: not watched "
        "The record ends at 2026-03-01 12:18:20. Nothing later is known."
    )
    assert "10s at least 1m 30s default node-1 unknown" in ask(history, "timeline lost")[0]
    gone, _ = ask(history, "timeline gone")
    bounds = "unknown (ended between 2026-03-01 12:01:40 and 2026-03-01 12:16:40)"
    assert bounds in gone
    for when in ("", " --at 2026-03-01T12:10:00Z"):
        unknown = ask(history, f"ls --state unknown{when}")[0]
        assert (" gone " in unknown, " lost " in unknown, bounds in unknown) == (True, True, not when)
    assert "team/gone went while nothing was watching, so whether it had" in ask(history, "why gone")[0]
    assert "10s 1m 30s to 16m 30s" in gone
    # Each held one core for 90 s, and perhaps for 900 s or 1,000 s more.
    usage, _ = ask(history, "report usage --group-by workload")
    assert re.search(r"gone 0.0250* \+0.2500* .* lost 0.0250* \+0.2778 .* TOTAL +0.0500* \+0.5278", usage)


def test_a_record_of_some_namespaces_is_not_called_fully_watched(new_history):
    shown, notes = ask(with_a_filter(new_history()), "report usage")
    assert "watched only in some namespaces" in shown
    assert "Only some namespaces were recorded from 2026-03-01 12:00:00 to 2026-03-01 12:00:30" in notes


def test_a_kind_that_stopped_before_the_others_is_a_hole_not_the_records_end():
    pods, workloads = (
        Gap("default", [kind], moment(at), moment(9000), "after-recording")
        for kind, at in (("Pod", 100), ("Workload", 500))
    )
    ended = Caveats([Coverage(False, [pods, workloads], moment(500), ["default"])], "{:%T}".format)
    assert (ended.holes, ended.record_end) == ([pods], "The record ends at 12:08:20.")
    current = Caveats([Coverage(False, [pods], moment(9000), ["default"])], str)
    assert (current.holes, current.record_end) == ([pods], None)


@pytest.mark.parametrize(
    "question",
    ["ls", "evictions --since 30s", "queues", "queues speech --at 2027-01-01", "changes", "report usage"],
)
def test_a_record_that_has_ended_is_said_to_once_and_is_no_hole(recording, question):
    answer, notes = ask(recording("busy-0.19"), question)
    assert notes.count("The record ends at 2026-12-25 10:52:53.") == 1
    assert "incomplete" not in notes
    assert "UNKNOWN" not in answer


def test_with_several_clusters_each_answer_says_which_it_covers(new_history):
    history = with_a_violation(with_a_hole(new_history()), "east")
    _, notes = ask(history, "ls")
    assert "not watched in cluster default" in notes
    assert notes.endswith(
        "cluster default. It leaves out east: add --all-clusters, or choose with --cluster."
    )
    assert "It leaves out east" in ask(history, "timeline small", 4)[1]
    with_a_violation(history, "west")
    question = "report usage --all-clusters --cluster-queue bully"
    apart, notes = ask(history, question)
    assert apart.startswith("Quota held in clusters default, east, west, ")
    assert "east bully 0.005" in apart
    assert "west bully 0.005" in apart
    assert notes.endswith("This covers clusters default, east, west.")
    assert "CPU-hours bully 0.010" in ask(history, f"{question} --merge-clusters")[0]


def test_a_queues_audit_has_both_sides_and_fails_on_either(new_history):
    history, audit = with_a_violation(new_history()), "report preemptions --fail-on-violation"
    shown, notes = ask(history, f"{audit} --cluster-queue bully", 3)
    assert "Suffered by bully None. Made by bully" in shown
    assert "team/small, preempted by team/big" in shown
    assert notes.endswith("Violations: 0 suffered by bully, 1 made by it.")
    assert "1 suffered by meek, 0 made by it" in ask(history, f"{audit} --cluster-queue meek -o json", 3)[1]
    assert "No preemption" in ask(history, f"{audit} --preemptor-cluster-queue meek")[1]
    assert "team/small" in ask(history, "preemptions --preemptor-cluster-queue bully")[0]
    assert "No evictions" in ask(history, "evictions --preemptor-cluster-queue meek")[1]


@pytest.mark.parametrize(
    ("question", "similar"),
    [
        ("report preemptions --cluster-queue serch --fail-on-violation", "search"),
        ("preemptions --preemptor-cluster-queue serch", "search"),
        ("report fairness --cohort prodct", "product"),
        ("report usage --flavor h10", "h100"),
        ("ls -n robotic", "robotics"),
        ("changes speach", "speech"),
    ],
)
def test_a_typing_error_exits_with_4_and_offers_the_name(recording, question, similar):
    assert f"is on record; similar: {similar}" in ask(recording("busy-0.19"), question, 4)[1]


def test_a_cohort_is_shown_with_its_own_account(recording):
    shown, _ = ask(recording("busy-0.19"), "report fairness --group-by cohort --resource nvidia.com/gpu")
    assert "product 36 1.904 1.309 0.020" in shown
    assert "research 24..28" in shown
    assert "SHARE is a cohort's part of its parent's borrowing" in shown


def test_lists_count_the_evictions_of_pods_and_find_a_name_in_any_kind(recording):
    stories = recording("stories-0.19")
    assert ask(stories, "ls -n trouble")[0].count("trouble 0 1 1 2026") == 4
    assert "unschedulable: (unset) -> true" in ask(stories, "changes node-drained")[0]


def test_the_status_says_what_was_set_aside(new_history):
    shown, _ = ask(with_a_bad_clock(new_history()), "status")
    assert "2026-03-01 12:00:00 to 2026-03-01 12:01:30 Set aside: 1 entry dated in the future" in shown
    assert "up to 2062-" in shown
