"""Only a command that records, or `migrate`, makes a store."""

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from cli.main import COMMANDS
from store.recording.leadership import claim_name
from tests.support.commands import run, run_json, serving

CREATORS = {"demo", "run", "watch", "import", "migrate"}
OTHERS = [name for section in COMMANDS.values() for name in section if name not in CREATORS]
ARGUMENTS = {
    "timeline": ["train"],
    "why": ["train"],
    "report": ["usage"],
    "audit": ["never-written.html"],
    "forward": ["--once", "--webhook", "http://127.0.0.1:1/"],
    "prune": ["--before", "400d"],
    "serve": ["--listen", "127.0.0.1:0"],
}


def refusal(command, *place):
    result = run(command, *ARGUMENTS.get(command, ()), *place, exit_code=1)
    assert result.stdout == ""
    assert "kueue-history import" in result.stderr
    return result.stderr


@pytest.mark.parametrize("command", OTHERS)
def test_a_folder_with_no_history_is_named_and_left_alone(command, tmp_path, monkeypatch):
    monkeypatch.setattr("cli.wiring.logs.Logs.start", lambda _: None)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    for folder in (tmp_path / "mistyped", tmp_path):
        assert f"no history in {folder}." in refusal(command, "--data-dir", folder)
    assert f"no history in {tmp_path / 'kueue-history'}." in refusal(command)
    assert list(tmp_path.iterdir()) == []


def test_an_empty_database_is_named_without_its_password_and_left_empty(database_url):
    settings = conninfo_to_dict(database_url)
    password = settings.get("password") or "unneeded-password"
    for command in sorted(set(OTHERS) - {"serve"}):
        message = refusal(command, "--database-url", make_conninfo(database_url, password=password))
        assert f"dbname={settings['dbname']}" in message
        assert "password" not in message
    with psycopg.connect(database_url) as connection:
        assert connection.execute("SELECT count(*) FROM pg_stat_user_tables").fetchone() == (0,)


def test_a_server_may_be_the_first_on_a_database_that_was_made_for_it(database_url, tmp_path):
    with serving(tmp_path / "log", "serve", "--database-url", database_url) as url:
        assert run_json("status", "--server", url)["clusters"] == []


@pytest.mark.parametrize("command", ["verify", "checkpoint"])
def test_an_audit_of_nothing_is_no_success(command, new_history):
    empty = new_history()
    place = "--database-url", empty.url
    assert "nothing is on record" in refusal(command, *place)
    claim_name(empty.database, "east", "its-kube-system")
    assert "nothing is on record" in refusal(command, *place)
    assert "nothing of cluster 'east' is on record" in refusal(command, *place, "--cluster", "east")
