"""`export FILE`: who can read it, and what it may replace."""

import gzip
import os
import stat
import subprocess

from tests.support.commands import run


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
