"""Runs `kueue-history`: in this process for a quick command, or as a real one that keeps running."""

import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager

from click.testing import CliRunner

from cli.main import main

_PATIENCE_SECONDS = 90


def run(*arguments, exit_code=0, **options):
    """The result has `stdout` and `stderr`. A traceback fails the test."""
    result = CliRunner().invoke(main, [str(each) for each in arguments], catch_exceptions=False, **options)
    assert result.exit_code == exit_code, result.output
    return result


def run_json(*arguments):
    return timeless(json.loads(run(*arguments, "-o", "json").stdout))


def timeless(answer):
    """Without the moment of asking, which is where the gap after a record's end ends."""
    for gap in answer.get("coverage", {}).get("gaps", ()):
        if gap["reason"] == "after-recording":
            del gap["to"]
    if answer.get("made"):
        timeless(answer["made"])
    return answer


@contextmanager
def serving(log, *arguments, program=(sys.executable, "-m", "cli"), **options):
    """Yields the URL of a command that serves on a free port and writes to the file `log`."""
    command = [*program, *map(str, arguments), "--listen", "127.0.0.1:0"]
    with (
        log.open("w") as output,
        subprocess.Popen(command, stdout=output, stderr=output, **options) as process,
    ):
        try:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while not (found := re.search(r"https?://127\.0\.0\.1:\d+(?=[\s\"])", _announcements(log))):
                assert process.poll() is None, log.read_text()
                assert time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield found[0]
        finally:
            process.terminate()
            process.wait(_PATIENCE_SECONDS)
    assert process.returncode == 0, log.read_text()


def _announcements(log):
    return "".join(
        line for line in log.read_text().splitlines(True) if '"serving"' in line or line.startswith("Open ")
    )
