"""All the runs that one question takes."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

import numpy as np

from history.admission.record.sweep import Sweep
from history.contract.decisions.what_if import Counts
from history.replay.arrivals import Arrival
from history.replay.run import Run
from history.replay.tally import Curves
from history.replay.timings import Delays, Samples, Timings

_STEPS = 60
# A short window is run many times. A long one is run once: its chance events even out by themselves.
_MOST_RUNS, _FEWEST_RUNS, _WORKLOADS_IN_ALL_RUNS = 15, 7, 14_000


class RunResult(NamedTuple):
    curves: Curves
    loops: set[str]


class Experiment:
    def __init__(self, arrivals: list[Arrival], since: datetime, until: datetime, pace: Delays) -> None:
        self.arrivals = sorted(arrivals, key=lambda each: (each.at, each.info.uid))
        self.times = list(
            dict.fromkeys(since + (until - since) * step / _STEPS for step in range(_STEPS + 1))
        )
        self.edges = np.array([each.timestamp() for each in self.times])
        self._samples, self._pace = Samples(self.arrivals), pace
        runs = _WORKLOADS_IN_ALL_RUNS // max(1, len(arrivals))
        self.runs = min(_MOST_RUNS, runs - (1 - runs % 2)) if runs >= _FEWEST_RUNS else 1

    @property
    def counts(self) -> Counts:
        unknown = [each for each in self.arrivals if not each.known]
        never_ran = sum(not each.ever_ran for each in unknown)
        return Counts(len(self.arrivals), never_ran, len(unknown) - never_ran)

    def run(self, setups: Sweep, number: int, advance: Callable[[int], None] = lambda _: None) -> RunResult:
        run = Run(setups.restarted(), Timings(self._samples, number), self._pace, float(self.edges[0]))
        tally = run.play(self.arrivals, float(self.edges[-1]), advance)
        return RunResult(tally.curves(self.edges), tally.loops)
