"""Adds up what happened in a window, on record or in a replay, for each ClusterQueue."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from history.kubernetes.specs import Slot, from_units

Figure = Literal["pendingSeconds", "preemptions", "finished", "resourceSeconds", "lostResourceSeconds"]
# (ClusterQueue, figure, resource). The first three figures have no resource.
Key = tuple[str, Figure, str]
# The total up to each edge of the window's steps.
Curve = NDArray[np.float64]
Curves = dict[Key, Curve]


def time_curve(edges: Curve, starts: ArrayLike, ends: ArrayLike, amounts: ArrayLike = 1.0) -> Curve:
    """Of amounts that last. Only the time between the first edge and the last is counted."""
    origin, edges = edges[0], edges - edges[0]

    def since(moments: ArrayLike) -> Curve:
        clipped = np.clip(np.asarray(moments, np.float64) - origin, 0, edges[-1])
        weights = np.broadcast_to(np.asarray(amounts, np.float64), clipped.shape)
        steps = np.searchsorted(edges, clipped)
        rate, offset = (
            np.bincount(steps, each, len(edges)).cumsum() for each in (weights, weights * clipped)
        )
        return np.asarray(rate * edges - offset)

    return np.maximum.accumulate(np.maximum(since(starts) - since(ends), 0))


def count_curve(edges: Curve, moments: ArrayLike, amounts: ArrayLike | None = None) -> Curve:
    """Of things that happen. A step includes its start and not its end."""
    steps = np.searchsorted(edges, np.asarray(moments, np.float64), "right").clip(1)
    weights = None if amounts is None else np.asarray(amounts, np.float64)
    return np.bincount(steps, weights, len(edges))[: len(edges)].cumsum(dtype=np.float64)


class Tally:
    def __init__(self) -> None:
        # Flat, as a list of tuples would take several times the memory: each period's start and end.
        self.pending: dict[str, list[float]] = defaultdict(list)
        self.preemptions: dict[str, list[float]] = defaultdict(list)
        self.finished: dict[str, list[float]] = defaultdict(list)
        # The queues in which a loop of preemptions was cut short.
        self.loops: set[str] = set()
        # By queue and resource: each start, end and amount, and each moment and resource-seconds.
        self._held: dict[tuple[str, str], list[float]] = defaultdict(list)
        self._lost: dict[tuple[str, str], list[float]] = defaultdict(list)

    def hold(self, queue: str, usage: Mapping[Slot, int], start: float, end: float) -> None:
        for (_, resource), units in usage.items():
            self._held[queue, resource] += start, end, units

    def lose(self, queue: str, usage: Mapping[Slot, int], seconds: float, at: float) -> None:
        for (_, resource), units in usage.items():
            self._lost[queue, resource] += at, units * seconds

    def curves(self, edges: Curve) -> Curves:
        found: Curves = {}
        for queue, flat in self.pending.items():
            found[queue, "pendingSeconds", ""] = time_curve(edges, *_columns(flat, 2))
        for queue, moments in self.preemptions.items():
            found[queue, "preemptions", ""] = count_curve(edges, moments)
        for queue, moments in self.finished.items():
            found[queue, "finished", ""] = count_curve(edges, moments)
        for (queue, resource), flat in self._held.items():
            units = time_curve(edges, *_columns(flat, 3))
            found[queue, "resourceSeconds", resource] = units * from_units(resource, 1)
        for (queue, resource), flat in self._lost.items():
            units = count_curve(edges, *_columns(flat, 2))
            found[queue, "lostResourceSeconds", resource] = units * from_units(resource, 1)
        return found


def _columns(flat: Sequence[float], count: int) -> list[Curve]:
    return list(np.array(flat, np.float64).reshape(-1, count).T)
