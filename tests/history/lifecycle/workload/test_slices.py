from history.lifecycle.workload.intervals.slices import not_taken_over
from history.lifecycle.workload.rows import Charge
from tests.support.builders import moment, seconds


def test_an_old_slice_is_charged_again_if_the_new_one_loses_its_quota():
    charge = Charge("main", "default", "cpu", 2, moment(0), None, moment(12), None)
    pieces = not_taken_over(charge, [(moment(30), moment(40)), (moment(10), moment(20))])
    times = [(each.started_at, each.ended_at, each.running_from, each.running_to) for each in pieces]
    assert [tuple(map(seconds, each)) for each in times] == [
        (0, 10, None, None),
        (20, 30, 20, 30),
        (40, None, 40, None),
    ]


def test_later_slices_may_overlap_each_other():
    charge = Charge("main", "default", "cpu", 2, moment(27), moment(40), None, None)
    [piece] = not_taken_over(charge, [(moment(10), moment(30)), (moment(20), moment(25))])
    assert (seconds(piece.started_at), seconds(piece.ended_at)) == (30, 40)
