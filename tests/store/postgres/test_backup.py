"""Copies of the database give the answers that it does."""

import subprocess

import httpx
import pytest

from store.embedded.server import embedded_postgres, postgres_programs
from tests.support.commands import run, run_json, serving
from tests.support.histories import RECORDINGS

STORIES = RECORDINGS / "stories-0.19"
QUESTIONS = (
    ["ls"],
    ["evictions"],
    ["timeline", "train"],
    ["why", "inference"],
    ["report", "fairness"],
    ["status"],
)


def answers(*where):
    return [run_json(*question, *where) for question in QUESTIONS]


def postgres_tool(name, *arguments):
    subprocess.run([postgres_programs() / name, *arguments], check=True)


def test_a_restored_dump_verifies_and_answers_the_same(recording, database_url, tmp_path):
    original, dump = recording("stories-0.19").url, tmp_path / "dump"
    run("checkpoint", tmp_path / "checkpoint", "--database-url", original)
    postgres_tool("pg_dump", "--format=custom", f"--file={dump}", original)
    # Its exit status is no guide: it sets options that a server older than itself does not know.
    subprocess.run(
        [postgres_programs() / "pg_restore", "--no-owner", f"--dbname={database_url}", dump], check=False
    )
    run("verify", "--checkpoint", tmp_path / "checkpoint", "--database-url", database_url)
    assert answers("--database-url", database_url) == answers("--database-url", original)
    run("import", STORIES / "apiserver-audit.jsonl.xz", "--database-url", database_url)
    run("verify", "--checkpoint", tmp_path / "checkpoint", "--database-url", database_url)


@pytest.mark.thorough
def test_a_server_reads_from_a_replica(tmp_path):
    with embedded_postgres(tmp_path / "primary", durable=False) as primary:
        run("import", STORIES / "watch.jsonl.xz", "--database-url", primary)
        copy = tmp_path / "replica" / "postgres"
        postgres_tool(
            "pg_basebackup",
            "--write-recovery-conf",
            "--checkpoint=fast",
            "--no-sync",
            f"--pgdata={copy}",
            f"--dbname={primary}",
        )
        with (
            embedded_postgres(copy.parent, durable=False) as replica,
            serving(tmp_path / "log", "serve", "--database-url", replica) as url,
        ):
            assert answers("--server", url) == answers("--database-url", primary)
            for path in ("/readyz", "/metrics", "/api/v1/journal"):
                assert httpx.get(url + path).is_success
            run("verify", "--journal-only", "--database-url", replica)
            assert "read-only" in run("rebuild", "--database-url", replica, exit_code=1).stderr
