"""A wait runs from entering the queue to admission, and the attempts tell the same."""

from hypothesis import given, settings
from hypothesis import strategies as st

from history.lifecycle.workload.intervals.bindings import QueueBinding
from tests.support.builders import Scene, moment, seconds
from tests.support.lives import intervals_of, life_of, periods


def new_workload():
    scene = Scene()
    return scene.workload(scene.job("job"), 0)


def told(intervals):
    return [(seconds(each.queued_at), each.wait_seconds) for each in intervals.attempts]


def retried():
    return new_workload().reserve(10).evict(20, "AdmissionCheck", "Retry").release(21)


def test_a_reservation_lost_to_a_retry_does_not_end_the_wait():
    intervals = intervals_of(life_of(retried().requeue(30).admit(60)))
    assert periods(intervals.waits, "outcome") == [("admitted", 0, 60)]
    assert told(intervals) == [(0, 0), (0, 60)]


def test_after_a_retry_it_is_still_in_its_first_wait():
    assert periods(intervals_of(life_of(retried())).waits, "outcome") == [("waiting", 0, None)]


def test_holding_quota_for_a_check_is_waiting():
    intervals = intervals_of(life_of(new_workload().reserve(10)))
    assert (periods(intervals.waits, "cause"), told(intervals)) == (
        [("admission-check", 0, None)],
        [(0, None)],
    )


def test_a_wait_after_an_eviction_begins_when_the_quota_is_released():
    intervals = intervals_of(life_of(new_workload().admit(5).evict(20).release(25).admit(40)))
    assert periods(intervals.waits) == [(0, 5), (25, 40)]
    assert told(intervals) == [(0, 5), (25, 15)]


def test_an_attempt_that_is_withdrawn_before_admission_has_the_wait_that_ended_with_it():
    intervals = intervals_of(life_of(new_workload().reserve(10).delete(30)))
    assert (periods(intervals.waits, "outcome"), told(intervals)) == ([("withdrawn", 0, 30)], [(0, 30)])


def test_time_on_hold_is_no_wait():
    workload = new_workload().admit(1)
    del workload.status["admission"]
    workload.set(600, "Admitted", False, "NoReservation").wait(600, "Job is on hold", "OnHold")
    intervals = intervals_of(life_of(workload.wait(36_600).admit(36_604)))
    assert periods(intervals.waits) == [(0, 1), (36_600, 36_604)]
    assert ("on-hold", 600, 36_600) in periods(intervals.phases, "state")


def test_being_put_on_hold_ends_a_wait():
    intervals = intervals_of(life_of(new_workload().wait(0).wait(50, "Job is on hold", "OnHold")))
    assert periods(intervals.waits, "outcome") == [("deactivated", 0, 50)]


def test_kueues_prompt_first_word_explains_the_whole_phase_but_is_dated():
    [phase] = intervals_of(life_of(new_workload().wait(0.5))).phases
    assert (phase.cause, seconds(phase.started_at), seconds(phase.explained_at)) == ("quota", 0, 0.5)


def test_a_workload_is_in_no_cluster_queue_until_its_local_queue_exists():
    workload = new_workload().wait(0, "LocalQueue main doesn't exist", "Inadmissible").admit(31, "gpus")
    intervals = intervals_of(life_of(workload), bindings=[QueueBinding(moment(30), "main", "gpus")])
    assert periods(intervals.phases, "cluster_queue") == [("", 0, 30), ("gpus", 30, 31), ("gpus", 31, None)]
    assert periods(intervals.waits, "cluster_queue") == [("gpus", 0, 31)]


@settings(max_examples=40)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 9), st.integers(0, 9)), min_size=1, max_size=6))
def test_the_attempts_waits_add_up_to_the_waits(rounds):
    workload, now = new_workload(), 0
    for admitted, queued, checked in rounds:
        workload.reserve(now + queued)
        now += queued + checked
        if admitted:
            workload.admit(now)
        workload.evict(now + 1, "Preempted" if admitted else "AdmissionCheck", "why").release(now + 2)
        now += 2
    intervals = intervals_of(life_of(workload.admit(now + 3)))
    lengths = [(each.ended_at - each.started_at).total_seconds() for each in intervals.waits]
    assert [each.wait_seconds for each in intervals.attempts if each.admitted_at] == lengths
    assert sum(each.wait_seconds for each in intervals.attempts) == sum(lengths)
