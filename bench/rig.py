"""What every part of the benchmark works with: one Postgres, real commands, and a way to report."""

import re
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread
from typing import IO, Any, NamedTuple

import psycopg

from tests.support.postgres import scratch_database

PROGRAM = (sys.executable, "-m", "cli")


class Cost(NamedTuple):
    seconds: float
    peak_mib: float


@dataclass(frozen=True)
class Rig:
    server_url: str
    folder: Path
    # 1 is the full size.
    scale: float
    until_the_end: ExitStack

    def scaled(self, amount: int) -> int:
        return max(1, round(amount * self.scale))

    @contextmanager
    def database(self) -> Iterator[str]:
        """A new one, with the schema."""
        with scratch_database(self.server_url) as url:
            command("migrate", "--database-url", url)
            yield url


def report(what: str, figure: str) -> None:
    print(f"| {what} | {figure} |", flush=True)


def query(url: str, statement: str, *parameters: Any) -> list[Any]:
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement.encode(), parameters or None)
        return cursor.fetchall() if cursor.description else []


def memory_mib(pid: int, field: str) -> float:
    """Of a process and those that it started. `VmHWM` is the peak of each, and `VmRSS` the present."""
    found = re.search(rf"{field}:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return (int(found[1]) / 1024 if found else 0) + sum(memory_mib(int(each), field) for each in children)


def command(*arguments: object, feed: Iterable[bytes] = (), output: IO[bytes] | None = None) -> Cost:
    """Runs `kueue-history` to its end, from start-up on."""
    peaks, ended = [0.0], Event()

    def sample() -> None:
        with suppress(OSError):
            while not ended.wait(0.05):
                peaks.append(memory_mib(process.pid, "VmHWM"))

    began = time.perf_counter()
    with subprocess.Popen(
        [*PROGRAM, *map(str, arguments)], stdin=subprocess.PIPE, stdout=output or subprocess.DEVNULL
    ) as process:
        Thread(target=sample, daemon=True).start()
        assert process.stdin
        process.stdin.writelines(feed)
    ended.set()
    if process.returncode:
        raise SystemExit(f"kueue-history {arguments[0]} exited with {process.returncode}")
    return Cost(time.perf_counter() - began, max(peaks))


def percentile(values: Sequence[float], share: float) -> float:
    return sorted(values)[min(len(values) - 1, int(len(values) * share))]
