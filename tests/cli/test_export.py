"""`export`: who can read its files, what they may replace, and the views as Parquet."""

import gzip
import os
import stat
import subprocess
import sys

import duckdb
import psycopg
import pytest

from history.contract.objects.workloads import WORKLOADS
from tests.support.commands import run, run_json

GPU = "nvidia.com/gpu"


def test_an_export_is_private_and_replaces_another_only_if_forced(recording, tmp_path):
    file, database = tmp_path / "march.jsonl.gz", ("--database-url", recording("stories-0.19").url)
    file.write_bytes(b"earlier")
    file.chmod(0o644)
    assert "--force" in run("export", file, *database, exit_code=1).stderr
    assert file.read_bytes() == b"earlier"
    run("export", file, "--force", *database)
    assert gzip.decompress(file.read_bytes()).startswith(b'{"kueueHistoryExport"')
    run("export", tmp_path / "new", *database)
    assert {each.name: stat.S_IMODE(each.stat().st_mode) for each in tmp_path.iterdir()} == {
        "march.jsonl.gz": 0o600,
        "new": 0o600,
    }


def test_an_export_fills_an_empty_file_and_leaves_a_pipe_in_place(recording, tmp_path):
    database = "--database-url", recording("stories-0.19").url
    (tmp_path / "empty").touch()
    os.mkfifo(tmp_path / "pipe")
    run("export", tmp_path / "empty", *database)
    with subprocess.Popen(["wc", "-l", tmp_path / "pipe"], stdout=subprocess.PIPE) as reader:
        run("export", tmp_path / "pipe", *database)
        lines = int(reader.stdout.read().split()[0])
    assert (tmp_path / "pipe").is_fifo()
    assert lines == len((tmp_path / "empty").read_bytes().splitlines()) > 1000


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
