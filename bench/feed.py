"""What the feed costs the watcher and the disk, and how a Parquet export grows."""

import asyncio
import os
import subprocess
import time
from contextlib import ExitStack
from itertools import cycle, islice, permutations
from statistics import mean, median, stdev
from unittest.mock import patch

from bench.archives import LARGE, SMALL, archive
from bench.baseline import kb_on_disk
from bench.live import watched_copies, watching
from bench.rig import PROGRAM, Rig, command, query, report
from bench.traffic import Change, traffic
from tests.support.receiver import receiver

# The machine's speed drifts, so each round is short and compares its own runs.
_ROUNDS, _COPIES = 12, 5
# Student's t for 95%, with that many rounds.
_T = 2.2
_UNREAD, _KEPT, _FORWARDED = "nobody reads it", "`watch --feed`", "a forwarder on the same cores"


async def _top_rate(rig: Rig, changes: list[Change], mode: str) -> float:
    with patch.dict(os.environ, KUEUE_HISTORY_FEED=str(mode == _KEPT)), ExitStack() as stack:
        async with watching(rig, {}) as live:
            await live.listed()
            if mode == _FORWARDED:
                url, _ = stack.enter_context(receiver())
                arguments = "--webhook", url, "--since=2000-01-01", "--type=evicted,finished"
                forward = [*PROGRAM, "forward", *arguments, "--database-url", live.url, "--log-level=error"]
                forwarder = stack.enter_context(subprocess.Popen(forward))
                stack.callback(forwarder.terminate)
            if mode != _UNREAD:
                await live.until("count(*) > 0 FROM feeds")
            began = time.perf_counter()
            await live.feed(changes)
            rate = len(changes) / (await live.settled() - began)
            stack.close()
    return rate


def measure(rig: Rig) -> None:
    changes = list(watched_copies(range(rig.scaled(_COPIES))))
    rates: dict[str, list[float]] = {_UNREAD: [], _KEPT: [], _FORWARDED: []}
    for order in islice(cycle(permutations(rates)), _ROUNDS):
        for mode in order:
            rates[mode].append(asyncio.run(_top_rate(rig, changes, mode)))
    for mode, own in rates.items():
        figure = f"{median(own):,.0f} changes/s ({min(own):,.0f} to {max(own):,.0f})"
        if mode != _UNREAD:
            costs = [1 - rate / alone for rate, alone in zip(own, rates[_UNREAD], strict=True)]
            figure += f"; costs {mean(costs):.1%}, give or take {_T * stdev(costs) / _ROUNDS**0.5:.1%}"
        report(f"The watcher's top rate with the feed: {mode}", figure)
    _publishing(rig)


def _publishing(rig: Rig) -> None:
    copies = rig.scaled(12)
    file, workloads = traffic().write(rig.folder / "watch.jsonl", range(copies)), copies * traffic().workloads
    with rig.database() as url:
        command("import", file, "--database-url", url)
        before = kb_on_disk(url)
        first, again = (command("feed", "--routine", "--database-url", url) for _ in range(2))
        [(size,)] = query(url, "SELECT pg_total_relation_size('feed')")
    report(
        f"`feed`, {workloads:,} Workloads",
        f"{workloads / first.seconds:.0f} a second at the first reading and {workloads / again.seconds:.0f} "
        f"later; {size / 1000 / workloads:.1f} KB each, beside {before / workloads:.1f}",
    )


def measure_parquet(rig: Rig) -> None:
    for workloads in (SMALL, LARGE):
        with archive(rig, workloads) as exported:
            arguments = rig.folder / "views", "--format=parquet", "--force", "--database-url", exported.url
            cost = command("export", *arguments)
        report(
            f"`export --format parquet`, {exported.workloads:,} Workloads",
            f"{cost.seconds:.1f} s, {cost.peak_mib:.0f} MiB",
        )
