"""All of Kueue's decisions in a period, admissions and preemptions alike, with their verdicts."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from sqlalchemy import ColumnElement, Select, Text, cast, func, select, union_all

from history.kubernetes.workloads import PARENT_OF_VARIANTS
from history.times import TICK, Period
from history.verdicts.verdict import Judgement
from store.postgres.schema import attempts, evictions, holds_at, objects, phases, within
from store.queries.reading.reader import Reader
from store.queries.reading.references import same_object
from store.queries.verdicts.admissions import AttemptRow, judge_admissions
from store.queries.verdicts.preemption_evidence import CaseRow
from store.queries.verdicts.preemptions import BY_KUEUE_PREEMPTION, Brief, in_brief, judge_preemptions

# Under concurrent admission, a parent only mirrors the reservation of one of its variants.
HOLDS_ITS_OWN = ~objects.c.labels.contains({PARENT_OF_VARIANTS: "true"}) | (
    objects.c.owner_kind == "Workload"
)
# As in the view reporting.verdicts.
_ADMISSION_KEY = func.hashtextextended(attempts.c.workload_uid + "/" + cast(attempts.c.number, Text), 0)
_PREEMPTION_KEY = func.hashtextextended(evictions.c.id, 0)
# Decisions in a stretch. It bounds the work that one late entry can undo.
_AT_A_TIME = 250
# The fewest stretches in one sweep. More would take more memory, and hardly less time.
_STRETCHES = 3


class Verdict(NamedTuple):
    """A row of `verdicts`. A preemption counts for its victim's queue."""

    at: datetime
    key: int
    preemption: bool
    cluster: str
    cluster_queue: str
    verdict: str


class Decided(NamedTuple):
    """One stretch's decisions."""

    verdicts: list[Verdict]
    # By `attempt_key`.
    admissions: dict[str, Judgement]
    # By the eviction's id.
    preemptions: dict[str, Brief]


def attempt_key(row: AttemptRow) -> str:
    return f"{row.workload_uid}/{row.number}"


def _admissions(cluster: str, period: Period, *columns: ColumnElement[object]) -> Select[*tuple[object, ...]]:
    return (
        select(*columns)
        .join_from(attempts, objects, same_object(attempts, objects, "workload_uid"))
        .where(attempts.c.cluster == cluster, HOLDS_ITS_OWN, within(attempts.c.reserved_at, *period))
    )


def _preemptions(
    cluster: str, period: Period, *columns: ColumnElement[object]
) -> Select[*tuple[object, ...]]:
    return select(*columns).where(
        evictions.c.cluster == cluster, BY_KUEUE_PREEMPTION, within(evictions.c.at, *period)
    )


def moments_of_decisions(reader: Reader, cluster: str, period: Period, most: int | None) -> list[datetime]:
    """In order, up to `most` of them."""
    both = union_all(
        _admissions(cluster, period, attempts.c.reserved_at.label("at")).order_by("at").limit(most),
        _preemptions(cluster, period, evictions.c.at).order_by("at").limit(most),
    )
    return list(reader.connection.scalars(both.order_by("at").limit(most)))


def first_stretches(reader: Reader, cluster: str, period: Period) -> list[Period]:
    """The start of the period, to be judged in one sweep.

    A sweep begins by reading every Workload that is alive, so it pays to judge at least as many decisions.
    """
    alive = select(func.count()).where(phases.c.cluster == cluster, holds_at(phases, period[0]))
    most = _AT_A_TIME * max(_STRETCHES, (reader.connection.scalar(alive) or 0) // _AT_A_TIME)
    moments = moments_of_decisions(reader, cluster, period, most + 1)
    edges = [period[0]]
    for first, following in pairwise(moments[::_AT_A_TIME]):
        edges.append(max(following, first + TICK))
    if len(moments) <= most:
        edges.append(period[1])
    return list(pairwise(sorted(set(edges))))


def judge_period(reader: Reader, cluster: str, period: Period) -> Iterator[Decided]:
    since, until = period
    while since < until:
        stretches = first_stretches(reader, cluster, (since, until))
        yield from judge_stretches(reader, cluster, stretches)
        since = stretches[-1][1]


def judge_stretches(reader: Reader, cluster: str, stretches: Sequence[Period]) -> list[Decided]:
    """Each begins where the one before ends."""
    starts, whole = [start for start, _ in stretches], (stretches[0][0], stretches[-1][1])
    found = [Decided([], {}, {}) for _ in stretches]
    admitted = reader.rows(_admissions(cluster, whole, *attempts.c[AttemptRow._fields], _ADMISSION_KEY))
    rows = [AttemptRow._make(row[:-1]) for row in admitted]
    for row, keyed, each in zip(rows, admitted, judge_admissions(reader, rows, in_a_row=True), strict=True):
        own = found[bisect_right(starts, row.reserved_at) - 1]
        own.verdicts.append(
            Verdict(row.reserved_at, keyed[-1], False, cluster, row.cluster_queue, each.verdict)
        )
        own.admissions[attempt_key(row)] = each
    preempted = reader.rows(_preemptions(cluster, whole, *evictions.c[CaseRow._fields], _PREEMPTION_KEY))
    cases = [CaseRow._make(row[:-1]) for row in preempted]
    for case, keyed, brief in zip(
        cases, preempted, map(in_brief, judge_preemptions(reader, cases)), strict=True
    ):
        own = found[bisect_right(starts, case.at) - 1]
        own.verdicts.append(
            Verdict(case.at, keyed[-1], True, cluster, case.cluster_queue or "", brief.verdict)
        )
        own.preemptions[case.id] = brief
    return found
