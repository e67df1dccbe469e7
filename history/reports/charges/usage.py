"""The figures of the usage report."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np

from history.contract.reports.report import Row
from history.contract.reports.steps import check_rows
from history.kubernetes.specs import Slot, to_units
from history.reports.charges.sums import GroupedCharges, Key, QuotaKey, ResourceSeconds, add_up
from history.reports.groups import in_order
from history.reports.ledger.accounts import Account, ChargeColumns
from history.reports.step_functions import StepFunction, Times

FIGURES = (
    *("resourceSeconds", "idleResourceSeconds", "unknownResourceSeconds"),
    *("ownResourceSeconds", "borrowedResourceSeconds"),
)


class Charged(NamedTuple):
    """What a report on held quota is made from."""

    held: GroupedCharges
    # The most that may have been held besides, in gaps.
    unknown: GroupedCharges
    # The clusters in which Pods were ever watched.
    with_pods: Collection[str]
    # A quota is missing if its queue is not on record, or not the caller's to see.
    borrowed_shares: Mapping[QuotaKey, StepFunction]


def by_quota(charges: GroupedCharges, cluster: str) -> dict[tuple[str, Slot], ChargeColumns]:
    """Those of one cluster, as accounts take them."""
    found, first = {}, 0
    for quota, run in groupby(
        zip(charges.groups, charges.sizes.tolist(), strict=True), lambda each: each[0].quota
    ):
        own = slice(first, first := first + sum(size for _, size in run))
        if quota.cluster == cluster:
            units = np.rint(charges.amounts[own] * to_units(quota.resource, 1))
            found[quota.cluster_queue, (quota.flavor, quota.resource)] = ChargeColumns(
                charges.times[0][own], charges.times[1][own], units
            )
    return found


def borrowed_shares(cluster: str, accounts: Iterable[Account], edges: Times) -> dict[QuotaKey, StepFunction]:
    """Kueue does not say which Workload borrows, so all that hold a quota share in what its queue does."""
    parts: dict[QuotaKey, list[StepFunction]] = {}
    for account in accounts:
        if not all(each.node.implicit for each in account.revisions):
            share = account.level(account.borrowed / np.maximum(account.used, 1))
            parts.setdefault(QuotaKey(cluster, account.place.name, *account.slot), []).append(share)
    return {quota: StepFunction.total(own, edges) if own[1:] else own[0] for quota, own in parts.items()}


def usage_cells(charged: Charged, edges: Times) -> Iterator[tuple[int, Key, Row]]:
    """By step, and then by group."""
    held, unknown, with_pods, shares = charged
    sure = add_up(held, [each.key for each in held.groups], edges, shares)
    unsure = add_up(unknown, [each.key for each in unknown.groups], edges)
    podless = {each.key for each in (*held.groups, *unknown.groups) if each.quota.cluster not in with_pods}
    unsplit = {each.key for each in held.groups if each.quota not in shares}
    for step, key in _in_turn(sure.keys() | unsure.keys()):
        total, idle, borrowed = sure.get((step, key), ResourceSeconds())
        split = (None, None) if key in unsplit else (round(total - borrowed, 9), borrowed)
        figures = (
            total,
            None if key in podless else idle,
            unsure.get((step, key), ResourceSeconds()).total,
            *split,
        )
        yield step, key, dict(zip(FIGURES, figures, strict=True))


def _in_turn(cells: Collection[tuple[int, Key]]) -> list[tuple[int, Key]]:
    check_rows(len(cells))
    ranks = {key: rank for rank, key in enumerate(sorted({key for _, key in cells}, key=in_order))}
    return sorted(cells, key=lambda cell: (cell[0], ranks[cell[1]]))
