"""A ClusterQueue's or a cohort's usage against its quota over time."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from history.contract.reports.series import Series, SeriesQuery, UsageSeries
from history.kubernetes.specs import Slot, to_units
from history.reports.ledger.accounts import Account, ChargeColumns, open_accounts
from history.reports.ledger.places import QUEUE, PlacedRevision, TreePlace
from history.reports.step_functions import StepFunction, Times, Values, moment_of, union

Places = dict[TreePlace, list[PlacedRevision]]


def fill_series(
    answer: UsageSeries,
    query: SeriesQuery,
    places: Places,
    charges: Mapping[tuple[str, Slot], ChargeColumns],
    pending: Mapping[str, list[Times]],
    window: Times,
) -> None:
    """`places` are those within the queue or cohort. `pending` has each queue's starts and ends."""
    by_slot: dict[Slot, list[Account]] = defaultdict(list)
    for account in open_accounts(places, charges, window):
        if query.flavor in (None, account.slot[0]) and query.resource in (None, account.slot[1]):
            by_slot[account.slot].append(account)
    levels = {slot: _levels(by_slot[slot], answer.kind, answer.name, window) for slot in sorted(by_slot)}
    waiting = _waiting(places, pending, window)
    edges = union(waiting.times, *(level.times for each in levels.values() for level in each))
    if len(edges) > query.points + 1:
        answer.exact = False
        edges = union(window[0] + np.linspace(0, window[1] - window[0], query.points + 1).astype(np.int64))
    answer.times = [moment_of(edge) for edge in edges]
    answer.series = [_series(slot, each, edges) for slot, each in levels.items()]
    answer.waiting = waiting.peaks(edges).astype(np.int64).tolist()


def _levels(accounts: list[Account], kind: str, name: str, window: Times) -> list[StepFunction]:
    """A cohort's quota and use are plain sums. It borrows from its parent, not within itself."""
    queues = [each for each in accounts if each.place.kind == QUEUE]
    own = [each for each in accounts if (each.place.kind, each.place.name) == (kind, name)]
    return [
        StepFunction.total((each.level(each.nominal) for each in accounts), window),
        StepFunction.total((each.level(each.used) for each in queues), window),
        StepFunction.total((each.level(each.borrowed) for each in own), window),
    ]


def _series(slot: Slot, levels: list[StepFunction], edges: Times) -> Series:
    nominal, used, borrowed = levels

    def amounts(units: Values) -> list[float]:
        return [round(each, 6) for each in (units / to_units(slot[1], 1)).tolist()]

    return Series(
        flavor=slot[0],
        resource=slot[1],
        nominal=amounts(nominal.means(edges)),
        used=amounts(used.means(edges)),
        peak_used=amounts(used.peaks(edges)),
        borrowed=amounts(borrowed.means(edges)),
    )


def _waiting(places: Places, pending_by_queue: Mapping[str, list[Times]], window: Times) -> StepFunction:
    levels = []
    for place, revisions in places.items():
        if place.kind == QUEUE and place.name in pending_by_queue:
            starts, ends = pending_by_queue[place.name]
            arrivals, departures = np.array([each[:2] for each in revisions], np.int64).T
            pending, here = (
                StepFunction.of_periods(window, starts, ends),
                StepFunction.of_periods(window, arrivals, departures),
            )
            grid = union(pending.times, here.times)
            levels.append(StepFunction(grid, pending.at(grid[:-1]) * here.at(grid[:-1])))
    return StepFunction.total(levels, window).plain()
