"""The figures of a fairness row, from the accounts of the queues in its group."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from history.contract.reports.report import Row
from history.kubernetes.specs import to_units
from history.reports.ledger.accounts import Account
from history.reports.ledger.episodes import EpisodeTurns
from history.reports.step_functions import StepFunction, Times, Values, union
from history.times import TICK

FIGURES = (
    *("nominalMin", "nominalMax", "nominalSeconds", "usedSeconds", "borrowedSeconds", "lentSeconds"),
    *("weight", "weightShare", "borrowingShare", "starvedSeconds"),
)

# Edits that are so close together are one change, made in steps.
ONE_CHANGE = timedelta(seconds=5)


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
        for name in ("borrowed", "weight"):
            sums.add(name, member, account.by_step(getattr(account, name)))
        # A cohort's quota and use are plain sums over all that is below it.
        for part in account.subtree:
            sums.add("nominal", member, part.by_step(part.nominal))
            sums.add("declared", member, part.by_step(part.declared))
            sums.add("on record", member, part.by_step(part.setting(lambda each: not each.node.implicit)))
            if not part.children:
                sums.add("used", member, part.by_step(part.used))
        sums.add(
            "weighted",
            member,
            account.by_step(np.sign(account.weight) if account.children else account.declared),
        )
        sums.add("lent", member, account.lent_by_step())
        if account.parent:
            sums.add("cohort weight", member, account.parent.weight_of_children)
            sums.add("cohort borrowed", member, account.parent.borrowed_by_children)
    # With the accounts' margins, so that a quota does not seem brief where the window cuts it short.
    nominal = _nominal(members, union(edges, *(member.account.edges for member in members)))
    settled = _settled(nominal, members)
    figures = {
        "nominalMin": np.nan_to_num(_or_else(settled.lows(edges), nominal.lows(edges))) / scale,
        "nominalMax": np.nan_to_num(_or_else(settled.peaks(edges), nominal.peaks(edges))) / scale,
        **{f"{name}Seconds": sums[name] / scale for name in ("nominal", "used", "borrowed", "lent")},
        "weight": _ratio(sums["weight"], sums["weighted"]),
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
        for member in members
        for account in member.account.subtree
        for each in account.revisions
        if account.slot in each.node.quotas
    ]
    starts, ends = (np.array([spell[index] for spell in spells], np.int64) for index in (0, 1))
    nominal = StepFunction.of_periods(edges, starts, ends, [float(spell[2]) for spell in spells])
    declared = StepFunction.of_periods(edges, starts, ends)
    return StepFunction(nominal.times, np.where(declared.values > 0, nominal.values, np.nan))


def _settled(nominal: StepFunction, members: Sequence[Member]) -> StepFunction:
    """One change to several queues is written a queue at a time. The sums on the way were nobody's quota."""
    if len({part.place for member in members for part in member.account.subtree}) == 1:
        return nominal
    plain = nominal.plain()
    passing = np.diff(plain.times) < ONE_CHANGE // TICK
    return StepFunction(plain.times, np.where(passing, np.nan, plain.values))


def _or_else(values: Values, fallback: Values) -> Values:
    return np.where(np.isnan(values), fallback, values)


def _starved(members: Sequence[Member], edges: Times) -> Values:
    """Clock seconds, so episodes that overlap count once."""
    periods = [(episode.start, episode.end) for member in members for episode in member.episodes]
    starts, ends = np.array(periods, np.int64).reshape(-1, 2).T
    episodes = StepFunction.of_periods(edges, starts, ends)
    return StepFunction(episodes.times, np.sign(episodes.values)).integrals(edges)
