import pytest

from history.contract.record.feed import FeedQuery
from history.errors import UsageError
from history.feed.corrections import notices_for
from history.feed.filters import Filter
from tests.support.steps import step


def test_a_type_is_known_however_it_is_written_and_a_typo_is_refused():
    [evicted] = notices_for([], [step("evicted", 0)], b"")
    assert Filter(FeedQuery(type="finished, io.kueue-history.Evicted,")).passes(evicted)
    assert not Filter(FeedQuery(type="retracted")).passes(evicted)
    with pytest.raises(UsageError, match="'evictd' is not one of"):
        Filter(FeedQuery(type="evictd"))


@pytest.mark.parametrize(
    ("selector", "passing"),
    [
        ("size", ["2", "10", "big"]),
        ("!size", [None]),
        ("size notin (2, big)", ["10", None]),
        ("size>2", ["10"]),
        ("size<10", ["2"]),
    ],
)
def test_a_selector_means_what_it_does_to_kubectl(selector, passing):
    labels = {"size": "2"}, {"size": "10"}, {"size": "big"}, {}
    notices = notices_for([], [step("queued", 0, labels=each) for each in labels], b"")
    passed = filter(Filter(FeedQuery(label_selector=selector)).passes, notices)
    assert [each.step.labels.get("size") for each in passed] == passing
