"""A verdict and its checks. A false accusation is worse than no verdict, so every doubt favours Kueue."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

from history.contract.decisions.evictions import Check
from history.kubernetes.quantities import format_quantity
from history.kubernetes.specs import Slot, from_units

# The results of a check. The last is also a verdict.
PASSED, FAILED, UNDETERMINED = "passed", "failed", "undetermined"
CONSISTENT, VIOLATION = "consistent", "violation"
# From the best for Kueue to the worst.
VERDICTS = (CONSISTENT, UNDETERMINED, VIOLATION)

# The one check of a decision that cannot be judged.
RECORD = "record"


class Judgement(NamedTuple):
    verdict: str
    checks: list[Check]
    # Costly evidence that a preemption's case lacks. If there is any, fetch it and judge again.
    wants_bounds: bool = False
    wants_states: bool = False

    def shown(
        self, rules: Mapping[str, str], *, in_full: bool, of_flavors: Collection[str] = ()
    ) -> list[Check]:
        """The checks, with the rule in place of any evidence that the caller may not see.

        `of_flavors` are checks that would quote flavors which are hidden from the caller.
        """
        needs = f"The evidence needs the right to list {'ResourceFlavors' if in_full else 'ClusterQueues'}."
        return [
            each
            if in_full and each.name not in of_flavors
            else Check(each.name, each.result, f"{rules[each.name]} {needs}")
            for each in self.checks
        ]


def unjudged(why: str) -> Judgement:
    return Judgement(UNDETERMINED, [Check(RECORD, UNDETERMINED, why)])


def doubted(check: Check, doubt: str | None) -> Check:
    """With a doubt, a failed check is undetermined."""
    if doubt and check.result == FAILED:
        return Check(check.name, UNDETERMINED, f"{check.evidence} {doubt}")
    return check


def verdict_of(checks: list[Check]) -> str:
    results = {each.result for each in checks}
    return VIOLATION if FAILED in results else UNDETERMINED if UNDETERMINED in results else CONSISTENT


@lru_cache(maxsize=1024)
def amount_text(slot: Slot, units: int) -> str:
    return format_quantity(slot[1], from_units(slot[1], units))
