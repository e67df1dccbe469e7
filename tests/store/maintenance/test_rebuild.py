"""Projections say how far they are, never stop the journal, and are rebuilt beside those in use."""

import json
import uuid

import psycopg
import pytest
from structlog.testing import capture_logs

from history.contract.objects.workloads import WORKLOADS
from history.contract.record.status import STATUS
from history.errors import HistoryError
from store.maintenance import rebuild as rebuilding
from store.maintenance.rebuild import rebuild
from store.maintenance.upkeep import tidy
from store.maintenance.verify import verify
from store.projections import objects
from store.recording.recorder import record
from tests.support.builders import Scene, moment
from tests.support.commands import run
from tests.support.lives import observed
from tests.support.snapshots import observations_of, projections


def lines(*names):
    scene = Scene()
    for number, name in enumerate(names):
        scene.workload(None, 10 * number, name=name).admit(10 * number + 1).finish(100 + number)
    return scene.lines()


def names(recorded):
    return sorted(each.name for each in recorded.items(WORKLOADS))


def lacking(recorded):
    return recorded.ask(STATUS).clusters[0].unprojected


def break_the_projection_of(monkeypatch, name):
    sound = objects._object_row

    def faulty(*arguments, **options):
        row = sound(*arguments, **options)
        return {}["a secret"] if row["name"].startswith(name) else row

    monkeypatch.setattr(objects, "_object_row", faulty)


def test_one_object_that_fails_is_journalled_and_holds_up_no_other(new_history, monkeypatch):
    break_the_projection_of(monkeypatch, "bad")
    with capture_logs() as logs:
        recorded = new_history().load_lines(lines("first", "bad", "last"))
    assert logs
    assert "secret" not in str(logs)
    assert (len(observations_of(recorded)), names(recorded), lacking(recorded)) == (11, ["first", "last"], 3)
    coverage = recorded.ask(WORKLOADS, since=moment(0), until=moment(50)).coverage
    assert [(gap.reason, gap.start) for gap in coverage.gaps] == [("unprojected", moment(10))]
    assert recorded.ask(WORKLOADS, since=moment(0), until=moment(10)).coverage.complete
    database = "--database-url", recorded.url
    assert "answers lack 3" in run("status", *database).stdout
    assert "3 entries could not be projected" in run("rebuild", *database, exit_code=1).stderr
    monkeypatch.undo()
    run("rebuild", *database)
    assert (names(recorded), lacking(recorded)) == (["bad", "first", "last"], 0)


def test_projections_that_cannot_be_written_catch_up_when_they_can(new_history):
    recorded = new_history()
    with psycopg.connect(recorded.url, autocommit=True) as connection:
        connection.execute("ALTER TABLE objects RENAME TO away")
        recorded.load_lines(lines("one", "two"))
        assert lacking(recorded) == len(observations_of(recorded)) == 8
        connection.execute("ALTER TABLE away RENAME TO objects")
    tidy(recorded.database, "default")
    assert (names(recorded), lacking(recorded)) == (["one", "two"], 0)
    verify(recorded.database, "default", [], print)


def test_a_rebuild_that_mostly_fails_leaves_the_answers(new_history, monkeypatch):
    recorded = new_history().load_lines(lines("one", "two"))
    break_the_projection_of(monkeypatch, "")
    monkeypatch.setattr(rebuilding, "_LAST_STRETCH", 2)
    with pytest.raises(HistoryError, match="stay as they were"):
        rebuild(recorded.database)
    assert (names(recorded), lacking(recorded)) == (["one", "two"], 0)


def test_a_writer_goes_on_and_a_reader_gets_answers_throughout(new_history, monkeypatch):
    monkeypatch.setattr(rebuilding, "_BATCH", 2)
    monkeypatch.setattr(rebuilding, "_LAST_STRETCH", 1)
    observations = list(map(observed, lines("one", "two", "three")))
    recorded, later = new_history(), observations[6:]
    for cluster in ("default", "other"):
        record(recorded.database, cluster, observations[:6])

    def meanwhile(entries):
        assert len(names(recorded)) == 6
        if later:
            for cluster in ("default", "other"):
                record(recorded.database, cluster, later[:1])
            del later[0]

    assert rebuild(recorded.database, "default", meanwhile) == {"default": 9, "other": 3}
    whole = new_history()
    for cluster in ("default", "other"):
        record(whole.database, cluster, observations)
    assert projections(recorded) == projections(whole)


def test_the_swap_gives_way_to_a_reader_and_lets_a_writer_by(new_history):
    recorded, observations = new_history(), list(map(observed, lines("one", "two")))
    record(recorded.database, "default", observations[:1])
    steps = []
    with psycopg.connect(recorded.url) as reader:
        reader.execute("TABLE reporting.workloads")

        def meanwhile(entries):
            # The first two steps come before the first try.
            steps.append(entries)
            if len(steps) == 3:
                record(recorded.database, "default", observations)
                reader.rollback()

        rebuild(recorded.database, progress=meanwhile)
    assert (names(recorded), lacking(recorded)) == (["one", "two"], 0)


def test_it_and_an_import_leave_statistics(new_history):
    recorded = new_history()
    text = "".join(json.dumps(line) + "\n" for line in lines("one", "two"))
    for command in (("import", "-"), ("rebuild",)):
        run(*command, "--database-url", recorded.url, input=text)
        with recorded.database.reading() as connection:
            analysed = connection.exec_driver_sql("SELECT tablename FROM pg_stats").scalars()
            assert {"blocks", "objects", "phases"} <= set(analysed)


def test_grants_and_views_built_on_ours_outlive_it(new_history):
    recorded, role = new_history().load_lines(lines("one")), f"reader_{uuid.uuid4().hex}"
    with psycopg.connect(recorded.url, autocommit=True) as connection:
        connection.execute(f"""
            CREATE ROLE {role}; GRANT USAGE ON SCHEMA reporting TO {role};
            GRANT SELECT ON reporting.workloads, pods TO {role};
            CREATE VIEW mine AS SELECT name FROM reporting.workloads; CREATE VIEW nosy AS TABLE objects""")
        with pytest.raises(HistoryError, match=r"read by public\.nosy"):
            rebuild(recorded.database)
        connection.execute("DROP VIEW nosy")
        rebuild(recorded.database)
        assert connection.execute("TABLE mine").fetchall() == [("one",)]
        connection.execute(f"SET ROLE {role}; TABLE reporting.workloads; TABLE pods")
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            connection.execute("TABLE objects")
        connection.execute(f"RESET ROLE; DROP OWNED BY {role}; DROP ROLE {role}")
