"""What a Workload held, and when: from its reservation until release, deactivation, finish or deletion."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import pairwise

from msgspec import Struct

from history.kubernetes.specs import Slot
from history.lifecycle.workload.intervals.runs import within
from history.lifecycle.workload.rows import Attempt, Charge
from history.times import NEVER, Period, unless_never


class _Holding(Struct):
    attempt: Attempt
    amounts: dict[Slot, float]
    started_at: datetime
    ended_at: datetime | None = None


class HeldQuota:
    """The amounts held, from each change to the next."""

    def __init__(self) -> None:
        self._holdings: list[_Holding] = []

    @property
    def since(self) -> datetime | None:
        """When it came to hold its present `amounts`."""
        return self._holdings[-1].started_at if self.amounts else None

    @property
    def amounts(self) -> dict[Slot, float]:
        last = self._holdings[-1] if self._holdings else None
        return last.amounts if last and last.ended_at is None else {}

    def hold(self, at: datetime, attempt: Attempt | None, amounts: dict[Slot, float]) -> None:
        if amounts == self.amounts:
            return
        if self.amounts:
            self._holdings[-1].ended_at = at
        if amounts and attempt:
            self._holdings.append(_Holding(attempt, amounts, at))

    def charges(self, runs_by_attempt: Mapping[int, list[Period]]) -> Iterator[Charge]:
        for holding in self._holdings:
            start, end = holding.started_at, holding.ended_at or NEVER
            runs = within(runs_by_attempt.get(holding.attempt.number, []), start, end)
            # A row has room for one running period, so each further one starts a new row.
            cuts = [start, *(since for since, _ in runs[1:]), end]
            queue = holding.attempt.cluster_queue
            for index, (since, until) in enumerate(pairwise(cuts)):
                running = (runs[index][0], unless_never(runs[index][1])) if runs else (None, None)
                for (flavor, resource), amount in holding.amounts.items():
                    yield Charge(queue, flavor, resource, amount, since, unless_never(until), *running)
