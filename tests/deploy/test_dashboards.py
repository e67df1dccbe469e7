"""Each panel's SQL, with Grafana's macros expanded, as the read-only role."""

import json
import re
import uuid
from collections import Counter
from contextlib import closing, contextmanager
from datetime import timedelta
from itertools import pairwise
from pathlib import Path

import psycopg
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from psycopg import sql
from psycopg.rows import dict_row

from history.contract.objects.workloads import WORKLOADS
from history.contract.reports.goodput import GOODPUT
from history.kubernetes.quantities import parse_quantity
from tests.support.builders import KUEUE, Scene, moment
from tests.support.histories import truth
from tests.support.incidents import with_a_retry, with_a_violation

DEPLOY = Path(__file__).parents[2] / "deploy"
GPU = "nvidia.com/gpu"
PARTS = ("completed", "interrupted", "failed", "idle", "open")


class Grafana:
    def __init__(self, recorded, connection):
        self.recorded, self.connection = recorded, connection
        extent = self.query("SELECT * FROM reporting.clusters")[0]
        self.window = (
            extent["first_at"] - timedelta(minutes=1),
            extent["recorded_until"] + timedelta(minutes=1),
        )

    def query(self, text):
        return self.connection.execute(text).fetchall()

    def render(self, name, window=None, **chosen):
        """Every panel's rows, by title. A variable that is not chosen takes its first value, or all."""
        dashboard, values = json.loads((DEPLOY / "grafana" / f"{name}.json").read_text()), {}
        for variable in dashboard["templating"]["list"]:
            if variable["type"] == "query":
                rows = self.query(expand(variable["query"], values, window or self.window))
                # Of the options that have the same text, Grafana offers only one.
                by_text = {next(iter(row.values())): row for row in rows}
                offered = [row.get("__value", text) for text, row in by_text.items()]
                picked = [chosen[variable["name"]]] if variable["name"] in chosen else offered
                assert set() < set(picked) <= set(offered)
                values[variable["name"]] = picked if variable.get("multi") else picked[:1]
        targets = {panel["title"]: panel["targets"][0] for panel in dashboard["panels"]}
        targets["annotations"] = dashboard["annotations"]["list"][0]["target"]
        return {
            title: self.query(expand(target["rawSql"], values, window or self.window))
            for title, target in targets.items()
        }


def expand(text, values, window):
    since, until = (f"'{each.isoformat()}'" for each in window)
    text = re.sub(r"\$__timeGroup\((\w+), \$__interval\)", r"floor(extract(epoch from \1)/1)*1", text)
    text = text.replace("$__timeFrom()", since).replace("$__timeTo()", until)
    return re.sub(r"\$\{(\w+):sqlstring\}", lambda found: ",".join(map(sql.quote, values[found[1]])), text)


@contextmanager
def grafana_on(recorded):
    role = f"reader_{uuid.uuid4().hex}"
    # Never committed, so the role is gone with the connection.
    with closing(psycopg.connect(recorded.url, row_factory=dict_row)) as connection:
        connection.execute((DEPLOY / "read-only-role.sql").read_text().replace("kueue_history_reader", role))
        connection.execute(f"SET ROLE {role}")
        yield Grafana(recorded, connection)


@pytest.fixture(scope="module")
def grafana(recording):
    with grafana_on(recording("stories-0.19")) as stories, grafana_on(recording("busy-0.19")) as busy:
        yield {"stories-0.19": stories, "busy-0.19": busy}


def test_a_wait_counts_once_and_neither_a_hold_nor_a_variant_is_one(new_history):
    scene = Scene()
    parent = scene.workload(scene.job("either"), labels={f"{KUEUE}concurrent-admission-parent": "true"})
    for flavor in ("spot", "reserved"):
        scene.workload(None, name=f"either-{flavor}", owner=parent)
    history = with_a_retry(new_history()).load_lines(scene.lines())
    with grafana_on(history) as grafana:
        panels = grafana.render("workload", workload=history.find("checked").uid)
        assert [row["waited_seconds"] for row in panels["Attempts"]] == [None, 60]
        waiting = grafana.render("queues", (moment(6), moment(8)))["Waiting workloads"]
        assert {row["value"] for row in waiting} == {2}


def test_the_picker_offers_each_of_the_workloads_that_one_job_made_at_once(new_history):
    scene = Scene()
    job = scene.job("serve")
    groups = [scene.workload(job, name=f"serve-{group}") for group in range(3)]
    with grafana_on(new_history().load_lines(scene.lines())) as grafana:
        for group in groups:
            assert len(grafana.render("workload", workload=group.uid)["Workload"]) == 1


def test_a_window_leaves_out_a_preemption_at_its_end(new_history):
    with grafana_on(with_a_violation(new_history())) as grafana:
        before, after = (grafana.render("queues", (moment(at), moment(at + 10))) for at in (0, 10))
    for title in ("Preemptions by reason", "Who preempts whom", "Latest preemptions"):
        assert (len(before[title]), len(after[title])) == (0, 1)


def test_the_workload_dashboard_shows_a_preempted_job(grafana):
    stories = grafana["stories-0.19"]
    panels = stories.render("workload", namespace="research", workload=stories.recorded.find("train").uid)
    assert len(panels) == 6
    assert [(row["job"], row["outcome"], row["cluster_queue"]) for row in panels["Workload"]] == [
        ("train", "succeeded", "shared")
    ]
    states = [row["state"] for row in panels["State"] if row["state"] != "admitted"]
    assert (
        " ".join(states).replace("pending pending", "pending")
        == "pending running evicted pending running finished"
    )
    assert [(row["number"], row["ending"]) for row in panels["Attempts"]] == [
        (1, "evicted"),
        (2, "succeeded"),
    ]
    assert [row["preemptor"] for row in panels["Evictions"]] == ["prod/hotfix"]


def test_the_queues_dashboard_agrees_with_kueues_own_account(grafana):
    busy, account = grafana["busy-0.19"], truth("busy-0.19")
    panels = busy.render("queues")
    assert len(panels) == 10
    hours = {row["cluster_queue"]: row["hours"] * 3600 for row in panels["Resource-hours"]}
    assert hours == pytest.approx(account["reservedGpuSeconds"], rel=0.04)

    expected = Counter()
    for row in account["counters"]["kueue_preempted_workloads_total"]:
        expected[row["preempting_cluster_queue"], row["reason"]] += row["count"]
    found = Counter()
    for row in panels["Who preempts whom"]:
        found[row["preemptor_queue"], row["preemption_reason"]] += row["preemptions"]
    assert found == expected
    assert sum(row["value"] for row in panels["Preemptions by reason"]) == len(account["preemptions"])
    assert len([row for row in panels["Latest preemptions"] if row["victim"] and row["preemptor"]]) == len(
        account["preemptions"]
    )

    levels = panels["Quota held against nominal quota"]
    nominal = [row["value"] for row in levels if row["metric"] == "speech nominal"]
    assert nominal[-1] == nominal[0] / 2
    used = [row for row in levels if row["metric"] == "speech used"]
    area = sum(row["value"] * float(later["time"] - row["time"]) for row, later in pairwise(used))
    assert area == pytest.approx(hours["speech"], rel=0.04)


def test_a_window_starts_and_ends_with_what_was_waiting_then(grafana):
    busy = grafana["busy-0.19"]
    middle = (busy.window[0] + (busy.window[1] - busy.window[0]) / 2).replace(microsecond=999_999)
    window = middle, middle + timedelta(seconds=20)
    panels = busy.render("queues", window)
    rows = panels["Waiting workloads"]
    first = {row["metric"]: row["value"] for row in rows if row["time"] == rows[0]["time"]}
    last = {row["metric"]: row["value"] for row in rows}
    for shown, at in zip((first, last), window, strict=True):
        waiting = Counter(
            each.cluster_queue for each in busy.recorded.items(WORKLOADS, at=at, state="pending")
        )
        assert +Counter(shown) == waiting != Counter()
    assert Counter(row["cluster_queue"] for row in panels["In line"]) == waiting
    assert all(row["waited_seconds"] > 0 for row in panels["In line"])
    report = busy.recorded.ask(
        GOODPUT, since=window[0], until=window[1], resource=GPU, group_by="clusterQueue"
    )
    assert {row.pop("cluster_queue"): row for row in panels["Goodput"]} == {
        row["clusterQueue"]: pytest.approx(
            {part: row[f"{part}ResourceSeconds"] / 3600 for part in PARTS}, abs=1e-6
        )
        for row in report.items
    }
    assert all(
        any(row[part] for row in panels["Goodput"]) for part in ("completed", "interrupted", "idle", "open")
    )


def test_both_dashboards_show_a_gap(new_history):
    scene = Scene()
    scene.cluster_queue()
    scene.workload(scene.job("long")).admit(1).write(10).write(1000).finish(1010)
    recorded = new_history().load_lines(scene.lines(until=500)).load_lines(scene.lines(since=500))
    with grafana_on(recorded) as grafana:
        for name in ("queues", "workload"):
            panels = grafana.render(name, (moment(100), moment(200)))
            [gap] = [row for row in panels["Gaps in the record"] if "Workload" in row["kinds"]]
            assert (gap["started_at"], gap["ended_at"], gap["reason"]) == (
                moment(10),
                moment(1000),
                "unwatched",
            )
            assert (moment(10), moment(1000)) in {
                (row["time"], row["timeend"]) for row in panels["annotations"]
            }


@pytest.mark.parametrize(
    "statement", ["SELECT * FROM journal", "SELECT * FROM evictions", "DELETE FROM reporting.attempts"]
)
def test_the_role_can_only_read_the_views(grafana, statement):
    connection = grafana["stories-0.19"].connection
    with pytest.raises(psycopg.errors.InsufficientPrivilege), connection.transaction():
        connection.execute(statement)


@settings(max_examples=60)
@given(
    st.decimals(0, 10**6, places=2),
    st.sampled_from(["", "n", "u", "m", "k", "M", "E", "Ki", "Gi", "Ei", "e3", "E-2"]),
)
def test_sql_reads_a_quantity_as_the_program_does(grafana, number, suffix):
    [row] = grafana["stories-0.19"].query(f"SELECT reporting.quantity('{number}{suffix}')")
    assert row["quantity"] == pytest.approx(parse_quantity(f"{number}{suffix}"))
