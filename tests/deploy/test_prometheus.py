"""The metrics and the alert rules, under a real Prometheus."""

import json
import re
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest
from litestar.testing import TestClient

from api.app import create_app
from api.service import Service
from history.contract.decisions.evictions import PREEMPTIONS
from ingest.kubernetes.stats import Stats
from store.postgres.database import Database
from tests.support.commands import serving
from tests.support.control_plane import Child, free_port, wait_for
from tests.support.histories import watch_lines
from tests.support.tools import tool

RULES = Path(__file__).parents[2] / "deploy/helm/kueue-history/files/alerts.yaml"


def promtool(*arguments, **options):
    result = subprocess.run([tool("promtool"), *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_rules_fire_when_they_should():
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yaml"))


@pytest.mark.thorough
def test_prometheus_scrapes_a_record_that_ends_in_trouble(new_history, recording, tmp_path):
    starved_at = recording("stories-0.19").workload("entitled").created_at.timestamp() + 10
    cut = datetime.fromtimestamp(starved_at, UTC).isoformat()
    recorded = new_history().load_lines(
        line for line in watch_lines("stories-0.19") if json.loads(line)["observedAt"] < cut
    )
    address = f"127.0.0.1:{free_port()}"

    def query(expression):
        try:
            response = httpx.get(f"http://{address}/api/v1/query", params={"query": expression})
        except httpx.ConnectError:
            return []
        return response.json()["data"]["result"] if response.is_success else []

    with serving(tmp_path / "log", "serve", "--database-url", recorded.url) as url:
        text = httpx.get(f"{url}/metrics").text
        target = {
            "job_name": "history",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [url.removeprefix("http://")]}],
        }
        (tmp_path / "config.json").write_text(
            json.dumps({"rule_files": [str(RULES)], "scrape_configs": [target]})
        )
        flags = (
            f"--config.file={tmp_path}/config.json",
            f"--storage.tsdb.path={tmp_path}/data",
            f"--web.listen-address={address}",
        )
        prometheus = Child([tool("prometheus"), *flags], tmp_path / "prometheus.log")
        try:
            wait_for(lambda: query("up == 1"))
            [total] = query("sum(kueue_history_preemptions)")
            [reclaimed] = query(
                'kueue_history_preemptions{preemptor_queue="lender", victim_queue="borrower"}'
            )
            starved = query("kueue_history_queue_starved == 1")
            [repeats] = query(
                'kueue_history_most_preemptions_of_one_workload_last_hour{victim_queue="twice"}'
            )
            [stuck] = query('kueue_history_oldest_unschedulable_pod_age_seconds{pod_namespace="stuck"}')
        finally:
            prometheus.kill()
    assert int(total["value"][1]) == len(recorded.items(PREEMPTIONS, by="kueue"))
    assert (reclaimed["metric"]["reason"], repeats["value"][1]) == ("InCohortReclamation", "2")
    assert [each["metric"]["cluster_queue"] for each in starved] == ["starved"]
    assert 0 < float(stuck["value"][1]) < 30
    promtool("check", "metrics", input=text)
    alerted_on = set(re.findall(r"kueue_history_\w+", RULES.read_text()))
    assert set() < alerted_on <= set(re.findall(r"# TYPE (\w+)", text))


def test_a_watchers_own_figures_are_there_even_without_postgres(tmp_path):
    class Watcher:
        ready, stats = False, Stats(leader=True, batches=2, batch_seconds=0.5, buffered=7)

    Watcher.stats.errors["Pod", "database"] += 3
    service = Service(Database(f"postgresql:///none?host={tmp_path}"), watcher=Watcher())
    with TestClient(create_app(service, answers=False), base_url="http://127.0.0.1") as client:
        lines = client.get("/metrics").text.splitlines()
    assert {
        "kueue_history_database_up 0.0",
        "kueue_history_watcher_buffered_changes 7.0",
        "kueue_history_watcher_batch_seconds_sum 0.5",
        'kueue_history_watcher_errors_total{kind="Pod",reason="database"} 3.0',
    } <= set(lines)
