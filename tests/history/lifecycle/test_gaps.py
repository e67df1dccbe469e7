"""What a gap hides is unknown, between bounds, and is not charged."""

import pytest

from history.journal.observations import Absence, Observation
from history.lifecycle.pods.facts import PodFacts
from tests.support.builders import Scene, moment, seconds
from tests.support.lives import intervals_of, life_of, periods, present, ref_of, watched

HOLE = watched((0, 50), (300, 400))
RELISTED = watched((0, 50), (300, 400), listed_at=[300])


@pytest.fixture
def workload():
    scene = Scene()
    return scene.workload(scene.job("job"), 0, count=4)


def around_the_hole(thing):
    return thing.scene.lines(until=50) + thing.scene.lines(since=300)


def listed_after_it(thing):
    return thing.scene.lines(until=50) + thing.scene.listed(300)


def absent(thing, source, at, not_before):
    return Observation(source, moment(at), Absence(ref_of(thing), not_before and moment(not_before)))


def charged(intervals):
    return [
        [row for row in periods(rows, "amount") if row[1] != row[2]]
        for rows in (intervals.charges, intervals.unknown_charges)
    ]


def test_a_job_that_is_not_seen_after_a_hole_is_unknown_from_its_start(workload):
    intervals = intervals_of(life_of(workload.admit(1)), HOLE)
    assert periods(intervals.phases, "state")[1:] == [("admitted", 1, 50), ("unknown", 50, None)]
    assert charged(intervals) == [[(4, 1, 50)], [(4, 50, None)]]
    assert [each.ending for each in intervals.attempts] == ["unknown"]


def test_a_wait_that_runs_into_a_hole_has_no_known_outcome(workload):
    assert periods(intervals_of(life_of(workload.wait(0)), HOLE).waits, "outcome") == [("unknown", 0, 50)]


def test_the_end_of_the_record_is_no_hole(workload):
    assert charged(intervals_of(life_of(workload.admit(1)), watched((0, 50)))) == [[(4, 1, None)], []]


def test_a_job_that_a_list_still_has_ran_through_the_hole(workload):
    workload.admit(1)
    for life, spans in (
        (life_of(workload, None, present(workload, 300)), HOLE),
        (life_of(workload), RELISTED),
    ):
        assert charged(intervals_of(life, spans)) == [[(4, 1, None)], []]


def test_a_finish_that_has_its_time_is_charged_to_that_time(workload):
    workload.admit(1).finish(100).delete(310)
    assert charged(intervals_of(life_of(workload, around_the_hole(workload)), HOLE)) == [[(4, 1, 100)], []]


@pytest.mark.parametrize(
    ("source", "not_before", "sure_until"), [("list", 55, 55), ("list", None, 50), ("audit", 299, 50)]
)
def test_a_job_that_went_in_a_gap_is_charged_while_it_was_watched(workload, source, not_before, sure_until):
    life = life_of(workload.admit(1), None, absent(workload, source, 300, not_before))
    intervals = intervals_of(life, RELISTED)
    assert charged(intervals) == [[(4, 1, sure_until)], [(4, sure_until, 300)]]
    assert intervals.outcome == "unknown"


def test_an_eviction_that_left_only_a_trace_is_not_charged_up_to_the_readmission(workload):
    workload.admit(1).evict(100).release(110)
    del workload.status["schedulingStats"]
    intervals = intervals_of(life_of(workload.admit(200), listed_after_it(workload)), HOLE)
    assert charged(intervals) == [[(4, 1, 50), (4, 200, None)], [(4, 50, 200)]]
    assert [each.outcome for each in intervals.waits] == ["admitted", "unknown"]


def test_a_deactivation_with_no_time_of_its_own_lies_somewhere_in_the_hole(workload):
    workload.admit(1).edit(100, active=False).write(320)
    intervals = intervals_of(life_of(workload, around_the_hole(workload)), HOLE)
    assert charged(intervals) == [[(4, 1, 50)], [(4, 50, 320)]]


def test_a_change_that_a_watcher_saw_after_its_relist_is_not_in_doubt(workload):
    workload.admit(1).edit(320, active=False)
    assert charged(intervals_of(life_of(workload), RELISTED)) == [[(4, 1, 320)], []]


def test_of_a_job_that_shrank_in_a_gap_the_smaller_size_is_sure(workload):
    workload.admit(1).status["reclaimablePods"] = [{"name": "main", "count": 3}]
    intervals = intervals_of(life_of(workload.write(100), listed_after_it(workload)), HOLE)
    assert charged(intervals) == [[(4, 1, 50), (1, 50, None)], [(3, 50, 300)]]


@pytest.mark.parametrize(("gone", "ended_at"), [(False, None), (True, 300)])
def test_a_pod_that_vanished_in_a_gap_is_unknown(gone, ended_at):
    pod = Scene().pod("pod").schedule(1).run(2)
    facts = PodFacts(life_of(pod, None, *[absent(pod, "list", 300, 50)] * gone), HOLE)
    assert (facts.state, seconds(facts.unknown_since), seconds(facts.ended_at)) == ("unknown", 50, ended_at)


def test_a_pod_that_had_ended_before_the_gap_is_as_it_ended():
    pod = Scene().pod("pod").schedule(1).run(2).exit(9)
    facts = PodFacts(life_of(pod, None, absent(pod, "list", 300, 50)), HOLE)
    assert (facts.state, facts.unknown_since) == ("succeeded", None)
