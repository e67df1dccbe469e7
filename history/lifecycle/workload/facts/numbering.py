"""Ids for a Workload's evictions. One never passes to another eviction, whatever is imported later."""

from msgspec import Struct

from history.kubernetes.messages.eviction import PREEMPTED, UNKNOWN_REASON, reason_family
from history.lifecycle.facts import Fact, eviction_id


class Numbering(Struct):
    """An eviction goes by its number where no earlier one can be missing, and otherwise by its time.

    A number is better, as it stays when later evidence moves an inferred eviction.
    """

    # By reason, and by reason and preemptor.
    counts: dict[str, int] = {}
    # Some of its life was not watched. That matters only where Kueue keeps no count, as before 0.12.
    unwatched: bool = False
    # An earlier preemption is known only by Kueue's count.
    lacks_a_preemptor: bool = False
    # An earlier eviction has no known reason, or a restore took Kueue's count back.
    out_of_step: bool = False

    def name(self, victim: str, facts: list[Fact]) -> None:
        """Gives ids to the evictions among the next facts of the life, which are in order."""
        timed: dict[tuple[object, ...], int] = {}
        for fact in facts:
            self.out_of_step |= fact.type == "restored"
            self.unwatched |= fact.inferred
            if fact.eviction is None:
                continue
            family, preemptor = reason_family(fact.reason), fact.eviction.preemptor_uid
            key = self._number(fact, family, preemptor)
            if key is None:
                second = fact.at.replace(microsecond=0).timestamp()
                when = family, preemptor, second, bool(fact.eviction.not_before)
                timed[when] = timed.get(when, 0) + 1
                key = *when, timed[when]
            fact.eviction.id = eviction_id(victim, *key)

    def _number(self, fact: Fact, family: str, preemptor: str | None) -> tuple[object, ...] | None:
        if fact.workload is None:
            # Only an Event or a log tells of it.
            return None
        is_flip = bool(fact.eviction and fact.eviction.flipped)
        counted = fact.workload.status.scheduling_stats is not None
        by_reason, by_preemptor = self._next(family), self._next(f"{family} by {preemptor}")
        self.lacks_a_preemptor |= family == PREEMPTED and preemptor is None and not is_flip
        self.out_of_step |= family == UNKNOWN_REASON
        if self.out_of_step or (self.unwatched and not counted):
            return None
        if family == PREEMPTED and self.lacks_a_preemptor:
            return family, by_reason
        return family, preemptor, by_preemptor

    def _next(self, key: str) -> int:
        self.counts[key] = self.counts.get(key, 0) + 1
        return self.counts[key]
