import re
import subprocess
import sys

import pytest

from tests.support.accounts import Teams
from tests.support.commands import run, run_json, serving


def report(history, *arguments):
    """Its lines, with single spaces."""
    output = run("report", *arguments, "--database-url", history.url, "--timezone", "UTC").stdout
    return [" ".join(line.split()) for line in output.splitlines()]


def test_usage_is_shown_in_hours_with_a_total_and_small_amounts_survive(new_history):
    scene = Teams()
    scene.hold("big", 100, 0, 36_000)
    scene.hold("tiny", 1, 0, 2)
    title, _, *table = report(new_history().load_lines(scene.lines()), "usage")
    window = "2026-03-01 12:00:00 to 2026-03-01 22:00:00 (UTC)"
    assert title == f"Quota held, {window}, fully watched, but the record ends there"
    assert table == ["CLUSTER QUEUE GPU-hours", "big 1,000.0", "tiny 0.0006", "TOTAL 1,000.0"]


def test_grouping_by_cluster_covers_all_clusters_unless_one_is_named(new_history):
    history, scene = new_history(), Teams()
    scene.hold("a", 1, 0, 3600)
    for cluster in ("east", "west"):
        history.load_lines(scene.lines(), cluster=cluster)
    assert report(history, "usage", "--group-by", "cluster")[3:] == [
        "east 1.000",
        "west 1.000",
        "TOTAL 2.000",
    ]
    one = report(history, "usage", "--group-by", "cluster", "--cluster", "east", "--step", "day")
    assert one[2:4] == ["DAY CLUSTER GPU-hours", "2026-03-01 east 1.000"]


def test_the_fairness_table_tells_who_starved_whom_and_why(recording):
    text = "\n".join(report(recording("stories-0.19"), "fairness"))
    assert re.search(r"24s starved default nvidia.com/gpu starved/entitled hog\n", text)
    assert "starved: The queue never takes its quota back" in text
    assert re.search(r"late default nvidia.com/gpu 1 \d", text)
    assert "No starvation was found." in report(
        recording("stories-0.19"), "starvation", "--cluster-queue", "hog"
    )


def test_the_waits_table_shows_who_still_waits(recording):
    lines = report(recording("stories-0.19"), "waits", "-n", "wait", "--group-by", "workload")
    assert "STILL WAITING" in lines[3]
    assert any(re.fullmatch(r"wait too-big 0 - - - - 1 1m \d+s - -", line) for line in lines)


@pytest.mark.thorough
def test_a_server_gives_the_same_reports_and_its_client_loads_no_numpy(recording, tmp_path):
    url = recording("stories-0.10").url
    with serving(tmp_path / "log", "serve", "--database-url", url) as server:
        for name in ("usage", "waits", "fairness"):
            asked = "report", name, "--step", "hour", "--timezone", "Asia/Kolkata"
            assert run_json(*asked, "--server", server) == run_json(*asked, "--database-url", url)
        command = [sys.executable, "-X", "importtime", "-m", "cli", "report", "fairness", "--server", server]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "starved/entitled" in done.stdout
    assert "history.contract.reports.steps" in done.stderr
    assert "numpy" not in done.stderr
