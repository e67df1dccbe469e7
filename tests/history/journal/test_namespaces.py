import pytest
from hypothesis import given
from hypothesis import strategies as st

from history.journal.coverage import ClusterCoverage
from history.journal.spans import merge, without
from tests.support.builders import moment, seconds


def periods(*pairs):
    return [(moment(start), moment(end)) for start, end in pairs]


def record_of(missed=(), wanted=True, **watched):
    """What is `missed` and not `wanted` is the namespace b."""
    record = ClusterCoverage("default", moment(0), flowing={"Pod"})
    for name, pairs in watched.items():
        record.add("Pod", periods(*pairs), namespace="" if name == "whole" else name)
    record.add("Pod", periods(*missed), namespace="b", missed=True)
    record.of_namespace("Pod", "b").is_wanted = wanted
    return record


def gaps(record, namespace=None, since=None, now=1000):
    found = record.gaps(["Pod"], since and moment(since), None, moment(now), namespace)
    return [(seconds(gap.start), seconds(gap.end), gap.namespace) for gap in found]


def test_a_gap_shows_for_its_namespace_and_for_the_cluster_but_for_no_other():
    record = record_of(a=[(0, 1000)], b=[(0, 100), (105, 1000)])
    assert gaps(record) == gaps(record, "b") == [(100, 105, "b")]
    assert gaps(record, "a") == gaps(record, since=105) == []


def test_an_outage_of_all_is_one_gap_that_each_namespace_has_its_own_part_of():
    record = record_of(a=[(0, 100), (500, 1000)], b=[(2, 125), (503, 998)])
    assert gaps(record) == [(100, 503, None)]
    assert (gaps(record, "a"), gaps(record, "b")) == ([(100, 500, None)], [(125, 503, None)])


@pytest.mark.parametrize("since", [None, 1000, 1001])
def test_a_namespace_that_was_just_missed_has_a_gap_up_to_now(since):
    record = record_of(a=[(0, 1000)], b=[(0, 990)], missed=[(990, 995)])
    assert gaps(record, since=since, now=1001) == [(990, 1000, "b")]
    assert gaps(record, "a", since, now=1001) == []
    assert record.of_kind("Pod").namespaces["b"].lapse == (moment(990), moment(995))


def test_a_namespace_that_resumed_from_its_cursor_has_no_gap():
    record = record_of(a=[(0, 1000)], b=[(0, 100), (100, 1000)], missed=[(100, 200)])
    assert (gaps(record), record.of_kind("Pod").namespaces["b"].lapse) == ([], None)


def test_a_namespace_that_was_never_allowed_is_all_gap():
    assert gaps(record_of(a=[(0, 1000)], missed=[(0, 1)])) == [(0, 1000, "b")]


def test_the_cluster_lacks_a_namespace_only_while_it_was_to_be_recorded():
    record = record_of(a=[(0, 1000)], b=[(200, 300)], missed=[(300, 400)], wanted=False)
    assert gaps(record) == [(300, 400, "b")]
    assert gaps(record, "b") == [(0, 200, "b"), (300, 1000, "b")]


def test_a_span_of_the_whole_cluster_covers_each_namespace():
    assert gaps(record_of(whole=[(0, 500)], a=[(500, 1000)], b=[(500, 1000)]), "b") == []


PAIRS = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 8)).map(lambda each: (each[0], sum(each))))


@given(PAIRS, PAIRS)
def test_without_leaves_exactly_the_rest(pairs, holes):
    def ticks(found):
        return {tick for start, end in found for tick in range(int(seconds(start)), int(seconds(end)))}

    whole, cut = merge(periods(*pairs)), merge(periods(*holes))
    assert ticks(without(whole, cut)) == ticks(whole) - ticks(cut)
