"""Starting, and failing to start."""

import socket
import subprocess
import sys
import uuid
from unittest.mock import ANY

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from tests.support.commands import run, run_json, serving
from tests.support.histories import RECORDINGS


@pytest.mark.thorough
def test_a_second_command_shares_the_embedded_postgres(tmp_path):
    data = "--data-dir", tmp_path / "my data"
    run("migrate", *data)
    with serving(tmp_path / "log", "serve", *data) as url:
        assert "Nothing is recorded yet" in run("ls", *data).stderr
        run("import", RECORDINGS / "stories-0.10" / "watch.jsonl.xz", *data)
        before = run_json("evictions", "--server", url)
    assert "Rebuilt cluster default" in run("rebuild", *data).stdout
    assert run_json("evictions", *data) == before
    assert before["items"]


def test_an_empty_database_says_to_migrate(database_url):
    database = "--database-url", database_url
    assert "kueue-history migrate" in run("ls", *database, exit_code=1).stderr
    assert "now at" in run("migrate", *database).stdout
    assert "already at" in run("migrate", *database).stdout
    assert run_json("status", *database) == {"clusters": []}


def test_a_newer_schema_is_refused(new_history):
    url = new_history().url
    with psycopg.connect(url) as connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    for command in ("ls", "migrate", "rebuild"):
        assert "upgrade kueue-history" in run(command, "--database-url", url, exit_code=1).stderr


def test_an_unreachable_database_is_named_without_its_password():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"postgres://user:hunter2@127.0.0.1:{closed.getsockname()[1]}/name"
        message = run("ls", "--database-url", url, exit_code=1).stderr
    assert "Connection refused" in message
    assert "--database-url" in message
    assert "hunter2" not in message


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert f"{address} is already in use" in run("serve", "--listen", address, exit_code=1).stderr


def test_a_missing_kubeconfig_is_named(database_url, tmp_path):
    missing = tmp_path / "missing"
    assert (
        str(missing)
        in run("watch", "--kubeconfig", missing, "--database-url", database_url, exit_code=1).stderr
    )


@pytest.mark.parametrize(
    ("theirs", "cause"),
    [
        ("CREATE TABLE events (id int)", "another program's tables (events)"),
        ("CREATE TABLE alembic_version AS SELECT '0001' AS version_num", "another program's alembic_version"),
        ("CREATE SCHEMA reporting", 'schema "reporting" already exists'),
    ],
)
def test_another_programs_database_is_refused_and_left_alone(database_url, theirs, cause):
    with psycopg.connect(database_url, autocommit=True) as connection:
        connection.execute(theirs)
        message = run("migrate", "--database-url", database_url, exit_code=1).stderr
        assert connection.execute("SELECT to_regclass('journal')").fetchone() == (None,)
    assert cause in message
    assert "a database of its own" in message


def test_a_database_that_cannot_hold_every_character_is_refused(database_url):
    name = f"latin_{uuid.uuid4().hex}"
    with psycopg.connect(database_url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name} ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
        url = make_conninfo(database_url, dbname=name)
        assert "ENCODING 'UTF8'" in run("migrate", "--database-url", url, exit_code=1).stderr
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


def test_a_table_that_was_dropped_is_named(new_history):
    url = new_history().url
    with psycopg.connect(url) as connection:
        connection.execute("DROP TABLE workloads CASCADE")
    assert '"workloads" does not exist' in run("ls", "--database-url", url, exit_code=1).stderr


@pytest.mark.parametrize("flag", ["--database-url", "--data-dir", "--server"])
def test_an_empty_option_does_not_fall_back_to_another_database(flag, tmp_path):
    elsewhere = {"KUEUE_HISTORY_DATA_DIR": str(tmp_path)}
    assert "it is empty" in run("ls", flag, "", exit_code=2, env=elsewhere).stderr


def test_a_typed_option_outranks_the_variable_of_a_rival(recording, tmp_path):
    url = recording("stories-0.19").url
    assert "train" in run("ls", "--database-url", url, env={"KUEUE_HISTORY_SERVER": "ftp://127.0.0.1"}).stdout
    variables = {"KUEUE_HISTORY_DATABASE_URL": url, "KUEUE_HISTORY_ALL_CLUSTERS": "1"}
    prune = "prune", "--before", "2020-01-01", "--dry-run"
    assert "--cluster" in run(*prune, "--cluster", "east", exit_code=4, env=variables).stderr
    (tmp_path / "file").touch()
    message = run("migrate", "--data-dir", tmp_path / "file" / "data", exit_code=1, env=variables).stderr
    assert "cannot use the data directory" in message


def test_verify_and_prune_answer_scripts_too(recording):
    database = "--database-url", recording("stories-0.19").url
    assert run_json("prune", "--before", "2020-01-01", "--dry-run", *database)["clusters"] == [
        {"cluster": "default", "before": ANY, "dryRun": True, "entries": 0, "objects": 0}
    ]
    header, row = run("verify", "--journal-only", "-o", "csv", *database).stdout.splitlines()
    assert header.startswith("cluster,finding.kind,")
    assert row.startswith("default,,")


def test_output_that_cannot_be_written_is_one_line_of_error(recording, tmp_path):
    database = "--database-url", recording("stories-0.19").url
    (tmp_path / "file").touch()
    assert "cannot write" in run("export", tmp_path / "file" / "x", *database, exit_code=1).stderr
    with (tmp_path / "file").open() as read_only:
        command = [sys.executable, "-m", "cli", "export", *database]
        done = subprocess.run(command, stdout=read_only, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, done.stderr) == (1, "Error: [Errno 9] Bad file descriptor\n")


def test_a_dump_alone_is_not_passed_off_as_the_whole_story(new_history):
    database = "--database-url", new_history().load(RECORDINGS / "stories-0.19" / "final-list.json.xz").url
    assert "Nothing was watched" in run("status", *database).stdout
    assert "is on record" in run("report", "usage", "-n", "research", *database).stderr
