"""How long jobs take in one run of a replay: as recorded, drawn from others where that is not known, shaken.

All that is drawn follows from the run's number and the Workload's UID. So a proposal meets the same luck as
the replay that it is compared with, and every answer can be repeated.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import count, pairwise
from math import inf
from statistics import median
from typing import NamedTuple

from history.replay.arrivals import Arrival, RecordedWorkload

# With fewer finished jobs than this, a queue's are pooled with all others.
_FEWEST_SAMPLES = 5
# The most by which a run changes the time to start or to stop, and the running time.
_DELAY_SHAKE, _RUN_SHAKE = 0.5, 0.02
# Kueue waits this long before it tries a line again, so that one try serves several releases.
_BATCHING = 1.0
# Longer than Kueue takes to admit a Workload that fits.
_WAITED = 3.0
# Longer than it takes from one cycle to the next.
_BURST = 0.25


class Delays(NamedTuple):
    """How quick Kueue is, in seconds: from freed quota to waking the lines, and for one cycle."""

    wake_delay: float = 0.0
    cycle_seconds: float = 0.0


class Stopwatch:
    """Measures Kueue's pace, since that differs by release and by cluster."""

    def __init__(self) -> None:
        self._releases: list[float] = []
        # Of Workloads that had been waiting.
        self._reservations: list[float] = []

    def add(self, recorded: RecordedWorkload) -> None:
        queued_at = recorded.created_at
        for attempt in recorded.attempts:
            if attempt.reserved_at - queued_at > _WAITED:
                self._reservations.append(attempt.reserved_at)
            self._releases.append(queued_at := attempt.ended_at)

    @property
    def pace(self) -> Delays:
        releases, reservations = sorted(self._releases), sorted(self._reservations)
        lags = [at - releases[index - 1] for at in reservations if (index := bisect_right(releases, at))]
        lags = [each for each in lags if each < 2 * _BATCHING]
        gaps = [later - earlier for earlier, later in pairwise(reservations) if later - earlier < _BURST]
        # In a busy cluster the last release is much nearer than the one that set off the batch.
        return Delays(min(_BATCHING, 4 * median(lags or [0])), median(gaps or [0]))


class Samples:
    """What the record shows of jobs in general."""

    def __init__(self, arrivals: Sequence[Arrival]) -> None:
        self.starts = sorted(seconds for each in arrivals for seconds in each.starts) or [0.0]
        self.stops = sorted(seconds for each in arrivals for seconds in each.stops) or [0.0]
        self.early_stops = sorted(seconds for each in arrivals for seconds in each.early_stops) or self.stops
        # Each running time, and whether the job went on past it.
        runs = defaultdict(list)
        for each in arrivals:
            if each.ever_ran and each.seconds < inf:
                runs[each.queue].append((each.seconds, not each.known))
        self._everywhere = sorted(each for own in runs.values() for each in own)
        self._runs = {
            queue: sorted(own)
            for queue, own in runs.items()
            if sum(not went_on for _, went_on in own) >= _FEWEST_SAMPLES
        }

    def running_time(self, arrival: Arrival, luck: Iterator[float]) -> float:
        """That of a job which ran longer. If that one did not finish either, of one longer still."""
        runs, seconds, went_on = self._runs.get(arrival.queue, self._everywhere), arrival.seconds, True
        while went_on:
            first = bisect_right(runs, (seconds, True))
            if first == len(runs):
                return inf
            seconds, went_on = runs[first + int(next(luck) * (len(runs) - first))]
        return seconds


class Timings:
    """Run 0 keeps the recorded times. The others come in pairs, which are shaken in opposite directions."""

    def __init__(self, samples: Samples, run: int) -> None:
        self._samples, self._pair, self._is_mirror = samples, (run + 1) // 2, run % 2 == 0

    def to_run(self, arrival: Arrival) -> float:
        if arrival.known:
            return self._shaken(arrival.seconds, _RUN_SHAKE, arrival, "run")
        return self._samples.running_time(arrival, (self._luck(arrival, f"run {n}") for n in count()))

    def to_start(self, arrival: Arrival, attempt: int) -> float:
        if arrival.holding and arrival.starts and not attempt:
            return arrival.starts[0]
        return self._delay(arrival, arrival.starts, self._samples.starts, attempt, "start")

    def to_stop(self, arrival: Arrival, eviction: int, *, early: bool) -> float:
        if early:
            return self._delay(arrival, arrival.early_stops, self._samples.early_stops, eviction, "stop")
        return self._delay(arrival, arrival.stops, self._samples.stops, eviction, "stop")

    def _delay(self, arrival: Arrival, own: list[float], others: list[float], index: int, what: str) -> float:
        if own:
            return self._shaken(own[index % len(own)], _DELAY_SHAKE, arrival, what, index)
        return others[int(self._luck(arrival, f"{what} {index}") * len(others))]

    def _shaken(self, seconds: float, most: float, arrival: Arrival, what: str, index: int = 0) -> float:
        if not self._pair:
            return seconds
        return seconds * (1 + most * (2 * self._luck(arrival, f"{what} {index}") - 1))

    def _luck(self, arrival: Arrival, what: str) -> float:
        """Between 0 and 1."""
        text = f"{self._pair} {arrival.info.uid} {what}"
        number = int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=4).digest())
        luck = (number + 0.5) / 2**32
        return 1 - luck if self._is_mirror else luck
