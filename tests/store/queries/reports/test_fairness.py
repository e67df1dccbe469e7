from datetime import datetime

import pytest

from history.contract.objects.queues import COHORT
from history.contract.reports.fairness import FAIRNESS
from history.contract.reports.series import CLUSTER_QUEUE_USAGE, COHORT_USAGE
from history.contract.reports.starvation import STARVATION
from history.contract.reports.usage import USAGE
from history.contract.reports.waits import WAITS
from history.errors import ForbiddenError, NotFoundError, UsageError
from store.queries.catalog import History
from tests.support.accounts import GPU, Teams, Tenant, groups, short_of, totals
from tests.support.builders import moment, seconds


@pytest.fixture
def lending(new_history):
    scene = Teams()
    scene.team("a", 2, fairSharing={"weight": 2})
    cut = scene.team("b", 4)
    scene.team("c", 8)
    alone = scene.team("alone", 4, cohort=None)
    scene.hold("a", 5, 10, 20)
    scene.hold("b", 3, 40, 60)
    scene.hold("alone", 3, 40, 60)
    scene.hold("unrecorded", 1, 0, 10)
    scene.submit("a", 12).wait(12, short_of("default")).delete(30)
    for queue in (cut, alone):
        queue.edit(50, resourceGroups=groups(default={GPU: 2}))
    return new_history().load_lines(scene.ending(100))


def test_the_accounts_of_a_small_cohort_are_exact(lending):
    report = lending.ask(FAIRNESS)
    fields = (
        "nominalSeconds",
        "usedSeconds",
        "borrowedSeconds",
        "lentSeconds",
        "borrowingShare",
        "weightShare",
    )
    assert {row["clusterQueue"]: [row[name] for name in fields] for row in report.items} == {
        "a": [200, 50, 30, 2, 0.75, 0.5],
        "b": [300, 60, 10, 10, 0.25, 0.25],
        "c": [800, 0, 0, 28, 0, 0.25],
        "alone": [300, 60, 0, 0, None, None],
        "unrecorded": [None, 10, None, None, None, None],
    }
    changes = [
        (seconds(each.at), each.cluster_queue, each.before, each.after) for each in report.quota_changes
    ]
    assert changes == [(50, "alone", 4, 2), (50, "b", 4, 2)]
    [row] = lending.ask(FAIRNESS, group_by="cohort", cohort="all").items
    # It has no parent to borrow from or lend to.
    assert [row[name] for name in ("nominalMin", "nominalMax", *fields[:4])] == [12, 14, 1300, 110, 0, 0]
    [row] = lending.ask(FAIRNESS, cluster_queue="c", until=moment(15)).items
    assert row["lentSeconds"] == 10


def test_a_queue_that_moves_has_a_row_in_each_cohort(new_history):
    scene = Teams()
    scene.team("a", 1, cohort="first").edit(3000, cohortName="second").delete(7000)
    scene.hold("a", 2, 1000, 4000)
    history = new_history().load_lines(scene.ending(4 * 3600))
    rows = history.ask(FAIRNESS, step="hour").items
    assert [(row["cohort"], row["nominalSeconds"], row["borrowedSeconds"]) for row in rows] == [
        ("first", 3000, 2000),
        ("second", 600, 600),
        ("second", 3400, 400),
    ]
    [series] = history.ask(COHORT_USAGE, name="second", points=1, until=moment(4000)).series
    assert (series.used, series.peak_used) == ([0.5], [2])


def test_each_cluster_is_counted_up_to_the_end_of_its_own_record(new_history):
    history = new_history()
    for cluster, end in (("short", 100), ("long", 5000)):
        scene = Teams()
        scene.team("a", 2)
        scene.hold("a", 1, 0)
        scene.submit("a", 10)
        history.load_lines(scene.ending(end), cluster=cluster)
    expected = {"short": 100, "long": 5000}
    assert totals(history.ask(FAIRNESS, step="hour"), "usedSeconds", "cluster") == expected
    assert totals(history.ask(USAGE, group_by="cluster"), "resourceSeconds", "cluster") == expected
    waits = history.ask(WAITS, group_by="cluster")
    assert totals(waits, "waitingMaxSeconds", "cluster") == {"short": 90, "long": 4990}
    for question in (USAGE, WAITS, FAIRNESS):
        later = history.ask(question, group_by="cluster", since=moment(200))
        assert [row["cluster"] for row in later.items] == ["long"]
    with pytest.raises(UsageError, match="long, short"):
        history.ask(CLUSTER_QUEUE_USAGE, name="a")


def test_the_busy_recording_shows_the_quota_cut_of_speech(recording):
    report = recording("busy-0.19").ask(FAIRNESS, resource=GPU)
    changes = [(each.cluster_queue, each.flavor, each.before, each.after) for each in report.quota_changes]
    assert changes == [("speech", "a100", 4, 2), ("speech", "h100", 4, 2)]
    assert {row["clusterQueue"] for row in report.items if row["nominalMin"] < row["nominalMax"]} == {
        "speech"
    }


@pytest.mark.thorough
def test_what_is_borrowed_is_lent_and_what_is_used_is_the_usage(recording):
    history = recording("fair-0.19")
    report = history.ask(FAIRNESS)
    keys = "clusterQueue", "flavor", "resource"
    usage = totals(history.ask(USAGE, group_by="clusterQueue,flavor"), "resourceSeconds", *keys)
    assert totals(report, "usedSeconds", *keys) == pytest.approx(usage)
    borrowed = totals(report, "borrowedSeconds", "resource")
    assert borrowed[GPU] > 1000
    # After a cut in quota, a cohort can for a while hold more than anyone has to lend.
    assert totals(report, "lentSeconds", "resource") == pytest.approx(borrowed, rel=0.03)


def test_a_series_is_exact_while_it_has_room(lending):
    answer = lending.ask(CLUSTER_QUEUE_USAGE, name="a")
    [series] = answer.series
    assert (answer.exact, [seconds(each) for each in answer.times]) == (True, [0, 10, 12, 20, 30, 100])
    assert (series.nominal, series.used, series.borrowed) == ([2] * 5, [0, 5, 5, 0, 0], [0, 3, 3, 0, 0])
    assert answer.waiting == [0, 0, 1, 1, 0]
    coarse = lending.ask(COHORT_USAGE, name="all", points=2)
    [series] = coarse.series
    assert (coarse.exact, coarse.waiting) == (False, [1, 0])
    assert (series.nominal, series.used, series.peak_used) == ([14, 12], [1.6, 0.6], [5, 3])
    assert lending.ask(COHORT_USAGE, name="all", since=moment(500)).times == []
    with pytest.raises(NotFoundError, match="no Cohort"):
        lending.ask(COHORT_USAGE, name="a")


@pytest.mark.parametrize("question", [FAIRNESS, STARVATION, CLUSTER_QUEUE_USAGE, COHORT_USAGE])
def test_what_compares_tenants_needs_rights_in_the_whole_cluster(recording, question):
    query = question.query(**dict.fromkeys(question.path_parameters, "ads"))
    with pytest.raises(ForbiddenError):
        History(recording("busy-0.19").database, Tenant("ads")).ask(question, query)


def test_an_empty_history_gives_empty_reports_that_claim_no_coverage(new_history):
    history = new_history()
    for question in (USAGE, WAITS, FAIRNESS, STARVATION):
        report = history.ask(question)
        assert (report.items, report.coverage.complete) == ([], False)


def test_many_steps_over_a_wide_cohort_are_refused_even_for_one_queue(new_history):
    scene = Teams()
    scene.node("first", -90_000 * 3600)
    for number in range(60):
        scene.team(f"team-{number}")
    history = new_history().load_lines(scene.ending(1))
    with pytest.raises(UsageError, match="too many for 60 quotas"):
        history.ask(FAIRNESS, step="hour", cluster_queue="team-0")


def test_a_cohort_has_the_same_figures_in_the_report_in_its_series_and_at_a_moment(recording):
    busy = recording("busy-0.19")
    rows = {row["cohort"]: row for row in busy.ask(FAIRNESS, group_by="cohort", resource=GPU).items}
    assert {name: (row["nominalMin"], row["nominalMax"]) for name, row in rows.items()} == {
        "product": (36, 36),
        "research": (24, 28),
    }
    assert round(rows["product"]["borrowedSeconds"] / 3600, 3) == 0.020
    for name, row in rows.items():
        chart = busy.ask(COHORT_USAGE, name=name, resource=GPU, points=1)
        length = (chart.times[1] - chart.times[0]).total_seconds()
        for figure in ("nominal", "used", "borrowed"):
            charted = sum(getattr(each, figure)[0] for each in chart.series) * length
            assert charted == pytest.approx(row[f"{figure}Seconds"], abs=1e-3)
    product = busy.ask(COHORT, name="product", at=datetime.fromisoformat("2026-12-25T10:50:20Z"))
    gpus = [(each.used, each.total_quota, each.borrowed) for each in product.quotas if each.resource == GPU]
    assert list(map(sum, zip(*gpus, strict=True))) == [34, 36, 0]
