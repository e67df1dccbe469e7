"""The feed, with its corrections applied, is the timelines."""

import uuid
from contextlib import closing
from datetime import timedelta

import msgspec
import psycopg
import pytest
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent

from history.contract.access import Access
from history.contract.record.feed import FEED, STEP_TYPES, FeedQuery
from history.errors import NotFoundError, UnavailableError
from history.journal.observations import Span
from store.maintenance.prune import prune
from store.maintenance.rebuild import rebuild
from store.postgres.database import Database
from store.queries.catalog import History
from store.queries.feed.serving import Keeper
from tests.support.builders import moment
from tests.support.feed import Consumer, preemption_scene, thirds, timelines
from tests.support.histories import CASES, watch_lines
from tests.support.snapshots import in_batches, observations_of, record_batches


def execute(recorded, statement):
    with psycopg.connect(recorded.url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def published(recorded):
    return {uid for (uid,) in execute(recorded, "SELECT uid FROM feed")}


def told(events):
    return [(each.data.job, each.data.type) for each in events if not each.replaces]


def test_the_feed_of_a_recording_is_its_timelines_and_valid_cloudevents(recording):
    consumer = Consumer(recording("stories-0.19"))
    events = consumer.read()
    assert consumer.lives() == timelines(consumer.recorded)
    assert len(events) == len(consumer.standing) > 500
    assert {each.data.type for each in events} <= set(STEP_TYPES)
    for event in events:
        parsed = JSONFormat().read(CloudEvent, msgspec.json.encode(event))
        assert (parsed.get_id(), parsed.get_time()) == (event.id, event.data.at)
        assert parsed.get_type() == f"io.kueue-history.{event.data.type}"
    [evicted] = [each.data for each in events if (each.data.job, each.data.type) == ("train", "evicted")]
    assert (evicted.preemptor.label, evicted.reason) == ("prod/hotfix", "Preempted")
    assert Consumer(consumer.recorded).read() == events
    assert [each.id for each in Consumer(consumer.recorded, events[100].cursor).read()] == [
        each.id for each in events[101:]
    ]


def test_so_it_is_when_the_thirds_come_last_first_and_a_rebuild_then_sends_nothing(new_history):
    consumer = Consumer(new_history())
    for third in reversed(thirds(watch_lines("features-0.19"))):
        consumer.recorded.load_lines(third)
        consumer.read()
    assert consumer.lives() == timelines(consumer.recorded)
    ids = [each.id for each in consumer.events]
    assert len(set(ids)) == len(ids)
    assert all(each.replaces in ids[:index] for index, each in enumerate(consumer.events) if each.replaces)
    assert {each.retracts for each in consumer.events if each.replaces} == {True, False}
    for event in consumer.events:
        assert (
            JSONFormat().read(CloudEvent, msgspec.json.encode(event)).get_extension("replaces")
            == event.replaces
        )
    rebuild(consumer.recorded.database)
    assert consumer.read() == []


def test_a_preemptor_that_is_recorded_later_is_named_in_a_correction(new_history):
    scene, consumer = preemption_scene(), Consumer(new_history(), type="evicted")
    is_theirs = [line["object"]["metadata"].get("namespace") == "prod" for line in scene.lines()]
    consumer.recorded.load_lines(
        [line for line, theirs in zip(scene.lines(), is_theirs, strict=True) if not theirs]
    )
    [first] = consumer.read()
    consumer.recorded.load_lines(scene.lines())
    [second] = consumer.read()
    assert first.data.preemptor.resolution == "unknown"
    assert (second.replaces, second.changed, second.data.preemptor.label) == (
        first.id,
        "preemptor",
        "prod/hotfix",
    )


def test_a_job_with_variants_has_one_life(new_history):
    consumer = Consumer(new_history())
    for third in thirds((CASES / "variant-preempted.jsonl").read_bytes().splitlines(keepends=True)):
        consumer.recorded.load_lines(third)
        consumer.read()
    assert consumer.lives() == timelines(consumer.recorded)
    of_variants = [
        each
        for each in consumer.standing.values()
        if each.object.owner and each.object.owner.kind == "Workload"
    ]
    assert "evicted" in {each.type for each in of_variants}
    assert all(each.subject.uid == each.object.owner.uid for each in of_variants)


def test_a_tenant_gets_no_step_that_its_timeline_would_keep_from_it(new_history):
    class OnlyWorkloads(Access):
        def namespaces(self, cluster, kind):
            return frozenset(["research"] if kind == "Workload" else [])

    scene = preemption_scene()
    scene.event(scene.victims_job, 30, "Odd", "Something happened to the Job", type_="Warning")
    recorded = new_history().load_lines(scene.lines())
    assert {"event", "running"} < {each.data.type for each in Consumer(recorded, namespace="research").read()}
    recorded.history = History(recorded.database, OnlyWorkloads())
    tenant = Consumer(recorded)
    assert "hotfix" not in repr(tenant.read())
    assert tenant.lives() == timelines(recorded) != {}


def test_a_rebuild_that_changes_an_answer_sends_a_correction(new_history):
    consumer = Consumer(new_history().load_lines(preemption_scene().lines()), type="evicted")
    execute(consumer.recorded, "UPDATE evictions SET preemption_reason = 'Misread'")
    [wrong] = consumer.read()
    rebuild(consumer.recorded.database)
    [right] = consumer.read()
    assert (right.replaces, right.data.preemption_reason) == (wrong.id, "InClusterQueue")


def test_nothing_is_kept_but_what_a_reader_asks_for_and_each_filter_selects(new_history):
    scene = preemption_scene()
    scene.victims_job.metadata["labels"] = {"team": "speech"}
    scene.victims_job.write(15)
    recorded = new_history().load_lines(scene.lines(until=15))
    news = Consumer(recorded, "now")
    assert news.read() == []
    assert published(recorded) == set()
    assert {job for job, _ in told(Consumer(recorded, namespace="prod").read())} == {"hotfix"}
    assert published(recorded) == {scene.preemptor.uid}
    recorded.load_lines(scene.lines(since=15))
    ends = [("hotfix", "finished"), ("train", "quota-reserved"), ("train", "admitted"), ("train", "finished")]
    assert told(each for each in news.read() if each.time > moment(11)) == [*ends, ("train", "deleted")]
    assert ("train", "evicted") not in told(news.events)

    def selected(**filters):
        return told(Consumer(recorded, **filters).read())

    assert selected(type="admitted,finished", label_selector="team=vision") == [("train", "admitted")]
    assert selected(type="finished", label_selector="team notin (speech)") == [("hotfix", "finished")]
    assert selected(cluster_queue="main", since=moment(20), until=moment(50)) == ends
    assert selected(kind="Pod") == []
    with pytest.raises(NotFoundError):
        selected(cluster_queue="mian")


def test_small_pages_and_batches_of_several_clusters_lose_nothing(new_history, monkeypatch):
    for name, size in (("publishing.LIVES_IN_A_BATCH", 1), ("reading._ROWS", 2), ("archive._CANDIDATES", 1)):
        monkeypatch.setattr(f"store.queries.feed.{name}", size)
    lines = preemption_scene().lines()
    recorded = new_history().load_lines(lines, cluster="east").load_lines(lines, cluster="west")
    page = recorded.ask(FEED, limit=7)
    events = page.items
    while page.next_cursor:
        page = recorded.ask(FEED, limit=7, cursor=page.next_cursor)
        events += page.items
    steps = sum(sum(own.values()) for own in timelines(new_history().load_lines(lines)).values())
    assert len({each.id for each in events}) == len(events) == 2 * steps


def test_a_prune_takes_a_lifes_events_with_it_and_retracts_nothing(new_history):
    scene = preemption_scene()
    scene.preemptor.delete(51)
    later = scene.workload(scene.job("later", 900), 900).admit(901)
    consumer = Consumer(new_history().load_lines(scene.lines()))
    consumer.read()
    assert prune(consumer.recorded.database, "default", moment(800)).objects
    assert published(consumer.recorded) == {later.uid}
    rebuild(consumer.recorded.database)
    assert consumer.read() == []
    assert {job for job, _ in told(Consumer(consumer.recorded).read())} == {"later"}


def test_so_it_is_when_changes_come_live_a_few_at_a_time(new_history, monkeypatch):
    """With no coverage in the journal, and no margin, only what the entries touch is looked at again."""
    scene = preemption_scene()
    scene.event(scene.victims_job, 30, "Odd", "Something happened to the Job", type_="Warning")
    scene.pod("plain", 31, owner=scene.job("web", 31, kind="ReplicaSet")).refuse(32).schedule(33)
    late = scene.job("late", 34)
    scene.pod("late-0", 34, owner=late).refuse(34)
    scene.workload(late, 35).admit(36)
    monkeypatch.setattr("store.queries.feed.affected._SLACK", timedelta(seconds=1))
    monkeypatch.setattr("store.queries.feed.affected._LIVE", timedelta(days=36500))
    consumer = Consumer(new_history())
    observations = observations_of(new_history().load_lines(scene.lines()))
    for batch in in_batches([each for each in observations if not isinstance(each.object, Span)], 1):
        record_batches(consumer.recorded, [batch])
        consumer.read()
    assert consumer.lives() == timelines(consumer.recorded)
    assert {each.data.job for each in consumer.events if each.retracts} == {"late-0"}
    assert ("plain", "scheduled") in told(consumer.events)


def test_a_role_that_can_only_read_gets_what_a_watcher_publishes_and_is_told_if_none_does(new_history):
    scene, role = preemption_scene(), f"reader_{uuid.uuid4().hex}"
    recorded = new_history().load_lines(scene.lines(until=15))
    execute(recorded, f"CREATE ROLE {role} IN ROLE pg_read_all_data")
    url = psycopg.conninfo.make_conninfo(recorded.url, options=f"-c role={role}")
    with closing(Database(url)) as database:
        with pytest.raises(UnavailableError, match="--feed"):
            History(database).ask(FEED, FeedQuery())
        keeper = Keeper(recorded.database, "default")
        for _ in range(2):
            keeper.step()
        first = History(database).ask(FEED, FeedQuery())
        assert ("train", "evicted") in told(first.items)
        recorded.load_lines(scene.lines(since=15))
        waiting = History(database).ask(FEED, FeedQuery(after=first.last_cursor))
        assert (waiting.items, waiting.behind > 0) == ([], True)
        execute(recorded, "UPDATE feeds SET published_at = now() - interval '1 hour'")
        with pytest.raises(UnavailableError, match="--feed"):
            History(database).ask(FEED, FeedQuery(after=first.last_cursor))
        keeper.step()
        assert ("train", "finished") in told(
            History(database).ask(FEED, FeedQuery(after=first.last_cursor)).items
        )
    execute(recorded, f"DROP ROLE {role}")
