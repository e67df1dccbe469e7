import re

from msgspec.structs import replace

from history.contract.record.feed import FeedQuery
from history.feed.sentences import is_news_to_a_person, sentence
from history.feed.slack import slack_message
from tests.support.steps import JOB, event, step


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
