"""The ways out for other tools: the feed by command and by HTTP, CSV, Parquet and SQL."""

import csv
import io
import json
import subprocess
import sys
from itertools import islice

import duckdb
import httpx
import psycopg
import pytest

from cli.wiring.storage import Storage
from history.contract.objects.workloads import WORKLOADS
from history.contract.question import PREFIX
from history.contract.record.feed import FEED
from store.queries.catalog import ANSWERERS
from tests.support.commands import run, run_json, serving
from tests.support.feed import preemption_scene

GPU = "nvidia.com/gpu"


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def streamed(client, count, **options):
    with client.stream("GET", "/feed/stream", **options) as response:
        data = (line.removeprefix("data: ") for line in response.iter_lines() if line.startswith("data: "))
        return [json.loads(each) for each in islice(data, count)]


def test_a_server_has_the_feed_as_a_list_and_a_stream_and_every_list_as_csv(recording, tmp_path):
    recorded = recording("stories-0.19")
    with (
        serving(tmp_path / "log", "serve", "--database-url", recorded.url) as url,
        httpx.Client(base_url=url + PREFIX, timeout=60) as client,
    ):
        wanted = {"type": "evicted", "kind": "Workload"}
        listed = client.get("/feed", params=wanted).json()["items"]
        assert len(listed) > 5
        assert run_json("feed", "--type=evicted", "--kind=Workload", "--server", url)["items"] == listed
        assert streamed(client, 3, params=wanted) == listed[:3]
        assert (
            streamed(client, 2, params=wanted, headers={"Last-Event-ID": listed[2]["cursor"]}) == listed[3:5]
        )
        assert client.get("/feed/stream?limit=1").status_code == 400
        assert client.get(listed[0]["data"]["link"].replace("/", url + "/", 1)).status_code == 200
        for question in ANSWERERS:
            if question.is_list and not question.path_parameters:
                items = client.get(question.path, params={"limit": 2}).json()["items"]
                assert len(rows(client.get(question.path, params={"limit": 2, "format": "csv"}).text)) == len(
                    items
                )
        part, whole = (
            client.get("/journal", params={"format": "csv", **each}) for each in ({"limit": 1}, {})
        )
        assert "Next-Cursor" in part.headers
        positions = [int(each["seq"]) for each in rows(whole.text)]
        assert positions == list(range(1, client.get("/status").json()["clusters"][0]["entries"] + 1))
        assert len(positions) > 2000


def test_the_command_prints_a_line_for_each_step_and_goes_on_from_a_cursor(recording):
    recorded = recording("stories-0.19")
    where = "-n", "research", "--database-url", recorded.url
    first = run("feed", "--limit", 2, *where)
    rest = run("feed", "--after", first.stderr.split()[-1], *where)
    assert first.stdout + rest.stdout == run("feed", *where).stdout
    assert "research/train  was preempted by prod/hotfix" in rest.stdout
    in_csv = rows(run("feed", "-o", "csv", *where).stdout)
    assert [each["id"] for each in in_csv] == [each.id for each in recorded.items(FEED, namespace="research")]


def test_gpu_hours_from_the_parquet_files_are_those_of_the_usage_report(recording, tmp_path):
    recorded, folder = recording("stories-0.19"), tmp_path / "views"
    run("export", folder, "--format", "parquet", "--database-url", recorded.url)
    with psycopg.connect(recorded.url) as connection:
        views = connection.execute("SELECT viewname FROM pg_views WHERE schemaname = 'reporting'").fetchall()
        assert sorted(each.name for each in folder.iterdir()) == sorted(
            f"{name}.parquet" for (name,) in views
        )
    assert {each.stat().st_mode & 0o077 for each in folder.iterdir()} == {0}
    with duckdb.connect() as duck:
        hours = duck.sql(f"""
            SELECT namespace, sum(amount * epoch(coalesce(ended_at, recorded_until) - started_at)) / 3600
            FROM '{folder}/usage.parquet' JOIN '{folder}/clusters.parquet' USING (cluster)
            WHERE resource = '{GPU}' GROUP BY 1""").fetchall()
        workloads = duck.sql(f"FROM '{folder}/workloads.parquet'")
        types = dict(zip(workloads.columns, map(str, workloads.types), strict=True))
        assert len(workloads) == len(recorded.items(WORKLOADS))
    report = run_json(
        "report", "usage", "--group-by=namespace", "--resource", GPU, "--database-url", recorded.url
    )
    assert len(hours) > 1
    assert dict(hours) == pytest.approx(
        {row["namespace"]: row["resourceSeconds"] / 3600 for row in report["items"]}
    )
    wanted = {
        "created_at": "TIMESTAMP WITH TIME ZONE",
        "priority": "BIGINT",
        "labels": "JSON",
        "job": "VARCHAR",
    }
    assert wanted.items() <= types.items()
    again = run("export", folder, "--format", "parquet", "--database-url", recorded.url, exit_code=1)
    assert "--force" in again.stderr


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "cli.output.parquet", raising=False)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "kueue-history[parquet]" in run("export", tmp_path, "--format=parquet", exit_code=1).stderr


def test_psql_and_a_port_lead_to_the_views_of_the_embedded_postgres(tmp_path, capfd):
    file, where = tmp_path / "watch.jsonl", ("--data-dir", str(tmp_path / "data"))
    file.write_text("\n".join(map(json.dumps, preemption_scene().lines())))
    with Storage(data_dir=tmp_path / "data", durable=False).open(create=True):
        run("import", file, *where)
        run("sql", "-Atc", "SELECT preemptor_job FROM evictions", *where)
        assert capfd.readouterr().out == "hotfix\n"
        run("sql", "-c", "DELETE FROM public.objects", *where, exit_code=1)
        command = [sys.executable, "-m", "cli", "sql", "--port", "0", *where]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                url = process.stdout.readline().strip()
                with psycopg.connect(url, sslmode="prefer") as connection:
                    assert connection.execute("SELECT victim_job FROM reporting.evictions").fetchall() == [
                        ("train",)
                    ]
                    with pytest.raises(psycopg.errors.InsufficientPrivilege):
                        connection.execute("SELECT FROM journal")
                for wrong in ({"password": "guess"}, {"user": "postgres"}):
                    with pytest.raises(psycopg.OperationalError, match="sign in as"):
                        psycopg.connect(url, **wrong)
            finally:
                process.terminate()
        assert process.returncode == 0
