"""`why` on the command line."""

import csv
import io
import re

import pytest

from tests.support.builders import Scene
from tests.support.commands import run, run_json
from tests.support.explaining import during


@pytest.fixture(autouse=True)
def stories(recording, monkeypatch):
    monkeypatch.setenv("KUEUE_HISTORY_DATABASE_URL", recording("stories-0.19").url)
    return recording("stories-0.19")


def test_sentences_come_first_then_evidence_then_what_to_do(stories):
    at = during(stories, "wait/second", "pending").isoformat()
    lines = run("why", "second", "-n", "wait", "--at", at).stdout.splitlines()
    assert "1 CPU short" in lines[0]
    assert lines[2].startswith("Stage: admission, as of ")
    held = lines.index("      Held: 2 CPUs by wait/first, in ClusterQueue wait.")
    assert lines.index("Evidence") < held < lines.index("What to do")


def test_json_has_the_figures_and_csv_a_row_for_each_cause():
    [short] = run_json("why", "wait/second")["causes"]
    assert (short["kind"], short["short"], short["holders"][0]["workload"]["owner"]["name"]) == (
        "quota",
        1,
        "first",
    )
    rows = csv.DictReader(io.StringIO(run("why", "inference", "-o", "csv").stdout))
    assert [row["nodes"] for row in rows] == ["3", "2", "2", "1"]


def test_a_wrong_name_or_time_is_refused():
    assert "no Workload, job or Pod" in run("why", "nobody", exit_code=4).stderr
    assert "is not a time" in run("why", "inference", "--at", "soon", exit_code=2).stderr


def test_the_clusters_text_cannot_drive_the_terminal_and_further_evictions_are_listed(new_history):
    scene = Scene()
    workload = scene.workload(scene.job("train"))
    for at in range(0, 50, 10):
        workload.admit(at + 1).evict(at + 5).release(at + 6).requeue(at + 7)
    workload.wait(60, "odd \x1b[2J text")
    output = run("why", "train", "--database-url", new_history().load_lines(scene.lines()).url).stdout
    assert "odd \\x1b[2J text" in output
    assert "\x1b" not in output
    assert output.partition("\nEvictions\n")[2].count("PodsReadyTimeout") == 5


def test_the_past_is_told_in_order_and_no_advice_is_given_twice():
    text = run("why", "drain/interrupted").stdout
    times = re.findall(r"^  (\d{4}-\S+ \S+)", text, re.MULTILINE)
    assert len(times) > 2
    assert times == sorted(times)
    assert text.count("stopPolicy to None") == 1
    assert "in a stopped queue" in text


def test_advice_that_two_causes_share_is_given_once(recording):
    text = run("why", "robotics/eval-36", "--database-url", recording("fair-0.19").url).stdout
    assert text.count("Only borrowed quota is taken back") == 1
