"""`import`, as its user sees it."""

import csv
import gzip
import io
import json
import os
import pty
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psycopg
import pytest
import structlog

from history.contract.objects.workloads import WORKLOADS
from store.queries.verdicts import storing
from tests.support.accounts import Teams
from tests.support.builders import Scene
from tests.support.commands import run
from tests.support.files import as_lines
from tests.support.histories import CANARY
from tests.support.snapshots import projections


@pytest.fixture
def lines():
    scene = Scene()
    for number in range(3):
        scene.workload(None, number, name=f"job-{number}", namespace=f"team-{number}")
    scene.thing("Secret", "password", 4, spec={"data": CANARY})
    return as_lines(scene.lines())


@pytest.fixture
def importing(database_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments, **options: run("import", *arguments, "--database-url", database_url, **options)


def test_it_ends_with_counts_and_a_second_import_adds_nothing(importing, lines):
    assert (
        importing("-", input=gzip.compress(lines)).output == "Imported 3 new, 0 already known, 1 skipped.\n"
    )
    assert importing("-", input=lines).output == "Imported 0 new, 3 already known, 1 skipped.\n"


def test_damage_is_reported_by_file_and_line_and_never_quoted(importing, lines, tmp_path):
    (tmp_path / "watch.jsonl").write_bytes(lines + f'\n{{"env": "{CANARY}\n'.encode() + lines)
    result = importing("watch.jsonl", "-o", "json", exit_code=1)
    assert result.stderr == "watch.jsonl:6: the record is not valid JSON\n"
    answer = json.loads(result.stdout)
    assert [answer[count] for count in ("new", "known", "skipped", "damaged")] == [3, 3, 2, 1]
    assert answer["files"][0]["damage"] == [{"line": 6, "reason": "the record is not valid JSON"}]
    assert CANARY not in result.output


def test_it_says_what_was_dated_later_than_the_import(importing, lines):
    event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e", "uid": "e"}}
    data = lines.replace(b'"2026-03-01T12:00:01.', b'"2262-03-01T12:00:01.')
    data += as_lines([event | {"lastTimestamp": "2262-01-01T00:00:00Z"}])
    result = importing("-", input=data)
    assert result.stderr.splitlines() == [
        "standard input:2: 2262-03-01T12:00:01+00:00 is still to come, so the record was redated",
        "standard input:5: 2262-01-01T00:00:00+00:00 is still to come, so the record was set aside",
    ]
    assert "1 redated, 1 set aside" in result.stdout
    answer = json.loads(importing("-", "-o", "json", input=data).stdout)
    assert (answer["redated"], answer["setAside"]) == (1, 1)
    assert answer["files"][0]["misdated"][1] == {
        "line": 5,
        "time": "2262-01-01T00:00:00Z",
        "outcome": "set aside",
    }


def test_a_flood_of_damage_is_counted_but_not_listed(importing, lines):
    result = importing("-", input=lines + b"oops\n" * 250, exit_code=1)
    assert result.stderr.splitlines()[100:] == ["standard input: 150 more damaged records are not listed."]
    assert result.stdout == "Imported 3 new, 0 already known, 1 skipped, 250 damaged.\n"


def test_files_that_cannot_be_used_do_not_stop_the_others(importing, lines, tmp_path):
    (tmp_path / "table.txt").write_text("NAME   QUEUE\njob-a  main\n")
    (tmp_path / "good").write_bytes(lines)
    result = importing("missing\x1b[2J", ".", "table.txt", "good", "-o", "csv", exit_code=1)
    missing, folder, table = result.stderr.splitlines()
    assert missing == "Error: missing\\x1b[2J: cannot be opened: No such file or directory."
    assert "is a folder" in folder
    assert "-o json" in table
    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert [(row["new"], bool(row["error"])) for row in rows] == [("0", True)] * 3 + [("3", False)]


@pytest.mark.parametrize(
    ("data", "remark"),
    [
        (b"", "is empty"),
        (b'{"level":"info","ts":"2026-03-01T12:00:00Z","msg":"Starting"}\n', "--zap-log-level=3"),
        (b"apiVersion: v1\nkind: Secret\n", "nothing of a kind and namespace that is recorded"),
    ],
)
def test_a_file_that_adds_nothing_says_why(importing, data, remark):
    assert remark in importing("-", input=data).stderr


def test_an_export_restores_the_history_and_an_altered_one_is_a_finding(new_history, lines, tmp_path):
    source, copy, other = new_history().load_lines([lines]), new_history(), new_history()
    export = tmp_path / "export.jsonl"
    run("export", export, "--database-url", source.url)
    assert "3 new" in run("import", export, "--database-url", copy.url).stdout
    assert projections(copy) == projections(source)
    export.write_bytes(export.read_bytes().replace(b"job-2", b"job-9"))
    assert "altered" in run("import", export, "--database-url", other.url, exit_code=3).stderr
    assert sorted(each.name for each in other.items(WORKLOADS)) == ["job-0", "job-1"]


def test_a_terminal_shows_progress_and_ctrl_c_keeps_what_a_pipe_gave(new_history, lines):
    recorded, (screen, terminal) = new_history(), pty.openpty()
    command = [sys.executable, "-m", "cli", "import", "-", "--database-url", recorded.url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": terminal}
    with subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, **pipes) as process:
        os.close(terminal)
        # The report of the last line shows that the others have been read.
        process.stdin.write(lines + b"oops\n{\n")
        process.stdin.flush()
        shown = b""
        while b"not valid JSON" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):
            while more := os.read(screen, 4096):
                shown += more
        os.close(screen)
        assert process.stdout.read() == b"Imported 3 new, 0 already known, 1 skipped, 1 damaged.\n"
    assert process.returncode == 130
    assert "\N{BOX DRAWINGS HEAVY HORIZONTAL}".encode() in shown
    assert b"interrupted" in shown
    assert len(recorded.items(WORKLOADS)) == 3


def test_a_ctrl_c_that_does_not_break_off_the_read_of_a_pipe_is_still_noticed(importing, tmp_path):
    def interrupt():
        with open(tmp_path / "pipe", "wb"):
            time.sleep(0.2)
            # As when it comes between Python's last look for one and the read.
            signal.pthread_kill(threading.get_ident(), signal.SIGINT)
            gave_up.append(not ended.wait(20))

    os.mkfifo(tmp_path / "pipe")
    thread, ended, gave_up = threading.Thread(target=interrupt), threading.Event(), []
    thread.start()
    try:
        importing(tmp_path / "pipe", exit_code=130)
    finally:
        ended.set()
        thread.join()
    assert gave_up == [False]


def test_a_complaint_in_the_log_stays_out_of_the_answer(importing, lines, monkeypatch):
    structlog.reset_defaults()
    monkeypatch.setattr("store.projections.workloads.fold", lambda *_: 1 / 0)
    result = importing("-", "-o", "json", input=lines)
    assert "journalled, but not projected" in result.stderr
    assert json.loads(result.stdout)


@pytest.mark.parametrize(("few", "judged"), [(4, 3), (3, 0)])
def test_an_import_judges_a_few_decisions_and_leaves_many_to_judge(new_history, monkeypatch, few, judged):
    scene = Teams()
    for at in (10, 30, 50):
        scene.hold("a", 1, at, at + 10)
    url, lines = new_history().url, "\n".join(map(json.dumps, scene.ending(100)))
    monkeypatch.setattr("cli.commands.operate.judge._FEW", few)
    monkeypatch.setattr(storing, "_WORTH_A_FORK", 2)
    counts = "SELECT count(verdict), (SELECT count(*) FROM judged) FROM reporting.verdicts"
    remarks = run("import", "-", "--database-url", url, input=lines).stderr
    with psycopg.connect(url, autocommit=True) as connection:
        assert connection.execute(counts).fetchone()[0] == judged
        assert ("kueue-history judge" in remarks) == (not judged)
        run("judge", "--database-url", url)
        # It works in two halves at once.
        assert connection.execute(counts).fetchone() == (3, 1 if judged else 2)
