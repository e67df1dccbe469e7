"""All of Kueue's decisions in a period, admissions and preemptions alike, with their verdicts."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Select, Text, cast, func, literal, select, union_all

from history.kubernetes.objects import KUEUE
from history.times import Period
from store.postgres.schema import attempts, evictions, objects, within
from store.queries.reading.reader import Reader
from store.queries.reading.references import same_object
from store.queries.verdicts.admissions import AttemptRow, judge_admissions
from store.queries.verdicts.cases import CaseRow
from store.queries.verdicts.judging import BY_KUEUE_PREEMPTION, judge_preemptions

# Under concurrent admission, a parent only mirrors the reservation of one of its variants.
HOLDS_ITS_OWN = ~objects.c.labels.contains({KUEUE + "concurrent-admission-parent": "true"}) | (
    objects.c.owner_kind == "Workload"
)
# As in the view reporting.verdicts.
_ADMISSION_KEY = func.hashtextextended(attempts.c.workload_uid + "/" + cast(attempts.c.number, Text), 0)
_PREEMPTION_KEY = func.hashtextextended(evictions.c.id, 0)
# Bounds the memory that the evidence takes, and the work that one late entry can undo.
_AT_A_TIME = 250


class Verdict(NamedTuple):
    """A row of `verdicts`. A preemption counts for its victim's queue."""

    at: datetime
    key: int
    preemption: bool
    cluster: str
    cluster_queue: str
    verdict: str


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


def moments_of_decisions(reader: Reader, cluster: str, period: Period, most: int) -> list[datetime]:
    """The first ones, in order."""
    both = union_all(
        _admissions(cluster, period, attempts.c.reserved_at.label("at")).order_by("at").limit(most),
        _preemptions(cluster, period, evictions.c.at).order_by("at").limit(most),
    )
    return list(reader.connection.scalars(both.order_by("at").limit(literal(most))))


def first_stretch(reader: Reader, cluster: str, period: Period) -> Period:
    """The start of the period, with few enough decisions to judge at once."""
    moments = moments_of_decisions(reader, cluster, period, _AT_A_TIME + 1)
    if len(moments) <= _AT_A_TIME:
        return period
    return period[0], max(moments[-1], moments[0] + datetime.resolution)


def stretches_of(reader: Reader, cluster: str, period: Period) -> Iterator[Period]:
    since, until = period
    while since < until:
        stretch = first_stretch(reader, cluster, (since, until))
        yield stretch
        since = stretch[1]


def judge_stretch(reader: Reader, cluster: str, stretch: Period) -> list[Verdict]:
    admitted = reader.rows(_admissions(cluster, stretch, *attempts.c[AttemptRow._fields], _ADMISSION_KEY))
    preempted = reader.rows(_preemptions(cluster, stretch, *evictions.c[CaseRow._fields], _PREEMPTION_KEY))
    of_admissions = judge_admissions(reader, [AttemptRow._make(row[:-1]) for row in admitted], in_a_row=True)
    of_preemptions = judge_preemptions(reader, [CaseRow._make(row[:-1]) for row in preempted])
    return [
        *(
            Verdict(row.reserved_at, row[-1], False, cluster, row.cluster_queue, each.verdict)
            for row, each in zip(admitted, of_admissions, strict=True)
        ),
        *(
            Verdict(row.at, row[-1], True, cluster, row.cluster_queue or "", each.judgement.verdict)
            for row, each in zip(preempted, of_preemptions, strict=True)
        ),
    ]
