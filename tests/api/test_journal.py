"""The journal's readers never skip or repeat an entry."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import httpx
import pytest

from history.contract.record.journal import JOURNAL
from store.journal.entries import batches, heads
from store.maintenance.prune import prune
from store.recording.recorder import record
from tests.support.builders import Scene, moment
from tests.support.pages import served
from tests.support.snapshots import in_batches, observations_of


def events(response):
    """The id and the data of each server-sent event."""
    fields = {}
    for line in response.iter_lines():
        name, _, value = line.partition(": ")
        fields[name] = value
        if not line:
            if "data" in fields:
                yield fields["id"], json.loads(fields["data"])
            fields = {}


def positions(recorded):
    with recorded.database.reading() as connection:
        return [
            (name, each.seq)
            for name in heads(connection)
            for batch in batches(connection, name)
            for each in batch
        ]


@pytest.fixture
def server(new_history):
    recorded = new_history()
    with served(recorded) as url, httpx.Client(base_url=url, timeout=60) as client:
        yield recorded, client


def test_readers_get_every_entry_once_while_writers_commit(stories, server):
    recorded, client = server
    observations = observations_of(stories)[:400]
    work = [(cluster, batch) for batch in in_batches(observations, 7) for cluster in ("east", "west")]
    total = 2 * len(observations)
    assert total == 800

    def by_pages():
        entries, parameters = [], {"limit": 23}
        while len(entries) < total:
            page = client.get("/api/v1/journal", params=parameters).json()
            entries += page["items"]
            time.sleep(0 if page["items"] else 0.05)
            parameters["after"] = page["lastCursor"]
        return entries

    def by_stream_with_reconnections():
        entries, headers = [], {}
        while len(entries) < total:
            with client.stream("GET", "/api/v1/journal/stream", headers=headers) as response:
                assert response.headers["content-type"].startswith("text/event-stream")
                for headers["Last-Event-ID"], entry in islice(
                    events(response), min(90, total - len(entries))
                ):
                    entries.append(entry)
        return entries

    with ThreadPoolExecutor(2) as readers, ThreadPoolExecutor(4) as writers:
        reads = [readers.submit(by_pages), readers.submit(by_stream_with_reconnections)]
        list(writers.map(lambda job: record(recorded.database, *job), work))
        for read in reads:
            seen = [(entry["cluster"], entry["seq"]) for entry in read.result()]
            assert sorted(seen, key=lambda position: position[0]) == positions(recorded)
    assert client.get("/api/v1/journal/stream", headers={"Last-Event-ID": "nonsense"}).status_code == 400


def test_the_feed_starts_now_if_asked_and_shows_a_pruning(new_history):
    scene = Scene()
    scene.node("old").delete(1)
    scene.event(scene.node("new", at=50), 60, "Rebooted", "it did")
    recorded = new_history().load_lines(scene.lines(until=10))
    now = recorded.ask(JOURNAL, after="now")
    assert (now.items, now.next_cursor) == ([], None)
    prune(recorded.load_lines(scene.lines(since=10)).database, "default", moment(20))
    added, event, coverage, pruning = recorded.ask(JOURNAL, after=now.last_cursor).items
    assert (added.type, added.object.name, event.message) == ("added", "new", "it did")
    assert (coverage.until, pruning.type, pruning.count) == (moment(60), "pruning", 2)


def test_follow_prints_each_step_once_and_ends_with_the_job(new_history):
    scene = Scene()
    workload = scene.workload(scene.job("train"), at=0).admit(1)
    workload.preempt(10, by=scene.workload(scene.job("hotfix", at=9), at=9)).release(11)
    workload.delete(20)
    recorded = new_history().load_lines(scene.lines(until=5))
    command = [sys.executable, "-m", "cli", "timeline", "train", "--follow", "--database-url", recorded.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            lines = list(islice(process.stdout, 3))
            recorded.load_lines(scene.lines(since=5))
            lines += process.stdout
            assert process.wait() == 0
        finally:
            process.kill()
    steps = ["queued", "quota-reserved", "admitted", "preempted", "evicted", "requeued", "deleted"]
    assert [line.split()[2] for line in lines] == steps
    assert "team/hotfix" in lines[3]
