"""The figures of a fairness row, from the accounts of the queues in its group."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from history.contract.report import Row
from history.kubernetes.specs import to_units
from history.reports.ledger import Account
from history.reports.starvation import EpisodeTurns
from history.reports.step_functions import StepFunction, Times, Values

FIGURES = (
    *("nominalMin", "nominalMax", "nominalSeconds", "usedSeconds", "borrowedSeconds", "lentSeconds"),
    *("weight", "weightShare", "borrowingShare", "starvedSeconds"),
)


class Member(NamedTuple):
    account: Account
    # Which of the account's steps are the report's. Its cluster's record may end before the last of those.
    steps: slice
    episodes: list[EpisodeTurns]


def figures_by_step(members: Sequence[Member], edges: Times) -> Iterator[tuple[int, Row]]:
    """For the steps in which the group had quota or used any. Null is unknown, or has no meaning."""
    scale = to_units(members[0].account.slot[1], 1)
    sums = _Sums(len(edges) - 1)
    for member in members:
        account = member.account
        for name in ("nominal", "used", "borrowed", "weight", "declared"):
            sums.add(name, member, account.by_step(getattr(account, name)))
        sums.add("on record", member, account.by_step(account.setting(lambda each: not each.node.implicit)))
        sums.add("lent", member, account.lent_by_step())
        if account.parent:
            sums.add("cohort weight", member, account.parent.weight_of_children)
            sums.add("cohort borrowed", member, account.parent.borrowed_by_children)
    nominal = _nominal(members, edges)
    figures = {
        "nominalMin": np.nan_to_num(nominal.lows(edges)) / scale,
        "nominalMax": np.nan_to_num(nominal.peaks(edges)) / scale,
        **{f"{name}Seconds": sums[name] / scale for name in ("nominal", "used", "borrowed", "lent")},
        "weight": _ratio(sums["weight"], sums["declared"]),
        "weightShare": _ratio(sums["weight"], sums["cohort weight"]),
        "borrowingShare": _ratio(sums["borrowed"], sums["cohort borrowed"]),
        "starvedSeconds": _starved(members, edges),
    }
    if len({member.account.place.name for member in members}) > 1:
        figures |= dict.fromkeys(("weight", "weightShare", "borrowingShare"), np.full(len(edges) - 1, np.nan))
    # A queue that is not on record may have had any quota.
    for name in figures.keys() - {"usedSeconds"}:
        figures[name] = np.where(sums["on record"] > 0, figures[name], np.nan)
    table = np.array([figures[name] for name in FIGURES]).T.round(9)
    cells = np.where(np.isnan(table), np.array(None), table)
    for step in np.flatnonzero(sums["declared"] + sums["used"]).tolist():
        yield step, dict(zip(FIGURES, cells[step].tolist(), strict=True))


class _Sums(dict[str, Values]):
    def __init__(self, steps: int) -> None:
        self._steps = steps

    def __missing__(self, name: str) -> Values:
        return self.setdefault(name, np.zeros(self._steps))

    def add(self, name: str, member: Member, by_step: Values) -> None:
        own = by_step[member.steps]
        self[name][: len(own)] += own


def _ratio(part: Values, whole: Values) -> Values:
    return part / np.where(whole > 0, whole, np.nan)


def _nominal(members: Sequence[Member], edges: Times) -> StepFunction:
    """Not a number while none of the queues has this quota."""
    spells = [
        (each.start, each.end, to_units(account.slot[1], each.node.quota(account.slot).nominal))
        for account, _, _ in members
        for each in account.revisions
        if account.slot in each.node.quotas
    ]
    starts, ends = (np.array([spell[index] for spell in spells], np.int64) for index in (0, 1))
    nominal = StepFunction.of_periods(edges, starts, ends, [float(spell[2]) for spell in spells])
    declared = StepFunction.of_periods(edges, starts, ends)
    return StepFunction(nominal.times, np.where(declared.values > 0, nominal.values, np.nan))


def _starved(members: Sequence[Member], edges: Times) -> Values:
    """Clock seconds, so episodes that overlap count once."""
    periods = [(episode.start, episode.end) for member in members for episode in member.episodes]
    starts, ends = np.array(periods, np.int64).reshape(-1, 2).T
    episodes = StepFunction.of_periods(edges, starts, ends)
    return StepFunction(episodes.times, np.sign(episodes.values)).integrals(edges)
