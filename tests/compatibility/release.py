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

from store.embedded.server import postgres_programs
from tests.compatibility.answers import answers_of, write_answers
from tests.compatibility.deployment import deployment
from tests.compatibility.interface import interface
from tests.support.commands import run, run_json
from tests.support.histories import ALL_RECORDINGS, RECORDINGS, Recorded, watch_lines
from tests.support.keys import key_pair
from tests.support.postgres import postgres_server, scratch_database
from tests.support.receiver import receiver

RELEASES = Path(__file__).parent / "releases"
# The recording that gives the metrics their samples.
SCRAPED = "stories-0.19"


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


def _freeze_recordings(folder):
    (folder / "recordings").mkdir(parents=True)
    with postgres_server() as server, tempfile.TemporaryDirectory() as scratch:
        for name in ALL_RECORDINGS:
            with scratch_database(server) as url:
                recorded = Recorded(url, Path(scratch)).load(RECORDINGS / name / "watch.jsonl.xz")
                with closing(recorded.database):
                    write_answers(folder / f"recordings/{name}.json.xz", answers_of(recorded.history))
                    if name == SCRAPED:
                        _write_lines(folder / "deployment.txt", deployment(recorded.database))


def forwarded(url, *arguments):
    """The ids of what the forwarder `frozen` has yet to deliver."""
    with receiver() as (address, requests):
        arguments += "--webhook", address, "--name=frozen", "--type=evicted", "--once"
        run("forward", *arguments, "--database-url", url)
    return [each.json["id"] for each in requests]


def feed(url):
    events = run_json("feed", "--all-clusters", "--database-url", url)["items"]
    return [[each["id"], each["cursor"], each["type"], each["subject"]] for each in events]


def _freeze_evidence(folder, url):
    database = "--database-url", url
    run("checkpoint", folder / "checkpoint.json", *database)
    run("export", folder / "export.jsonl.xz", "--cluster", "older", *database)
    run("export", folder / "tenant.jsonl.xz", "--cluster", "older", "-n", "research", *database)
    private, _ = key_pair(folder, "key")
    run("checkpoint", folder / "signed.json", "--key", private, *database)
    private.unlink()


def _write_lines(file, lines):
    file.write_text("".join(f"{line}\n" for line in sorted(lines)))


def freeze(folder):
    _freeze_recordings(folder)
    with postgres_server() as server, scratch_database(server) as url:
        _fill(url)
        _write_lines(folder / "interface.txt", interface(url))
        assert forwarded(url, "--since=2000-01-01")
        for name, read in {"answers": answers, "usage": usage, "feed": feed}.items():
            (folder / f"{name}.json").write_text(json.dumps(read(url)) + "\n")
        (folder / "dump.sql.xz").write_bytes(lzma.compress(_dump(url)))
        _freeze_evidence(folder, url)


if __name__ == "__main__":
    freeze(RELEASES / sys.argv[1])
