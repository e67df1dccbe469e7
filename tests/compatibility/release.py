"""Freezes a release's interface and stored forms: python -m tests.compatibility.release 0.2

Run it once for each release that adds to them, and never edit what it wrote.
"""

import json
import lzma
import re
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from store.postgres.embedded import postgres_programs
from tests.compatibility.answers import answers_of, write_answers
from tests.compatibility.interface import interface
from tests.support.commands import run, run_json
from tests.support.histories import ALL_RECORDINGS, RECORDINGS, Recorded, watch_lines
from tests.support.postgres import postgres_server, scratch_database

RELEASES = Path(__file__).parent / "releases"


def answers(url):
    """What a user would miss if it were lost. Not wording, which a later release may improve."""
    where = "--database-url", url, "--all-clusters"
    return {
        "evictions": sorted(
            [
                each["cluster"],
                each["id"],
                each["reason"],
                (each["preemptor"] or {}).get("name") or "",
                each["actor"] or "",
            ]
            for each in run_json("evictions", *where)["items"]
        ),
        "workloads": sorted(
            [each["cluster"], each["uid"], each["name"], each["state"], each["attemptCount"]]
            for each in run_json("ls", *where)["items"]
        ),
    }


def usage(url):
    """Of each cluster by itself. Over both, 0.1 also counted what a prune had left of earlier times."""
    return {
        cluster: sorted(
            [each["clusterQueue"], each["resource"], round(each["resourceSeconds"])]
            for each in run_json("report", "usage", "--cluster", cluster, "--database-url", url)["items"]
        )
        for cluster in ("default", "older")
    }


def _fill(url):
    """Entries of every source, in two clusters, one of them pruned."""
    database = "--database-url", url
    run("import", *sorted((RECORDINGS / "stories-0.19").glob("*.xz")), *database)
    run("prune", "--before", "2026-12-25T10:54:35Z", *database)
    older = b"".join(
        line for line in watch_lines("stories-0.10") if re.search(rb'"(research|prod|shared)"', line)
    )
    run("import", "-", "--cluster", "older", *database, input=older)


def _dump(url):
    command = [postgres_programs() / "pg_dump", "--no-owner", "--no-privileges", url]
    text = subprocess.run(command, check=True, capture_output=True).stdout
    # Older servers and clients do not know these.
    return re.sub(rb"(?m)^(SET transaction_timeout|\\(un)?restrict) .*\n", b"", text)


def freeze_recordings(folder):
    folder.mkdir(parents=True)
    with postgres_server() as server, tempfile.TemporaryDirectory() as scratch:
        for name in ALL_RECORDINGS:
            with scratch_database(server) as url:
                recorded = Recorded(url, Path(scratch)).load(RECORDINGS / name / "watch.jsonl.xz")
                with closing(recorded.database):
                    write_answers(folder / f"{name}.json.xz", answers_of(recorded.history))


def freeze(folder):
    freeze_recordings(folder / "recordings")
    with postgres_server() as server, scratch_database(server) as url:
        _fill(url)
        (folder / "interface.txt").write_text("".join(f"{line}\n" for line in sorted(interface(url))))
        (folder / "answers.json").write_text(json.dumps(answers(url)) + "\n")
        (folder / "usage.json").write_text(json.dumps(usage(url)) + "\n")
        (folder / "dump.sql.xz").write_bytes(lzma.compress(_dump(url)))
        run("checkpoint", folder / "checkpoint.json", "--database-url", url)
        run("export", folder / "export.jsonl.xz", "--cluster", "older", "--database-url", url)


if __name__ == "__main__":
    freeze(RELEASES / sys.argv[1])
