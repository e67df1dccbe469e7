"""Prices the quota that was held, in decimal arithmetic."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from decimal import ROUND_DOWN, ROUND_HALF_UP, Decimal, localcontext
from functools import cache
from math import fsum
from typing import TypeVar

import numpy as np

from history.contract.reports.cost import AppliedRate, Unpriced
from history.contract.reports.report import Row
from history.reports.charges import usage
from history.reports.charges.sums import Key, ResourceSeconds, add_up
from history.reports.inputs.rates import Rate, Rates
from history.reports.step_functions import Times, moment_of, times_of, union
from history.reports.wording.amounts import unit_hour
from history.times import EPOCH

K = TypeVar("K")

FIGURES = (*usage.FIGURES, "unpricedResourceSeconds", "cost", "currency")

_CENT = Decimal("0.01")
_DIGITS = 80


class Bill:
    def __init__(self, charged: usage.Charged, edges: Times, rates: Rates) -> None:
        self._charged, self._edges, self._rates = charged, edges, rates
        self._used: set[Rate] = set()
        self._unpriced_in: dict[tuple[int, Key], list[float]] = defaultdict(list)
        self._unpriced: dict[tuple[str, str, str], list[float]] = defaultdict(list)
        with localcontext(prec=_DIGITS):
            self._costs = to_cents(self._exact_costs())
            self.total = str(sum(self._costs.values(), Decimal("0.00"))) if rates.currency else None

    def _exact_costs(self) -> dict[tuple[int, Key], Decimal]:
        held, shares, edges = self._charged.held, self._charged.borrowed_shares, self._edges
        # Within each of these, no price changes.
        cuts = union(edges, times_of(each.since for each in self._rates.rates).clip(edges[0], edges[-1]))
        steps = (np.searchsorted(edges, cuts, "right") - 1).tolist()
        rate_at = cache(
            lambda resource, flavor, cut: self._rates.at(resource, flavor, moment_of(int(cuts[cut])))
        )
        keys = [(each.key, each.quota.flavor, each.quota in shares) for each in held.groups]
        costs: dict[tuple[int, Key], Decimal] = defaultdict(Decimal)
        for (cut, (key, flavor, is_split)), part in add_up(held, keys, cuts, shares).items():
            rate = rate_at(key[-1], flavor, cut)
            if rate and (is_split or rate.price == rate.borrowed_price):
                costs[steps[cut], key] += _times_price(part, rate)
                self._used.add(rate)
            else:
                self._unpriced_in[steps[cut], key].append(part.total)
                self._unpriced[key[-1], flavor, "borrowing-unknown" if rate else "no-rate"].append(part.total)
        # Divided last, so that the sums are exact in any order.
        return {(step, key): cost / unit_hour(key[-1]) for (step, key), cost in costs.items()}

    def cells(self) -> Iterator[tuple[int, Key, Row]]:
        """In the rows of the usage report. A row of which nothing has a price has no cost."""
        for step, key, figures in usage.usage_cells(self._charged, self._edges):
            cost = self._costs.get((step, key))
            priced = round(fsum(self._unpriced_in[step, key]), 9), cost if cost is None else str(cost)
            yield (
                step,
                key,
                dict(zip(FIGURES, (*figures.values(), *priced, self._rates.currency), strict=True)),
            )

    @property
    def unpriced(self) -> list[Unpriced]:
        return [Unpriced(*key, round(fsum(parts), 9)) for key, parts in sorted(self._unpriced.items())]

    @property
    def rates(self) -> list[AppliedRate]:
        return [
            AppliedRate(
                each.resource,
                each.flavor or None,
                None if each.since == EPOCH else each.since,
                f"{each.price:f}",
                f"{each.borrowed_price:f}",
                each in self._used,
            )
            for each in sorted(self._rates.rates)
        ]


def _times_price(held: ResourceSeconds, rate: Rate) -> Decimal:
    # A float's last digits are noise, which could tip half a cent either way.
    total, borrowed = (Decimal(f"{each:.13g}") for each in (held.total, held.borrowed))
    return (total - borrowed) * rate.price + borrowed * rate.borrowed_price


def to_cents(exact: Mapping[K, Decimal]) -> dict[K, Decimal]:
    """They add up to the rounded total, whatever the grouping. The largest remainders go up."""
    cents = {key: amount.quantize(_CENT, ROUND_DOWN) for key, amount in exact.items()}
    # Thirds of a cent add up to a whole one only once the division's last digit is dropped.
    total = sum(exact.values(), Decimal()).quantize(Decimal("1e-20")).quantize(_CENT, ROUND_HALF_UP)
    short = int((total - sum(cents.values())) / _CENT)
    for key in sorted(cents, key=lambda key: (cents[key] - exact[key], repr(key)))[:short]:
        cents[key] += _CENT
    return cents
