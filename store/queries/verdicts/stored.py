"""Reads the verdicts that `judge` stored, wherever no later evidence bears on them.

Evidence comes late in two ways. An entry can be of an earlier time, which its time of observation shows. Or
it can tell of an earlier time, as a list or an Event does, and then the projections of that time change.
So each judged stretch keeps its journal position, and fingerprints of the evidence around it.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ARRAY, Column, Select, any_, false, func, literal, or_, select

from history.contract.decisions.admissions import AdmissionsQuery
from history.contract.decisions.evictions import EvictionsQuery
from history.times import EPOCH, NEVER, TICK, Period
from history.verdicts.verdict import CONSISTENT, VIOLATION, Judgement
from store.journal.entries import earliest_after
from store.postgres.columns import Time
from store.postgres.schema import evictions, judged, verdicts, within
from store.queries.reading.reader import Reader
from store.queries.verdicts.admissions import AttemptRow, judge_admissions
from store.queries.verdicts.decisions import Decided, Verdict, attempt_key, judge_period, moments_of_decisions
from store.queries.verdicts.fingerprints import REACH, of_coverage, of_projections
from store.queries.verdicts.preemption_evidence import CaseRow
from store.queries.verdicts.preemptions import Brief, in_brief, judge_preemptions

# To judge this many takes longer than to see which stored verdicts still stand.
_MANY_ADMISSIONS, _MANY_PREEMPTIONS = 500, 300
# Up to so many moments are looked up one by one.
_RARE = 2000
# Fewer preemptions of a stretch are judged sooner than its fingerprint is taken.
_WORTH_A_LOOK = 20
# Preemptions. It bounds the memory that their evidence takes.
_BATCH = 5000

_encode = msgspec.msgpack.Encoder(order="deterministic").encode
_decode_apart = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode
_decode_judgement = msgspec.msgpack.Decoder(Judgement).decode
_decode_briefs = msgspec.msgpack.Decoder(dict[str, Brief]).decode


class Stretch(NamedTuple):
    """A row of `judged`, without its details."""

    started_at: datetime
    ended_at: datetime
    position: int
    fingerprint: int
    coverage: int
    cluster: str

    @property
    def period(self) -> Period:
        return self.started_at, self.ended_at


class Tallied(NamedTuple):
    cluster_queue: str
    preemption: bool
    verdict: str


def stored_stretches(reader: Reader, cluster: str, period: Period) -> list[Stretch]:
    """Those that touch the period, and of whose time no entry has come since. In order."""
    touching = judged.c.cluster == cluster, judged.c.ended_at > period[0], judged.c.started_at < period[1]
    statement = select(*judged.c[Stretch._fields]).where(*touching).order_by(judged.c.started_at)
    stored = list(map(Stretch._make, reader.rows(statement)))
    news = {
        seq: earliest_after(reader.connection, cluster, seq) for seq in {each.position for each in stored}
    }
    return [each for each in stored if not (at := news[each.position]) or each.ended_at + REACH < at]


def standing_stretches(reader: Reader, cluster: str, period: Period = (EPOCH, NEVER)) -> list[Stretch]:
    """The `stored_stretches` whose verdicts still stand."""
    return _standing(reader, cluster, stored_stretches(reader, cluster, period))


def _standing(reader: Reader, cluster: str, stored: list[Stretch]) -> list[Stretch]:
    # Those that the journal has moved on from.
    passed = [each for each in stored if each.position != reader.standings[cluster].head_seq]
    # Only a running watcher changes anything without an entry: it takes coverage further.
    covered = stored if reader.streams else passed
    now = of_coverage(reader.records[cluster], [each.period for each in covered]) if covered else []
    outdated = {each for each, found in zip(covered, now, strict=True) if each.coverage != found}
    now = of_projections(reader, cluster, [each.period for each in passed])
    outdated.update(each for each, found in zip(passed, now, strict=True) if each.fingerprint != found)
    return [each for each in stored if each not in outdated]


def _details(
    reader: Reader, column: Column[bytes], decisions: Iterable[tuple[str, datetime]], fewest: int
) -> Iterator[tuple[str, bytes]]:
    """Of each standing stretch that has at least so many of these decisions, with its cluster."""
    moments = defaultdict(list)
    for cluster, at in decisions:
        moments[cluster].append(at)
    for cluster, own in moments.items():
        own.sort()
        wanted = [
            each
            for each in stored_stretches(reader, cluster, (own[0], own[-1] + TICK))
            if bisect_left(own, each.ended_at) - bisect_left(own, each.started_at) >= fewest
        ]
        if not (standing := _standing(reader, cluster, wanted)):
            continue
        starts = literal([each.started_at for each in standing], ARRAY(Time))
        statement = select(column).where(judged.c.cluster == cluster, judged.c.started_at == any_(starts))
        yield from ((cluster, details) for (details,) in reader.rows(statement))


def judgements_of_admissions(reader: Reader, rows: Sequence[AttemptRow]) -> list[Judgement]:
    """In the same order. Those with none stored that still stands are judged now."""
    wanted, found = {(row.cluster, attempt_key(row)): row for row in rows}, {}
    moments = ((row.cluster, row.reserved_at) for row in rows)
    for cluster, details in _details(reader, judged.c.admissions, moments, 1):
        for key, raw in _decode_apart(details).items():
            if row := wanted.get((cluster, key)):
                found[row] = _decode_judgement(raw)
    rest = [row for row in rows if row not in found]
    found.update(zip(rest, judge_admissions(reader, rest), strict=True))
    return [found[row] for row in rows]


def briefs_of(reader: Reader, rows: Sequence[CaseRow]) -> list[Brief]:
    """In the same order. Those with none stored that still stands are judged now."""
    found: dict[str, dict[str, Brief]] = defaultdict(dict)
    moments = ((row.cluster, row.at) for row in rows)
    for cluster, details in _details(reader, judged.c.preemptions, moments, _WORTH_A_LOOK):
        found[cluster] |= _decode_briefs(details)
    rest = [row for row in rows if row.id not in found[row.cluster]]
    for start in range(0, len(rest), _BATCH):
        batch = rest[start : start + _BATCH]
        for row, each in zip(batch, judge_preemptions(reader, batch), strict=True):
            found[row.cluster][row.id] = in_brief(each)
    return [found[row.cluster][row.id] for row in rows]


def encode_details(decided: Decided) -> dict[str, bytes]:
    """By column of `judged`. The same decisions give the same bytes."""
    return {"admissions": _encode(decided.admissions), "preemptions": _encode(decided.preemptions)}


def not_judged_otherwise(
    reader: Reader, listed: Select[Any], at: Column[datetime], query: AdmissionsQuery | EvictionsQuery
) -> Select[Any]:
    """A search for a rare verdict passes over decisions with another one stored, if that still stands."""
    preemption = at.table is evictions
    many = _MANY_PREEMPTIONS if preemption else _MANY_ADMISSIONS
    if query.verdict in (None, CONSISTENT) or not reader.rows(listed.offset(many).limit(1)):
        return listed
    ways, period = [], (query.since or EPOCH, query.until or NEVER)
    for cluster in reader.clusters:
        alike = select(verdicts.c.at).filter_by(cluster=cluster, preemption=preemption, verdict=query.verdict)
        alike = alike.where(within(verdicts.c.at, *period))
        few = list(reader.connection.scalars(alike.limit(_RARE + 1)))
        stored = at.in_(alike) if len(few) > _RARE else at == any_(literal(few, ARRAY(Time)))
        unjudged = unjudged_periods(standing_stretches(reader, cluster, period), period)
        ways.append((at.table.c.cluster == cluster) & or_(stored, *(within(at, *each) for each in unjudged)))
    return listed.where(or_(false(), *ways))


def unjudged_periods(standing: Sequence[Stretch], period: Period = (EPOCH, NEVER)) -> Iterator[Period]:
    since, until = period
    for start, end in (*(each.period for each in standing), (until, until)):
        if since < min(start, until):
            yield since, min(start, until)
        since = max(since, end)


def count_decisions(reader: Reader, cluster: str, periods: Sequence[Period], most: int) -> int:
    """It stops counting soon after `most`."""
    return sum(len(moments_of_decisions(reader, cluster, each, most + 1)) for each in periods)


def tally(
    reader: Reader, cluster: str, period: Period, standing: Sequence[Stretch]
) -> tuple[Counter[Tallied], list[Verdict]]:
    """Counts the period's decisions and lists its violations. What no stretch has is judged now."""
    counts: Counter[Tallied] = Counter()
    violations = []
    unjudged = list(unjudged_periods(standing, period))
    for each in unjudged:
        for found, _, _ in judge_period(reader, cluster, each):
            counts.update(Tallied(one.cluster_queue, one.preemption, one.verdict) for one in found)
            violations += [one for one in found if one.verdict == VIOLATION]
    keys = verdicts.c[Tallied._fields]
    stored = (
        verdicts.c.cluster == cluster,
        within(verdicts.c.at, *period),
        *(~within(verdicts.c.at, *each) for each in unjudged),
    )
    counts.update(
        {
            Tallied._make(row[:-1]): row[-1]
            for row in reader.rows(select(*keys, func.count()).where(*stored).group_by(*keys))
        }
    )
    violations += map(
        Verdict._make, reader.rows(select(verdicts).where(*stored, verdicts.c.verdict == VIOLATION))
    )
    return counts, violations
