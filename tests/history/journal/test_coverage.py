"""Which times are gaps."""

import pytest

from history.journal.coverage import ClusterCoverage
from history.reports.window import recorded_window
from history.times import TICK
from tests.support.builders import moment, seconds

NOW = moment(10_000)


def coverage(*spans, last_at=None, pruned_before=None, flowing=False):
    found = ClusterCoverage(
        "default", moment(0), moment(last_at or spans[-1][1]), pruned_before and moment(pruned_before)
    )
    found.watched["Workload"] += [(moment(start), moment(end)) for start, end in spans]
    found.flowing |= {"Workload"} if flowing else set()
    return found


def gaps(record, since=None, until=None):
    found = record.gaps(["Workload"], since and moment(since), until and moment(until), NOW)
    return [(gap.reason, seconds(gap.start), seconds(gap.end)) for gap in found]


@pytest.mark.parametrize(
    ("since", "until"), [(None, None), (50, None), (9_970, None), (50, 20_000), (20_000, 20_000)]
)
def test_the_time_since_the_last_sign_of_a_watcher_is_a_gap_of_its_whole_length(since, until):
    assert gaps(coverage((0, 100)), since, until) == [("after-recording", 100, 10_000)]


def test_a_window_that_ends_within_the_record_is_whole():
    assert gaps(coverage((0, 100)), 10, 100) == []


@pytest.mark.parametrize(("last_sign", "found"), [(9_990, []), (9_940, [("after-recording", 9_940, 10_000)])])
def test_a_running_watcher_may_be_a_little_behind(last_sign, found):
    assert gaps(coverage((0, last_sign), flowing=True)) == found


@pytest.mark.parametrize(
    ("window", "touched"), [((10, 40), False), ((10, 41), True), ((60, 90), False), ((59, 90), True)]
)
def test_a_hole_touches_only_windows_that_share_time_with_it(window, touched):
    assert gaps(coverage((0, 40), (60, 100)), *window) == [("unwatched", 40, 60)] * touched


def test_a_later_log_moves_the_records_end_but_not_that_of_open_workloads():
    record = coverage((0, 100), last_at=5_000)
    assert (seconds(record.horizon), seconds(record.workloads_until)) == (5_000, 100)
    assert coverage((0, 100), last_at=110).workloads_until is None


@pytest.mark.parametrize(
    ("since", "into_pruned", "start"),
    [(None, False, 30), (10, False, 30), (50, False, 50), (None, True, 30), (10, True, 10)],
)
def test_a_report_counts_from_the_prune_to_the_end_of_the_record(since, into_pruned, start):
    record = coverage((0, 100), pruned_before=30)
    window = recorded_window([record], since and moment(since), NOW, into_pruned=into_pruned)
    assert window == (moment(start), moment(100) + TICK)
