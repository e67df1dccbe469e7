from datetime import UTC, datetime

import pytest

from history.journal.coverage import ClusterCoverage
from history.journal.epochs import Restore
from history.times import SECOND
from ingest.watch.progress import Progress
from store.recording.streams import Position
from tests.support.builders import moment


class Stream:
    """A stream that was listed a minute ago."""

    def __init__(self):
        self.journalled = []
        self.start = datetime.now(UTC) - 60 * SECOND
        self.progress = Progress(Position("Pod"), "", self.journalled.append)
        self.progress.begin(self.at(0), "1")
        self.progress.listed = True

    def at(self, seconds):
        return self.start + seconds * SECOND

    def restart(self):
        self.progress = Progress(self.progress.position(), "", self.journalled.append)

    def gaps(self):
        self.progress.confirm(self.at(100))
        record, position = ClusterCoverage("default", self.start), self.progress.position()
        record.watched["Pod"] = [(each.object.start, each.object.end) for each in self.journalled]
        record.watched["Pod"].append((position.covered_from, position.covered_to))
        gaps = record.gaps(["Pod"], None, None, self.at(100))
        return [
            (round((gap.start - self.start) / SECOND), round((gap.end - self.start) / SECOND)) for gap in gaps
        ]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    ("confirmed", "relisted", "gap"), [(5, 20, (5, 20)), (0, 10, (0, 10)), (5, 5.1, (5, 6))]
)
def test_a_gap_lasts_from_the_last_proof_of_life_to_the_next_list(restart, confirmed, relisted, gap):
    stream = Stream()
    stream.progress.confirm(stream.at(confirmed))
    stream.progress.reach(stream.at(relisted))
    if restart:
        stream.restart()
    stream.progress.break_off()
    stream.progress.begin(stream.at(relisted), "2")
    assert stream.gaps() == [gap]


def test_a_stream_that_resumes_has_no_gap():
    stream = Stream()
    stream.progress.confirm(stream.at(5))
    stream.progress.journal_span()
    stream.restart()
    assert stream.gaps() == []


def test_a_kind_stays_vacant_through_a_restart_that_is_cut_short():
    stream = Stream()
    stream.progress.doubt("absent", "")
    for _ in range(2):
        stream.restart()
        assert stream.progress.vacant
    stream.progress.api_version = "v1"
    stream.restart()
    assert not stream.progress.vacant


def test_many_changes_missed_at_once_make_one_gap():
    stream = Stream()
    stream.progress.confirm(stream.at(50))
    for _ in range(1000):
        stream.progress.miss(stream.at(55))
    ((start, end),) = stream.gaps()
    assert start == 50
    assert 60 <= end < 100
    assert len(stream.journalled) == 1


@pytest.mark.parametrize(("before", "after"), [("team", ""), ("", "team")])
def test_a_span_says_whether_it_was_watched_under_a_filter(before, after):
    journalled, start = [], datetime.now(UTC)
    progress = Progress(Position("Pod"), before, journalled.append)
    progress.begin(start, "1")
    progress.confirm(start + 5 * SECOND)
    progress = Progress(progress.position(), after, journalled.append)
    progress.begin(start + 10 * SECOND, "2")
    progress.break_off()
    spans = [each.object for each in journalled]
    assert [each.filtered for each in spans if not each.missed] == [bool(before), bool(after)]
    assert [each.namespace_filter for each in spans if each.missed] == ["team"]


@pytest.mark.parametrize(("not_before", "end"), [(5, 10), (15, 15), (25, 20)])
def test_a_span_ends_where_the_restore_can_have_begun(not_before, end):
    journalled = []
    progress = Progress(Position("Pod"), "", journalled.append)
    progress.begin(moment(10), "7")
    progress.confirm(moment(20))
    progress.pass_restore(Restore(1, moment(not_before), moment(30)))
    assert [(each.object.start, each.object.end) for each in journalled] == [(moment(10), moment(end))]
    assert (progress.cursor, progress.epoch) == ("", 1)
