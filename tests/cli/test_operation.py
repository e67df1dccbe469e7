"""Starting, and failing to start."""

import socket

import psycopg

from tests.support.commands import run, run_json, serving
from tests.support.histories import RECORDINGS


def test_a_second_command_shares_the_embedded_postgres(tmp_path):
    data = "--data-dir", tmp_path / "my data"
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
