"""The figures of the waits report."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from history.contract.reports.report import Row

OUTCOMES = ("admitted", "withdrawn", "deactivated", "unknown")
QUANTILES = {"Median": 0.5, "P90": 0.9, "P99": 0.99, "Max": 1.0}
TO_ADMISSION = [f"toAdmission{name}Seconds" for name in QUANTILES]
TO_RUNNING = [f"toRunning{name}Seconds" for name in QUANTILES]
NO_WAITS: Row = {
    **dict.fromkeys(("count", *OUTCOMES, "waiting", "started"), 0),
    **dict.fromkeys((*TO_ADMISSION, *TO_RUNNING, "waitingMaxSeconds", "withdrawnMaxSeconds")),
}


def backlog(oldest_first: list[Any]) -> Iterator[tuple[int, int, datetime]]:
    """From runs of steps, each with its number of waits and their first start, to the same for each step."""
    changes: dict[int, int] = defaultdict(int)
    for first, past_last, count, _ in oldest_first:
        changes[first] += count
        changes[past_last] -= count
    reached = waiting = 0
    for first, past_last, _, started_at in oldest_first:
        if first > reached:
            waiting += changes[reached]
        for step in range(max(first, reached), past_last):
            waiting += changes[step]
            yield step, waiting, started_at
        reached = max(reached, past_last)
