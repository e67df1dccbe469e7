"""Sealing changes how entries are stored, and nothing that a reader gets."""

from datetime import timedelta

import pytest

from history.contract.objects.events import EVENTS
from history.contract.record.journal import JOURNAL
from store.journal import blocks, codec, entries, pages, sealing
from store.journal.blocks import StoredEntry
from store.maintenance.prune import prune
from store.maintenance.upkeep import seal, settle
from store.maintenance.verify import verify
from store.recording import recorder
from store.recording.offers import offer_of
from store.recording.recorder import record
from tests.support.builders import Scene, moment
from tests.support.lives import observed
from tests.support.snapshots import in_batches, observations_of, projections, record_batches, timelines


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(blocks, "MOST_ENTRIES", 8)
    monkeypatch.setattr(pages, "LENGTH", 16)
    monkeypatch.setattr(sealing, "STEP", 30)


def lines():
    """A Node that outlives many blocks, among jobs that come and go."""
    scene = Scene()
    node = scene.node("node")
    for number in range(20):
        at = 100 * number
        node.edit(at + 1, unschedulable=number % 2 == 0)
        scene.event(node, at + 2, "Noted", str(number))
        job = scene.job(f"job-{number}", at)
        workload = scene.workload(job, at).admit(at + 5)
        scene.event(workload, at + 6, "Admitted", "at last").repeat(at + 150)
        workload.finish(at + 160).delete(at + 170)
        job.delete(at + 170)
    return scene.lines()


def count(recorded, table):
    with recorded.database.reading() as connection:
        return connection.exec_driver_sql(f"SELECT count(*) FROM {table}").scalar()


def feed(recorded, **window):
    found, page = [], recorded.ask(JOURNAL, limit=23, **window)
    while True:
        found += page.items
        if not page.next_cursor:
            return found
        page = recorded.ask(JOURNAL, limit=23, after=page.next_cursor, **window)


def everything(recorded):
    window = {"since": moment(700), "until": moment(1300)}
    return feed(recorded), feed(recorded, **window), recorded.items(EVENTS), timelines(recorded)


def test_every_reader_gets_the_same_from_the_tail_from_blocks_and_from_both(new_history):
    recorded = new_history().load_lines(lines())
    expected = everything(recorded)
    assert all(expected)
    assert 0 < seal(recorded.database, "default", moment(1000), print) < len(expected[0])
    assert everything(recorded) == expected
    settle(recorded.database, "default")
    assert count(recorded, "journal") == 0
    assert everything(recorded) == expected
    verify(recorded.database, "default", [], print)


def test_links_follow_across_what_was_pruned(new_history):
    recorded = new_history().load_lines(lines())
    links = {each.seq: each.link for each in feed(recorded)}
    settle(recorded.database, "default")
    for before in (500, 1200):
        prune(recorded.database, "default", moment(before))
    left = {each.seq: each.link for each in feed(recorded) if each.type != "pruning"}
    assert left.items() < links.items()
    verify(recorded.database, "default", [], print)


@pytest.mark.parametrize("size", [7, 60])
def test_sealing_along_the_way_gives_the_same_history_and_knows_it(new_history, monkeypatch, size):
    observations = list(map(observed, lines()))
    whole = record_batches(new_history(), [observations])
    monkeypatch.setattr(recorder, "_BULK_ENTRIES", 1)
    sealed = record_batches(new_history(), in_batches(observations, size))
    assert count(sealed, "journal") < len(observations) / 4
    assert count(sealed, "sealed_changes") > 0
    assert feed(sealed) == feed(whole)
    assert projections(sealed) == projections(whole)
    assert record(sealed.database, "default", observations) == (0, len(observations))
    verify(sealed.database, "default", [], print)


def test_a_better_sighting_of_a_sealed_change_is_still_taken(new_history):
    recorded = new_history().load_lines(lines())
    settle(recorded.database, "default")
    first = observations_of(recorded)[0]
    first.observed_at -= timedelta(seconds=1)
    assert [record(recorded.database, "default", [first]).new for _ in range(2)] == [1, 0]


def test_a_new_change_is_told_from_a_long_history_without_opening_a_block(new_history, monkeypatch):
    *earlier, last = (line for line in lines() if line["object"]["kind"] == "Node")
    recorded = new_history().load_lines(earlier)
    settle(recorded.database, "default")
    [new, *_] = observations_of(new_history().load_lines([last]))
    monkeypatch.setattr(codec, "unpack_many", None)
    with recorded.database.reading() as connection:
        assert len(recorder._news(connection, [offer_of("default", new)])) == 1


def test_a_part_of_a_life_is_read_by_position_or_by_time(new_history):
    recorded = new_history().load_lines(line for line in lines() if line["object"]["kind"] == "Node")
    states = observations_of(recorded)[:21]
    settle(recorded.database, "default")
    subject, _ = codec.keys_of("default", states[0])
    with recorded.database.reading() as connection:
        assert entries.observations_about(connection, {subject: moment(0)}, before=12)[subject] == states[:11]
        assert entries.observations_about(connection, {subject: moment(1001)})[subject] == states[11:]


def test_a_block_is_bounded_in_bytes_too():
    large = [StoredEntry(seq, 1, b"", b"", b" " * (blocks.MOST_BYTES // 2)) for seq in range(5)]
    assert [len(part) for part in blocks.cut(large)] == [2, 2, 1]
