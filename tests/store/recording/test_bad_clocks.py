"""What is dated later than it was recorded stays in the journal, and moves nothing."""

import lzma
import subprocess
from datetime import UTC, datetime

import msgspec
import psycopg
import pytest

from history.contract.decisions.evictions import EVICTIONS
from history.contract.objects.events import EVENTS
from history.contract.objects.workloads import WORKLOAD
from history.contract.record.journal import JOURNAL
from history.contract.record.status import STATUS
from history.contract.reports.usage import USAGE
from history.journal.chain import TamperingError, digest, next_link
from history.journal.observations import Observation
from history.kubernetes.events import Event
from store.embedded.server import postgres_programs
from store.journal import codec
from store.maintenance.verify import verify
from store.recording.recorder import record
from tests.compatibility.release import RELEASES
from tests.support.builders import Scene, moment, stamp
from tests.support.commands import run, run_json
from tests.support.lives import ref_of

FAR = datetime(2062, 1, 1, tzinfo=UTC)


def test_an_event_from_the_future_is_set_aside(new_history):
    scene = Scene()
    workload = scene.workload(scene.job("job")).admit(0)
    scene.node("last", 100)
    recorded = new_history().load_lines(scene.lines())
    event = Event("bad", ref_of(workload), FAR, reason="Preempted", message="Preempted by a wrong clock")
    record(recorded.database, "default", [Observation("dump", FAR, event)])
    for _ in range(2):
        [cluster], [row] = recorded.ask(STATUS).clusters, recorded.ask(USAGE).items
        assert (cluster.last_at, cluster.set_aside, cluster.set_aside_until) == (moment(100), 1, FAR)
        assert row["resourceSeconds"] == 100
        assert recorded.items(EVICTIONS) == recorded.items(EVENTS) == []
        assert recorded.timeline("job")[-1].type == "admitted"
        assert recorded.items(JOURNAL)[-1].observed_at == FAR
        run("verify", "--database-url", recorded.url)
        run("rebuild", "--database-url", recorded.url)


@pytest.mark.parametrize(
    "statement",
    [
        "INSERT INTO set_aside SELECT seq, observed_at, cluster FROM journal WHERE seq = 2",
        "DELETE FROM set_aside",
    ],
)
def test_verify_finds_a_change_to_what_is_set_aside(new_history, statement):
    recorded, about = new_history(), ref_of(Scene().node("node"))
    for at in (moment(0), moment(1), FAR):
        record(recorded.database, "default", [Observation("dump", at, Event(str(at), about, at))])
    with psycopg.connect(recorded.url) as connection:
        connection.execute("ALTER TABLE set_aside DISABLE TRIGGER USER")
        connection.execute(statement)
    with pytest.raises(TamperingError, match="set aside"):
        verify(recorded.database, "default", [], lambda _: None, projections=False)


def test_what_is_set_aside_hides_no_rightly_dated_sighting_of_the_same_change(new_history):
    recorded, event = new_history(), Event("uid", ref_of(Scene().node("node")), moment(0))
    sightings = Observation("watch", FAR, event), Observation("dump", moment(0), event)
    assert [record(recorded.database, "default", [each]).new for each in sightings * 2] == [1, 1, 0, 0]
    assert len(recorded.items(EVENTS)) == 1


def test_a_timestamp_hours_ahead_of_its_observation_dates_nothing(new_history):
    scene = Scene()
    workload = scene.workload(scene.job("job")).admit(10)
    workload.set(7200, "Evicted", True, "PodsReadyTimeout").write(20).release(21)
    workload.set(9000, "Finished", True, "Failed").write(30)
    event = scene.event(workload, 25, "Noted", "by a clock that is ahead")
    event.scene.written[-1][1]["object"].update(firstTimestamp=stamp(7200), lastTimestamp=stamp(7200))
    recorded = new_history().load_lines(scene.lines())
    times = {each.type: each.at for each in recorded.timeline("job")}
    assert [times[each] for each in ("evicted", "event", "finished")] == [moment(20), moment(25), moment(30)]
    assert [(each.at, each.last_at) for each in recorded.items(EVENTS, until=moment(26))] == [
        (moment(25),) * 2
    ]


def test_a_store_of_the_first_format_that_has_one_is_mended_by_its_migration(database_url):
    dump = lzma.decompress((RELEASES / "0.1/dump.sql.xz").read_bytes())
    subprocess.run(
        [postgres_programs() / "psql", "--quiet", "--no-psqlrc", database_url], input=dump, check=True
    )
    observation = Observation("dump", FAR, Event("bad", ref_of(Scene().node("node")), FAR))
    text = codec.to_json(observation)
    with psycopg.connect(database_url) as connection:
        seq, link = connection.execute(
            "SELECT head_seq, head_link FROM clusters WHERE name = 'default'"
        ).fetchone()
        link = next_link(link, digest(FAR, text))
        row = seq + 1, *codec.keys_of("default", observation), FAR, "default", link, codec.pack(text)
        connection.execute("INSERT INTO journal VALUES (%s, %s, %s, %s, %s, %s, %s)", row)
        connection.execute(
            "UPDATE clusters SET head_seq = %s, head_link = %s WHERE name = 'default'", (seq + 1, link)
        )
        connection.execute("UPDATE extents SET last_at = %s WHERE cluster = 'default'", [FAR])
    database = "--cluster", "default", "--database-url", database_url
    run("migrate", "--database-url", database_url)
    [cluster] = run_json("status", *database)["clusters"]
    assert (cluster["lastAt"][:10], cluster["setAside"]) == ("2026-12-25", 2)
    run("verify", *database)


@pytest.mark.parametrize("question", [EVENTS, JOURNAL, WORKLOAD])
def test_times_that_came_with_an_offset_go_out_in_utc(new_history, question):
    scene = Scene()
    workload = scene.workload(scene.job("job")).admit(5)
    scene.event(workload, 6, "Noted", "something")
    lines = [
        msgspec.json.encode(line).replace(b"T12:", b"T13:").replace(b'Z"', b'+01:00"') + b"\n"
        for line in scene.lines()
    ]
    given = {"uid": workload.uid} if question is WORKLOAD else {}
    text = msgspec.json.encode(new_history().load_lines(lines).ask(question, **given))
    assert b"T12:00:0" in text
    assert b"+01:00" not in text
