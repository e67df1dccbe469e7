"""The commands that ask, on a recording."""

import csv
import io

import click
import httpx
import pytest

from cli.main import COMMANDS, main
from store.queries.catalog import History
from tests.support.commands import run, run_json, serving, timeless
from tests.support.histories import watch_lines


@pytest.fixture(autouse=True)
def stories(recording, monkeypatch):
    monkeypatch.setenv("KUEUE_HISTORY_DATABASE_URL", recording("stories-0.19").url)


def test_a_timeline_tells_who_preempted_the_job():
    lines = run("timeline", "train", "-n", "research").stdout.splitlines()
    [preempted] = [line for line in lines if " preempted " in line]
    assert "by Job prod/hotfix" in preempted
    assert "since deleted" in preempted
    assert "evicted (Preempted)" in lines[-2]
    assert "succeeded" in lines[-1]


def test_an_ambiguous_name_lists_its_candidates():
    message = run("timeline", "victim", exit_code=2).stderr
    assert "manual/victim" in message
    assert "twice/victim" in message


def test_a_reused_name_means_the_newest_life_and_notes_the_other():
    newest = run("timeline", "nightly")
    assert "preempted" not in newest.stdout
    other_uid = newest.stderr.splitlines()[1].split()[0]
    assert "by Job reuse/urgent" in run("timeline", other_uid).stdout


def test_an_unknown_name_exits_with_4():
    message = run("timeline", "nobody", exit_code=4).stderr
    assert "'nobody'" in message
    assert "ls --search" in message


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ls", "--since", "teatime"], "--since: 'teatime' is not a time"),
        (["ls", "--cluster-queue", ""], "--cluster-queue: the value is empty"),
        (["ls", "-l", "a b"], "--selector: cannot read"),
        (["--cluster", "east", "ls"], "Options follow the command"),
        (["report", "--since", "1d", "usage"], "report COMMAND --since"),
        (["timelin", "train"], "Did you mean 'timeline'"),
        (["report", "usag"], "Did you mean 'usage'"),
        (["ls", "--database-url", "postgresql:///name?connect_timeout=soon"], "URL is not valid"),
        (["ls", "--timezone", "Mars/Olympus"], "is not a time zone"),
        (["ls", "--server", "ftp://127.0.0.1"], "--server"),
        (["ls", "--database-url", "hunter2"], "postgresql://"),
    ],
)
def test_wrong_usage_exits_with_2(arguments, cause):
    assert cause in run(*arguments, exit_code=2).stderr


def test_json_and_csv_hold_every_page():
    everything = run_json("preemptions")["items"]
    rows = list(csv.DictReader(io.StringIO(run("preemptions", "-o", "csv").stdout)))
    assert [row["victim.name"] for row in rows] == [each["victim"]["name"] for each in everything]
    assert len(rows) == 15
    some = run("preemptions", "--limit", 2)
    assert len(some.stdout.splitlines()) == 3
    assert "There are more" in some.stderr


def test_the_window_of_a_followed_life_does_not_move_on(monkeypatch):
    starts, ask = [], History.ask

    def noting(history, question, query):
        starts.append(getattr(query, "since", None))
        return ask(history, question, query)

    monkeypatch.setattr(History, "ask", noting)
    monkeypatch.setattr("cli.commands.ask.timeline.follow", lambda _, __, read: read().items + read().items)
    run("timeline", "train", "--follow", "--since", "1h")
    first, second = filter(None, starts)
    assert first == second


def test_times_are_shown_in_the_chosen_zone():
    utc, india = (run("ls", "train", "--timezone", zone).stdout for zone in ("UTC", "Asia/Kolkata"))
    assert "10:54:12" in utc
    assert "16:24:12" in india


def test_a_server_gives_the_answers_that_the_database_does(tmp_path):
    with serving(tmp_path / "log", "serve") as url:
        for question in (
            ["timeline", "train"],
            ["ls", "-l", "kueue.x-k8s.io/job-uid"],
            ["evictions"],
            ["status"],
        ):
            assert run(*question, "--server", url).stdout == run(*question).stdout != ""
        served = httpx.get(f"{url}/api/v1/preemptions", trust_env=False).json()
        assert run_json("preemptions", "--server", url) == timeless(served)
        assert served["items"]
        run("timeline", "nobody", "--server", url, exit_code=4)
    assert "cannot reach" in run("ls", "--server", url, exit_code=1).stderr


def test_users_text_cannot_command_a_terminal_or_a_spreadsheet(new_history):
    hostile = rb"=cmd()\u001b[2J\u009b\nforged"
    lines = [
        line.replace(b"The LocalQueue is stopped", hostile)
        for line in watch_lines("stories-0.19")
        if b'"drain"' in line
    ]
    database = "--database-url", new_history().load_lines(lines).url
    for output in ("table", "json", "csv"):
        for command in (["evictions"], ["timeline", "interrupted"]):
            text = run(*command, *database, "-o", output, color=True).stdout
            assert "forged" in text
            assert "\x1b[2J" not in text
            assert "\x9b" not in text
    assert "\nforged" not in run("evictions", *database).stdout
    assert "'=cmd()" in run("evictions", *database, "-o", "csv").stdout


@pytest.mark.parametrize("name", [name for section in COMMANDS.values() for name in section])
def test_every_option_has_a_variable(name):
    command = main.get_command(None, name)
    assert f"{name} [OPTIONS]" in run(name, "--help").stdout
    inner = command.list_commands(None) if isinstance(command, click.Group) else ()
    for each in [command.get_command(None, one) for one in inner] or [command]:
        options = [parameter for parameter in each.params if parameter.param_type_name == "option"]
        assert {option.envvar.startswith("KUEUE_HISTORY_") for option in options} == {True}
