"""What is sent when a timeline changes, and to whom."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from msgspec.structs import replace

from history.contract.record.feed import CloudEvent, FeedQuery, Step
from history.contract.wire import Reference
from history.errors import UsageError
from history.feed.corrections import notices_for, standing
from history.feed.filters import Filter
from history.feed.sentences import is_news_to_a_person, sentence
from history.feed.slack import slack_message
from tests.support.builders import moment

JOB = Reference(
    cluster="c", uid="u", kind="Workload", namespace="research", name="train", resolution="resolved"
)


def step(type_, at, **fields):
    plain = {"reason": "", "message": "", "labels": {}, "cluster_queue": "main", "local_queue": "main"}
    whose = {"cluster": "c", "namespace": "research", "job": "train", "subject": JOB, "object": JOB}
    return Step(type=type_, at=moment(at), inferred=False, link="/workloads/u", **whose, **plain | fields)


def event(data, **fields):
    names = dict.fromkeys(("specversion", "id", "source", "type", "datacontenttype", "cursor"), "")
    return CloudEvent(subject="u", time=data.at, data=data, **names | fields)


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


def test_a_type_is_known_however_it_is_written_and_a_typo_is_refused():
    [evicted] = notices_for([], [step("evicted", 0)], b"")
    assert Filter(FeedQuery(type="finished, io.kueue-history.Evicted")).passes(evicted)
    assert not Filter(FeedQuery(type="retracted")).passes(evicted)
    with pytest.raises(UsageError, match="'evictd' is not one of"):
        Filter(FeedQuery(type="evictd"))


def test_in_slack_users_text_can_neither_mention_nor_link():
    text = (
        "<!channel> <@U1> @here #general <https://evil.example|here> [x](y) evil.example & \u202e" + "<" * 900
    )
    message = slack_message(event(step("pod-failed", 0, message=text)), "https://history.example")
    said, link = message["blocks"]
    assert said["text"] == {"type": "plain_text", "text": message["text"], "emoji": False}
    assert not re.search(r"[<>\u202e]|[@#]\w|://|evil\.e|\]\(|& ", message["text"])
    assert "@here #general" in message["text"].replace("\u200b", "")
    assert len(message["text"]) <= 3000
    assert link["elements"][0]["text"] == "<https://history.example/workloads/u|Its timeline>"


def test_a_person_hears_of_a_correction_only_if_it_says_something_new():
    evicted = step("evicted", 0, reason="Preempted", preemptor=replace(JOB, namespace="prod", name="hotfix"))
    assert not is_news_to_a_person(event(evicted, replaces="1", changed="at,count"), FeedQuery())
    assert is_news_to_a_person(named := event(evicted, replaces="1", changed="preemptor"), FeedQuery())
    assert sentence(named).startswith(
        "Correction: Workload research/train in main was preempted by prod/hotfix"
    )
    relabelled = event(evicted, replaces="1", changed="labels")
    assert not is_news_to_a_person(relabelled, FeedQuery())
    assert is_news_to_a_person(relabelled, FeedQuery(label_selector="team"))
