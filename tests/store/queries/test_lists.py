"""The filters and the paging of lists."""

from collections import Counter

import psycopg
import pytest

from history.contract.decisions.evictions import EVICTIONS, PREEMPTIONS
from history.contract.objects.events import EVENTS
from history.contract.objects.pods import PODS
from history.contract.objects.timelines import WORKLOAD_TIMELINE
from history.contract.objects.workloads import WORKLOADS
from history.errors import UsageError
from history.times import TICK
from store.queries.reading.paging import encode_cursor
from tests.support.builders import Scene, moment


@pytest.fixture
def stories(recording):
    return recording("stories-0.19")


@pytest.fixture
def small(new_history):
    scene = Scene()
    scene.local_queue()
    early = scene.job("early", 0, labels={"team": "vision", "tier": "gold", "gpus": "10"})
    workload = scene.workload(early, 0).wait(1).admit(10)
    scene.pod("early-0", 11, owner=early).schedule(11, "n1").run(12).exit(20).delete(30)
    workload.finish(20).delete(30)
    scene.workload(
        scene.job("late", 40, namespace="other"), 40, labels={"team": "speech", "gpus": "02"}
    ).admit(41, "spare")
    scene.workload(None, 50, name="bare_100%").wait(51)
    return new_history().load_lines(scene.lines())


def names(items):
    return [(each.owner or each).name for each in items]


def test_workloads_are_filtered_newest_first(small):
    early = small.find("early")
    for filters, expected in [
        ({}, ["bare_100%", "late", "early"]),
        ({"namespace": "other"}, ["late"]),
        ({"name": "early"}, ["early"]),
        ({"name": early.name}, ["early"]),
        ({"search": "_100%"}, ["bare_100%"]),
        ({"search": "%"}, ["bare_100%"]),
        ({"owner_uid": early.owner.uid}, ["early"]),
        ({"cluster_queue": "main"}, ["bare_100%", "early"]),
        ({"node": "n1"}, ["early"]),
        ({"state": "admitted"}, ["late"]),
        ({"since": moment(25)}, ["bare_100%", "late"]),
        ({"until": moment(45)}, ["late", "early"]),
        ({"since": moment(15), "until": moment(16)}, ["early"]),
        ({"label_selector": "team=vision,tier"}, ["early"]),
        ({"label_selector": "team!=vision"}, ["bare_100%", "late"]),
        ({"label_selector": "team in (vision, speech)"}, ["late", "early"]),
        ({"label_selector": "gpus>2"}, ["early"]),
        ({"label_selector": "gpus<10"}, ["late"]),
        ({"label_selector": "team<10"}, []),
        ({"label_selector": "!team"}, ["bare_100%"]),
    ]:
        assert names(small.items(WORKLOADS, **filters)) == expected, filters


def test_a_search_finds_any_part_of_a_name_wherever_it_stands(new_history):
    scene = Scene()
    given = ["job-Train-0042-ab1f9", "job-0042-train-ab1f9", "a b{c},d\\e'f%g_hé-ijklm"]
    for at, name in enumerate(reversed(given)):
        scene.workload(None, at, name=name)
    recorded = new_history().load_lines(scene.lines())
    parts = {name[at : at + size] for name in given for size in (4, 5, 11) for at in range(0, len(name), 2)}
    for part in parts | {"TRAIN-00", "job-0042-ab1f9"}:
        expected = [name for name in given if part.lower() in name.lower()]
        assert names(recorded.items(WORKLOADS, search=part)) == expected, part


def test_a_search_with_very_many_matches_leaves_none_out(small, monkeypatch):
    monkeypatch.setattr("store.queries.workloads.search._MOST_MATCHES", 0)
    scene = Scene()
    for at in (60, 61):
        scene.workload(None, at, name=f"bare_{at}")
    small.load_lines(scene.lines())
    assert names(small.items(WORKLOADS, search="bare_")) == ["bare_61", "bare_60", "bare_100%"]


def test_at_gives_the_states_of_that_moment(small):
    def states(at, **filters):
        return [
            (each.state, each.cause, each.outcome)
            for each in small.items(WORKLOADS, at=moment(at), **filters)
        ]

    assert [states(at) for at in (-1, 5, 10, 12, 25, 35)] == [
        [],
        [("pending", "quota", None)],
        [("admitted", None, None)],
        [("running", None, None)],
        [("finished", None, "succeeded")],
        [],
    ]
    assert (len(states(15, state="running")), states(15, state="finished")) == (1, [])


def test_pods_events_and_evictions_are_filtered(stories):
    def count(question, **filters):
        return len(stories.items(question, **filters))

    assert names(stories.items(PODS, reason="EvictionByEvictionAPI")) == ["drained"]
    assert {each.namespace for each in stories.items(PODS, node="contested")} == {
        "node-level",
        "platform",
    }
    assert count(PODS, name="inference", namespace="serving", reason="FailedScheduling") == 1
    refusals = stories.items(EVENTS, name="inference", kind="Pod", reason="FailedScheduling")
    assert sum(each.count for each in refusals) == 4
    assert count(EVENTS, name="inference", reason="FailedScheduling", until=refusals[-1].at) == 0
    assert count(EVENTS, name="inference", reason="FailedScheduling", until=refusals[-1].at + TICK) == 1
    assert count(EVENTS, node="contested", reason="Preempted") == 1
    assert count(PREEMPTIONS, preemptor="many/big") == 3
    assert count(PREEMPTIONS, victim="twice/victim") == 2
    assert count(PREEMPTIONS, victim="displaced", by="scheduler", node="contested") == 1
    assert count(PREEMPTIONS, reason="InCohortReclamation", cluster_queue="borrower") == 1
    assert count(EVICTIONS, namespace="trouble", cluster_queue="trouble") == 4
    assert count(EVICTIONS, victim="prod/hotfix") == count(EVICTIONS, preemptor="research/train") == 0


def paged(recorded, question, limit, **filters):
    page = recorded.ask(question, limit=limit, **filters)
    yield from page.items
    while page.next_cursor:
        page = recorded.ask(question, limit=limit, cursor=page.next_cursor, **filters)
        assert page.items
        yield from page.items


@pytest.mark.parametrize("question", [WORKLOADS, PODS, EVENTS, EVICTIONS])
def test_pages_add_up_to_the_whole(stories, question):
    whole = stories.items(question)
    assert list(paged(stories, question, len(whole) // 7)) == whole


def test_a_timeline_pages_and_takes_a_window(stories):
    uid = stories.find("twice/victim").uid
    whole = stories.items(WORKLOAD_TIMELINE, uid=uid)
    assert list(paged(stories, WORKLOAD_TIMELINE, 7, uid=uid)) == whole
    at = next(each.at for each in whole if each.type == "evicted")
    instant = stories.items(WORKLOAD_TIMELINE, uid=uid, since=at, until=at + TICK)
    assert [each.type for each in instant if not each.routine] == ["preempted", "evicted"]


def test_a_new_row_shifts_no_page(small):
    first = small.ask(WORKLOADS, limit=1)
    scene = Scene()
    scene.workload(None, 60, name="newest")
    small.load_lines(scene.lines())
    assert names(small.ask(WORKLOADS, cursor=first.next_cursor).items) == ["late", "early"]


@pytest.mark.parametrize(
    "cursor",
    [
        "?",
        "é",
        *map(encode_cursor, [-1, [moment(0), 2**70], [moment(0), "\0", ""], ["0001-01-01T00:00:00Z", 1]]),
    ],
)
def test_a_cursor_that_was_never_given_is_refused(stories, cursor):
    timeline = {"uid": stories.find("train").uid}
    for question, more in [(WORKLOADS, {}), (EVENTS, {}), (WORKLOAD_TIMELINE, timeline)]:
        with pytest.raises(UsageError, match="cursor"):
            stories.ask(question, cursor=cursor, **more)


def test_a_workloads_count_of_evictions_is_what_the_list_and_the_view_have(stories):
    listed = Counter((each.workload or each.victim).uid for each in stories.items(EVICTIONS))
    workloads = stories.items(WORKLOADS)
    assert [each.eviction_count for each in workloads if each.namespace == "trouble"] == [1] * 4
    counted = {each.uid: each.eviction_count for each in workloads}
    assert counted == {uid: listed[uid] for uid in counted}
    with psycopg.connect(stories.url) as connection:
        assert dict(connection.execute("SELECT uid, eviction_count FROM reporting.workloads")) == counted
