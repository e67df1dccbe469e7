"""Tables on a real terminal, and in a pipe."""

import os
import pty
import signal
import subprocess
import sys

import click
import pytest

from tests.support.commands import run

_QUESTIONS = [
    "ls",
    "evictions",
    "preemptions",
    "timeline train",
    "why inference",
    "queues",
    "status",
    "report waits",
    "report fairness --resource nvidia.com/gpu",
    "report preemptions",
]
_ASK_ALL = """
import sys
from cli.main import main
for question in sys.argv[1:]:
    main(question.split(), standalone_mode=False)
"""


@pytest.fixture(autouse=True)
def stories(recording, monkeypatch):
    monkeypatch.setenv("KUEUE_HISTORY_DATABASE_URL", recording("stories-0.19").url)
    monkeypatch.setenv("KUEUE_HISTORY_TIMEZONE", "UTC")


def on_a_terminal(columns, *questions):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-c", _ASK_ALL, *questions]
    output = b""
    with subprocess.Popen(
        command, stdout=theirs, stderr=theirs, env=os.environ | {"COLUMNS": str(columns)}
    ) as child:
        os.close(theirs)
        try:
            while chunk := os.read(ours, 65536):
                output += chunk
        except OSError:
            # How Linux says that the other end has closed.
            pass
    os.close(ours)
    assert child.returncode == 0, output
    return click.unstyle(output.decode()).splitlines()


@pytest.mark.parametrize("columns", [80, 120])
def test_answers_fit_the_terminal_and_say_what_they_left_out(columns):
    lines = on_a_terminal(columns, *_QUESTIONS)
    notes = [line for line in lines if line.startswith("No room for ")]
    assert notes
    assert [line for line in lines if len(line) > columns and line not in notes] == []
    assert any("research/train" in line and "prod/hotfix" in line for line in lines)


def test_a_pipe_gets_every_column_and_a_line_for_each_row():
    header, *rows = run("preemptions", env={"COLUMNS": "40"}).stdout.splitlines()
    assert "PRIORITIES" in header
    assert len(rows) == 15


def test_an_empty_window_of_a_timeline_says_so():
    assert (
        "Nothing is on record of it in this window"
        in run("timeline", "train", "--until", "2020-01-01").stdout
    )


def test_interrupted_work_is_in_the_units_of_the_usage_report():
    assert "GPU-hours" in run("report", "preemptions").stdout


def test_closed_streams_cause_no_traceback():
    command = ["sh", "-c", '"$0" -m cli ls --until 2026-12-25T10:55:00Z <&- >&-', sys.executable]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


def test_ctrl_c_ends_a_question_quietly_with_130():
    command = [sys.executable, "-m", "cli", "timeline", "too-big", "--follow"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        assert "queued" in child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert child.communicate()[1].strip() == ""
    assert child.returncode == 130
