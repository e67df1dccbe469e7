"""A window includes its start and not its end, and an open one reaches up to now."""

from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from history.contract.decisions.evictions import EVICTIONS, PREEMPTIONS
from history.contract.objects.changes import CONFIG_CHANGES
from history.contract.objects.events import EVENTS
from history.contract.objects.pods import PODS
from history.contract.objects.queues import CLUSTER_QUEUE, CLUSTER_QUEUES, RESOURCE_FLAVORS
from history.contract.objects.workloads import WORKLOADS
from history.contract.record.journal import JOURNAL
from history.contract.reports.fairness import FAIRNESS
from history.contract.reports.preemptions import PREEMPTION_REPORT
from history.contract.reports.usage import USAGE
from history.contract.reports.waits import WAITS
from history.times import TICK
from tests.support.accounts import GPU, Teams, groups, totals
from tests.support.builders import moment
from tests.support.histories import CASES


@pytest.fixture
def at_fifty(new_history):
    """Everything happens at 50 s, and what had begun before ends then."""
    scene = Teams()
    scene.team("a", 4).edit(50, resourceGroups=groups(default={GPU: 8}))
    scene.hold("a", 1, 0, 50, name="earlier")
    urgent = scene.submit("a", 50, name="urgent")
    victim = scene.hold("a", 1, 0, name="victim").preempt(50, by=urgent)
    scene.event(victim, 50, "Noted", "at fifty")
    scene.pod("earlier", 0).delete(50)
    scene.pod("later", 50)
    return new_history().load_lines(scene.ending(100))


def test_what_happens_at_an_edge_belongs_to_the_later_window(at_fifty):
    def counts(**window):
        listed = [
            len(at_fifty.items(each, **window)) for each in (EVICTIONS, PREEMPTIONS, EVENTS, CONFIG_CHANGES)
        ]
        return [*listed, at_fifty.ask(PREEMPTION_REPORT, **window).totals.preemptions]

    assert counts(since=moment(1), until=moment(50)) == [0] * 5
    assert counts(since=moment(50), until=moment(50) + TICK) == [1] * 5
    assert {each.observed_at for each in at_fifty.items(JOURNAL, until=moment(50))} == {moment(0)}


def test_a_life_is_listed_in_the_windows_that_it_has_time_in(at_fifty):
    def names(**window):
        jobs = sorted(each.owner.name for each in at_fifty.items(WORKLOADS, **window))
        return jobs, [each.name for each in at_fifty.items(PODS, **window)]

    assert names(until=moment(50)) == (["earlier", "victim"], ["earlier"])
    assert names(since=moment(50)) == (["urgent", "victim"], ["later"])


def test_a_queue_in_a_window_is_as_it_was_before_the_end(at_fifty):
    [queue] = at_fifty.items(CLUSTER_QUEUES, until=moment(50))
    assert queue.quotas[0].nominal_quota == 4


@pytest.mark.parametrize(
    ("figure", "view", "value"),
    [("sum(nominal)", "quota", 8), ("sum(amount)", "usage", 1), ("count(*)", "phases", 2)],
)
def test_a_views_period_leaves_out_its_end(at_fifty, figure, view, value):
    with psycopg.connect(at_fifty.url) as connection:
        sql = f"SELECT {figure} FROM reporting.{view} WHERE period @> %s::timestamptz"
        assert connection.execute(sql, [moment(50)]).fetchone() == (value,)


@pytest.mark.parametrize(
    "question", [EVICTIONS, WORKLOADS, PODS, EVENTS, USAGE, WAITS, FAIRNESS, RESOURCE_FLAVORS]
)
@pytest.mark.parametrize("age", [None, timedelta(seconds=30), timedelta(days=7000)])
def test_a_record_that_has_ended_is_not_complete(recording, question, age):
    now = datetime.now(UTC)
    coverage = recording("stories-0.19").ask(question, since=age and now - age).coverage
    last = coverage.gaps[-1]
    assert (coverage.complete, last.reason, last.start) == (False, "after-recording", coverage.recorded_until)
    assert last.end >= now


def test_a_queue_after_the_end_of_the_record_is_as_of_that_end(recording):
    queue = recording("busy-0.19").ask(CLUSTER_QUEUE, name="speech", at=datetime(2027, 1, 1, tzinfo=UTC))
    assert queue.at == queue.coverage.recorded_until
    assert [(gap.reason, gap.start) for gap in queue.coverage.gaps] == [("after-recording", queue.at)]


def on_the_day(since, until):
    return {
        "since": datetime(2026, 3, 9, *since, tzinfo=UTC),
        "until": datetime(2026, 3, 9, *until, tzinfo=UTC),
    }


def test_a_workload_is_on_a_node_only_while_a_pod_of_it_is(new_history):
    recorded = new_history().load(CASES / "node-window.jsonl")

    def jobs(node, **when):
        return sorted(each.owner.name for each in recorded.items(WORKLOADS, node=node, **when))

    assert jobs("node-a") == ["fluid", "hotfix"]
    assert jobs("node-a", **on_the_day((9, 15), (9, 40))) == ["hotfix"]
    assert jobs("node-b", **on_the_day((9, 0), (9, 20))) == []
    assert jobs("node-a", at=datetime(2026, 3, 9, 9, 5, tzinfo=UTC)) == ["fluid"]


@pytest.mark.parametrize("case", ["relabel-job", "relabel-workload"])
def test_relabelling_a_finished_job_leaves_a_closed_bill_as_it_is(new_history, case):
    recorded, window = new_history().load(CASES / f"{case}.jsonl"), on_the_day((9, 0), (11, 0))
    bill = recorded.ask(USAGE, group_by="label:team", **window)
    assert totals(bill, "resourceSeconds", "label:team") == {"proteins": pytest.approx(7200)}
    assert len(recorded.items(WORKLOADS, label_selector="team=proteins", **window)) == 1
    assert recorded.items(WORKLOADS, label_selector="team=vaccines", **window) == []


def test_a_gap_that_was_told_goes_when_a_later_import_fills_it(new_history):
    scene = Teams()
    scene.team("a", 4)
    scene.hold("a", 1, 0, 2000, name="long")
    lines = scene.ending(3000)
    recorded = new_history().load_lines(scene.lines(until=50)).load_lines(scene.listed(3000))
    window = {"since": moment(1000), "until": moment(1500)}

    def unwatched():
        return [gap for gap in recorded.ask(WORKLOADS, **window).coverage.gaps if "Workload" in gap.kinds]

    assert unwatched()
    recorded.load_lines(lines)
    assert not unwatched()
