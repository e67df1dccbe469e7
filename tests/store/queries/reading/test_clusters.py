"""Several clusters in one store."""

import pytest

from history.contract.decisions.evictions import EVICTIONS
from history.contract.reports.fairness import FAIRNESS
from history.contract.reports.preemptions import PREEMPTION_REPORT
from history.contract.reports.usage import USAGE
from history.contract.reports.waits import WAITS
from tests.support.accounts import Teams


@pytest.fixture
def two(new_history):
    scene = Teams()
    scene.team("a")
    scene.hold("a", 1, 0).preempt(10, by=scene.submit("a", 9)).release(10)
    return (
        new_history().load_lines(scene.ending(20), cluster="east").load_lines(scene.lines(), cluster="west")
    )


def test_an_answer_says_which_clusters_it_covers_and_each_gap_names_its_own(two):
    both, one = (two.ask(EVICTIONS, cluster=cluster).coverage for cluster in (None, "west"))
    assert (both.clusters, both.other_clusters) == (["east", "west"], [])
    assert (one.clusters, one.other_clusters) == (["west"], ["east"])
    assert [{gap.cluster for gap in each.gaps} for each in (both, one)] == [{"east", "west"}, {"west"}]


@pytest.mark.parametrize(
    ("question", "group", "figure"),
    [
        (USAGE, "clusterQueue", "resourceSeconds"),
        (WAITS, "namespace", "count"),
        (FAIRNESS, "clusterQueue", "usedSeconds"),
        (PREEMPTION_REPORT, "victimClusterQueue", "preemptions"),
    ],
)
def test_equal_names_share_a_row_only_when_asked_to(two, question, group, figure):
    east, west = two.ask(question, group_by=group).items
    assert (east["cluster"], west["cluster"], east[group]) == ("east", "west", "a")
    [merged] = two.ask(question, group_by=group, merge_clusters=True).items
    assert merged[figure] == east[figure] + west[figure] > 0
    assert "cluster" not in merged
    assert "cluster" not in two.ask(question, group_by=group, cluster="east").columns
