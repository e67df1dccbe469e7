"""Maintenance that is killed at any moment loses nothing, and can be run again.

KILLS in the environment makes a longer run.
"""

import itertools
import lzma
import multiprocessing
import os
import random
import signal
import subprocess
from contextlib import closing

import psycopg
import pytest

from history.contract.record.journal import JOURNAL
from store.embedded.server import postgres_programs
from store.journal import codec, entries, sealing
from store.maintenance import prune, rebuild
from store.maintenance.migrate import upgrade
from store.maintenance.upkeep import settle
from store.maintenance.verify import verify
from store.postgres import bulk
from store.postgres.database import Database
from store.queries.catalog import History
from store.queries.reading.paging import encode_cursor
from tests.compatibility.release import RELEASES
from tests.support.builders import Scene, moment
from tests.support.commands import run
from tests.support.postgres import scratch_database
from tests.support.snapshots import observations_of, projections

KILLS = int(os.environ.get("KILLS", "3"))


@pytest.fixture(autouse=True)
def many_steps(monkeypatch):
    monkeypatch.setattr(prune, "_STEP_ENTRIES", 10)


def is_killed(url, work, statements):
    """Does the work in a process that gets SIGKILL just after so many of its statements."""

    def child():
        execute, done = bulk.execute, itertools.count(1)

        def counted(*arguments, **parameters):
            rows = execute(*arguments, **parameters)
            if next(done) == statements:
                os.kill(os.getpid(), signal.SIGKILL)
            return rows

        bulk.execute = counted
        work(Database(url))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return bool(process.exitcode)


def lines():
    scene = Scene()
    for number in range(12):
        at = 10 * number
        job = scene.job(f"job-{number}", at)
        workload = scene.workload(job, at).admit(at + 1)
        for each in (scene.pod(f"pod-{number}", at + 2, owner=job).schedule(at + 3), workload, job):
            each.delete(at + 25)
    return scene.lines()


WORK = {
    "seal": (lambda database: settle(database, "default"), 40),
    "rebuild": (rebuild.rebuild, 120),
    "prune": (lambda database: prune.prune(database, "default", moment(100)), 120),
}


@pytest.mark.parametrize("name", WORK)
def test_each_kill_leaves_a_record_that_verifies(new_history, monkeypatch, name):
    monkeypatch.setattr(sealing, "STEP", 10)
    monkeypatch.setattr(rebuild, "_BATCH", 25)
    monkeypatch.setattr(rebuild, "_LAST_STRETCH", 10)
    (work, length), chance, kills = WORK[name], random.Random(name), 0
    undisturbed = new_history().load_lines(lines())
    work(undisturbed.database)
    while kills < KILLS:
        recorded = new_history().load_lines(lines())
        if name == "prune" and chance.random() < 0.7:
            settle(recorded.database, "default")
        while kills < KILLS and is_killed(recorded.url, work, chance.randint(1, length)):
            kills += 1
            verify(recorded.database, "default", [], print)
        work(recorded.database)
        assert projections(recorded) == projections(undisturbed)
        assert of_objects(recorded) == of_objects(undisturbed)
        recorded.database.close()


def of_objects(recorded):
    return [each for each in observations_of(recorded) if each.source != "self"]


def test_a_store_of_the_first_format_migrates_through_kills_byte_for_byte(postgres_url):
    chance, kills = random.Random(1), 0
    while kills < KILLS:
        with scratch_database(postgres_url) as url:
            kills += migrate_through_kills(url, chance, KILLS - kills)


def migrate_through_kills(database_url, chance, most):
    dump = lzma.decompress((RELEASES / "0.1/dump.sql.xz").read_bytes())
    psql = [postgres_programs() / "psql", "--quiet", "--no-psqlrc", "--set=ON_ERROR_STOP=1", database_url]
    subprocess.run(psql, input=dump, check=True)
    with psycopg.connect(database_url) as connection:
        sql = "SELECT seq, link, body FROM journal WHERE cluster = 'default' ORDER BY seq"
        before = [(seq, link.hex(), codec.unpack(body)) for seq, link, body in connection.execute(sql)]
    assert "run `kueue-history migrate`" in run("ls", "--database-url", database_url, exit_code=1).stderr
    kills = 0
    while kills < most and is_killed(database_url, upgrade, chance.randint(1, 120)):
        kills += 1
    with closing(Database(database_url)) as database:
        upgrade(database)
        with database.reading() as connection:
            after = [each for batch in entries.batches(connection, "default") for each in batch]
        assert [(each.seq, each.text, each.dated) for each in after] == [
            (seq, text, None) for seq, _, text in before
        ]
        cursor = encode_cursor({"default": before[700][0]})
        page = History(database).ask(JOURNAL, JOURNAL.query(cluster="default", after=cursor, limit=900))
        assert [(each.seq, each.link) for each in page.items] == [each[:2] for each in before[701:1601]]
    run("verify", "--checkpoint", RELEASES / "0.1/checkpoint.json", "--database-url", database_url)
    return kills
