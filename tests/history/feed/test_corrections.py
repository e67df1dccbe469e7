"""What is sent when a timeline changes."""

from hypothesis import given, settings
from hypothesis import strategies as some
from msgspec.structs import replace

from history.contract.record.feed import FeedQuery
from history.feed.corrections import notices_for, standing
from history.feed.filters import Filter
from tests.support.builders import moment
from tests.support.steps import step


def after(before, now, **options):
    sent = notices_for([], before, b"")
    return sent, notices_for(sent, now, b"", **options)


def test_a_step_that_better_evidence_moves_is_corrected_and_one_that_goes_is_retracted():
    evicted = step("evicted", 900, not_before=moment(100))
    sent, news = after(
        [step("queued", 0), evicted, step("event", 5)], [step("queued", 0), step("evicted", 150)]
    )
    assert [(each.step.type, each.replaces, each.retracts, each.changed) for each in news] == [
        ("event", sent[2].id, True, []),
        ("evicted", sent[1].id, False, ["at", "notBefore"]),
    ]


def test_an_earlier_eviction_is_a_new_event_and_takes_no_others_place():
    later = step("evicted", 30, eviction_id="b")
    sent, news = after([later], [step("evicted", 25, eviction_id="a"), replace(later, at=moment(40))])
    assert [(each.step.eviction_id, each.replaces) for each in news] == [("a", None), ("b", sent[0].id)]


def test_what_was_pruned_did_happen():
    _, news = after([step("event", 5), step("event", 500)], [], pruned_before=moment(100))
    assert [each.step.at for each in news] == [moment(500)]


STEPS = some.builds(
    step,
    some.sampled_from(["pending", "evicted", "event"]),
    some.sampled_from([0, 30, 500]),
    count=some.sampled_from([None, 2]),
    cluster_queue=some.sampled_from(["main", "other"]),
)


@settings(max_examples=60)
@given(some.lists(some.lists(STEPS, max_size=4), max_size=5))
def test_whatever_a_timeline_becomes_a_reader_ends_up_with_it_and_no_id_comes_twice(versions):
    sent, wanted = [], Filter(FeedQuery(cluster_queue="main", until=moment(20)))

    def in_filter(notices):
        return {each.id for each in notices if (each.step.cluster_queue, each.step.at) == ("main", moment(0))}

    for steps in versions:
        sent += notices_for(sent, steps, b"")
        assert sorted(repr(each.step) for each in standing(sent)) == sorted(map(repr, steps))
        assert not notices_for(sent, steps, b"")
        assert in_filter(standing(filter(wanted.passes, sent))) == in_filter(standing(sent))
    assert len({each.id for each in sent}) == len(sent)
