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


def test_the_cause_comes_first_then_what_to_do_and_the_evidence_only_when_asked(stories):
    words = "why", "second", "-n", "wait", "--at", during(stories, "wait/second", "pending").isoformat()
    brief, lines = run(*words).stdout, run(*words, "-v").stdout.splitlines()
    assert "1 CPU short" in brief.splitlines()[0]
    assert ("What to do" in brief, "Held:" in brief, "Add -v" in brief) == (True, False, True)
    held = lines.index("      Held: 2 CPUs by wait/first, in ClusterQueue wait.")
    assert (
        lines.index("Ahead of it: wait/too-big") < lines.index("Evidence") < held < lines.index("What to do")
    )


def test_ls_has_the_place_in_line(stories):
    at = during(stories, "wait/second", "pending").isoformat()
    assert re.search(r" second .* 2/2 +pending", run("ls", "-n", "wait", "--at", at).stdout)


def test_json_has_the_figures_and_csv_a_row_for_each_cause():
    [short] = run_json("why", "wait/second")["causes"]
    assert (short["kind"], short["short"], short["holders"][0]["workload"]["owner"]["name"]) == (
        "quota",
        1,
        "first",
    )
    rows = csv.DictReader(io.StringIO(run("why", "inference", "-o", "csv").stdout))
    assert [row["nodes"] for row in rows] == ["3", "2", "1", "2"]


def test_a_wrong_name_or_time_is_refused():
    assert "no Workload, job or Pod" in run("why", "nobody", exit_code=4).stderr
    assert "is not a time" in run("why", "inference", "--at", "soon", exit_code=2).stderr


def test_the_clusters_text_cannot_drive_the_terminal_and_further_evictions_are_listed(new_history):
    scene = Scene()
    workload = scene.workload(scene.job("train"))
    for at in range(0, 50, 10):
        workload.admit(at + 1).evict(at + 5).release(at + 6).requeue(at + 7)
    workload.wait(60, "odd \x1b[2J text")
    output = run("why", "train", "-v", "--database-url", new_history().load_lines(scene.lines()).url).stdout
    assert "odd \\x1b[2J text" in output
    assert "\x1b" not in output
    assert output.partition("\nEvictions\n")[2].count("PodsReadyTimeout") == 5


def test_the_past_is_told_in_order_and_no_advice_is_given_twice():
    text = run("why", "drain/interrupted", "-v").stdout
    times = re.findall(r"^  (\d{4}-\S+ \S+)", text, re.MULTILINE)
    assert len(times) > 2
    assert times == sorted(times)
    assert text.partition("For next time")[2].count("stopPolicy") == 1
    assert "in a stopped queue" in text
