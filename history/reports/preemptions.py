"""Who preempts whom in Kueue, at what cost, and with what verdicts."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

from history.contract.reports.preemptions import LOST, UNTIL_EVICTION, Loop, PreemptionTotals, RepeatVictim
from history.contract.reports.report import Row
from history.contract.reports.steps import Steps, check_rows
from history.contract.wire import Reference
from history.kubernetes.quantities import Amounts
from history.reports.loops import loops
from history.reports.lost_time import by_resource

K = TypeVar("K", bound=Hashable)
# (cluster, uid)
Key = tuple[str, str]

FIGURES = ("preemptions", "victims", "consistent", "undetermined", "violations", UNTIL_EVICTION, LOST)
MOST_LISTED = 100


class Preemption(NamedTuple):
    id: str
    at: datetime
    victim: Key
    # Its UID is empty if it is not known.
    preemptor: Key
    verdict: str
    # Resource-seconds of the attempt that was cut short: up to the eviction, and all that it lost.
    until_eviction: Amounts
    lost: Amounts
    # Its value in each of the report's groups.
    groups: tuple[str, ...]
    # Of a job with several Workloads, the victim that stands for all.
    stand_in: Key | None = None

    @property
    def job(self) -> Key:
        return self.stand_in or self.victim


class PreemptionSummary:
    def __init__(self, oldest_first: Sequence[Preemption]) -> None:
        repeats = [each for each in _grouped(oldest_first, lambda each: each.job).values() if len(each) > 1]
        rings, (lost, until_eviction) = _rings(oldest_first), _held(oldest_first)
        self.totals = PreemptionTotals(
            preemptions=len(oldest_first),
            **_verdict_counts(oldest_first),
            repeat_victims=len(repeats),
            loops=len(rings),
            lost_resource_seconds=lost,
            interrupted_resource_seconds=until_eviction,
        )
        self.violations = [each for each in reversed(oldest_first) if each.verdict == "violation"][
            :MOST_LISTED
        ]
        self._repeats, self._rings = (
            sorted(each, key=len, reverse=True)[:MOST_LISTED] for each in (repeats, rings)
        )
        # Those that `repeat_victims` and `loops` need a reference for.
        self.named = {each.job for group in (*self._repeats, *self._rings) for each in group}

    def repeat_victims(self, known: Mapping[Key, Reference]) -> list[RepeatVictim]:
        return [
            RepeatVictim(known[each[0].job], len(each), each[0].at, each[-1].at, *_held(each))
            for each in self._repeats
        ]

    def loops(self, known: Mapping[Key, Reference]) -> list[Loop]:
        return [
            Loop(
                [known[key] for key in dict.fromkeys(each.job for each in ring)],
                len(ring),
                ring[0].at,
                ring[-1].at,
            )
            for ring in self._rings
        ]


def preemption_cells(found: Iterable[Preemption], steps: Steps) -> Iterator[tuple[int, tuple[str, ...], Row]]:
    cells = _grouped(found, lambda each: (steps.index(each.at), each.groups))
    check_rows(len(cells))
    for (step, groups), members in sorted(cells.items()):
        counts = {"preemptions": len(members), "victims": len({each.job for each in members})}
        held = dict(zip((LOST, UNTIL_EVICTION), _held(members), strict=True))
        yield step, groups, counts | _verdict_counts(members) | held


def _grouped(found: Iterable[Preemption], key: Callable[[Preemption], K]) -> dict[K, list[Preemption]]:
    groups = defaultdict(list)
    for each in found:
        groups[key(each)].append(each)
    return groups


def _verdict_counts(found: Iterable[Preemption]) -> dict[str, int]:
    counts = Counter(each.verdict for each in found)
    return {
        "consistent": counts["consistent"],
        "undetermined": counts["undetermined"],
        "violations": counts["violation"],
    }


def _held(found: Sequence[Preemption]) -> tuple[Amounts, Amounts]:
    """What they lost, and what of it they held until the eviction."""
    return (
        by_resource(pair for each in found for pair in each.lost.items()),
        by_resource(pair for each in found for pair in each.until_eviction.items()),
    )


def _rings(found: Sequence[Preemption]) -> list[list[Preemption]]:
    """The preemptions within each loop."""
    rings = loops((each.preemptor, each.job) for each in found if each.preemptor[1])
    ring_of = {member: number for number, ring in enumerate(rings) for member in ring}
    inner = (
        each for each in found if each.job in ring_of and ring_of[each.job] == ring_of.get(each.preemptor)
    )
    return list(_grouped(inner, lambda each: ring_of[each.job]).values())
