"""Stores verdicts, for the SQL views and the audit. No writer of the journal ever waits for this."""

from collections import Counter
from contextlib import closing
from datetime import datetime

from sqlalchemy import Connection, delete, func, insert, select, tuple_, update

from history.contract.access import Access
from history.journal.chain import TamperingError
from history.times import Period
from store.journal.entries import heads
from store.postgres import bulk
from store.postgres.database import Database
from store.postgres.schema import judged, verdicts, within
from store.queries.effort import EFFORT, Advance, carry_out
from store.queries.reading.reader import Reader
from store.queries.verdicts.decisions import Verdict, first_stretches, judge_stretches, moments_of_decisions
from store.queries.verdicts.fingerprints import of_coverage, of_projections
from store.queries.verdicts.stored import (
    Stretch,
    encode_details,
    standing_stretches,
    stored_stretches,
    unjudged_periods,
)

_JUDGING_LOCK = 0x6B756577
# Decisions.
_WORTH_A_FORK = 2000


def store_all_verdicts(
    database: Database,
    only: str | None,
    progress: Advance = lambda decisions: None,
    *,
    missing_in: Period | None = None,
) -> None:
    """`store_verdicts`, for one cluster or for all. Or only what is plainly `missing_in` a period."""
    with database.reading() as connection:
        chosen = [name for name in heads(connection) if only in (None, name)]
    for name in chosen:
        if missing_in:
            with database.reading() as connection:
                stored = stored_stretches(Reader(connection, Access(), name), name, missing_in)
            _judge(database, name, list(unjudged_periods(stored, missing_in)), progress)
        else:
            store_verdicts(database, name, progress)


def count_unjudged(database: Database, only: str | None, most: int) -> int:
    """The decisions with no standing verdict, in one cluster or in all. It may stop counting at `most`."""
    with database.reading() as connection:
        reader = Reader(connection, Access(), only)
        return sum(
            len(moments_of_decisions(reader, cluster, period, most))
            for cluster in reader.clusters
            for period in unjudged_periods(standing_stretches(reader, cluster))
        )


def store_verdicts(database: Database, cluster: str, progress: Advance = lambda decisions: None) -> int:
    """Drops those that later evidence bears on, and judges what then has none. Returns how many that was.

    It can be stopped at any moment.
    """
    with database.reading() as connection:
        reader = Reader(connection, Access(), cluster)
        standing = standing_stretches(reader, cluster)
        position = reader.standings[cluster].position
    unjudged = list(unjudged_periods(standing))
    with database.writing() as connection:
        for each in unjudged:
            _clear(connection, cluster, each)
        confirmed = tuple_(judged.c.started_at, judged.c.fingerprint, judged.c.coverage).in_(
            [
                (each.started_at, each.fingerprint, each.coverage)
                for each in standing
                if each.position < position
            ]
        )
        connection.execute(
            update(judged)
            .where(judged.c.cluster == cluster, confirmed, judged.c.position < position)
            .values(position=position)
        )
    return _judge(database, cluster, unjudged, progress)


def _judge(database: Database, cluster: str, periods: list[Period], progress: Advance) -> int:
    """In two halves at once, if there is much to do and the caller allows it."""
    with database.reading() as connection:
        reader = Reader(connection, Access(), cluster)
        moments = [
            at
            for each in (periods if EFFORT.get().may_fork else ())
            for at in moments_of_decisions(reader, cluster, each, None)
        ]
    if len(moments) < _WORTH_A_FORK:
        return _store(database, cluster, periods, progress)
    middle = moments[len(moments) // 2]

    def earlier(_: object) -> int:
        own = [(since, min(until, middle)) for since, until in periods]
        return _store(database, cluster, own, lambda done: progress(2 * done))

    def later(advance: Advance) -> int:
        with closing(Database(database.url)) as own:
            return _store(own, cluster, [(max(since, middle), until) for since, until in periods], advance)

    return sum(carry_out([earlier, later], lambda _: None))


def _store(database: Database, cluster: str, periods: list[Period], progress: Advance) -> int:
    count = 0
    for since, until in periods:
        while since < until:
            since, done = _store_first_stretches(database, cluster, (since, until))
            count += done
            progress(done)
    return count


def _store_first_stretches(database: Database, cluster: str, period: Period) -> tuple[datetime, int]:
    """Returns where they end, and how many decisions they have."""
    with database.reading() as connection:
        reader = Reader(connection, Access(), cluster)
        periods, position = first_stretches(reader, cluster, period), reader.standings[cluster].position
        evidence = of_projections(reader, cluster, periods), of_coverage(reader.records[cluster], periods)
        found = judge_stretches(reader, cluster, periods)
    rows = [
        Stretch(*own, position, fingerprint, coverage, cluster)._asdict() | encode_details(decided)
        for own, fingerprint, coverage, decided in zip(periods, *evidence, found, strict=True)
    ]
    decisions = [one for each in found for one in each.verdicts]
    with database.writing() as connection:
        _clear(connection, cluster, (period[0], periods[-1][1]))
        connection.execute(insert(judged), rows)
        bulk.copy_checked(connection, verdicts, decisions)
    return periods[-1][1], len(decisions)


def _clear(connection: Connection, cluster: str, period: Period) -> None:
    """Every stretch that touches the period goes whole, since another `judge` may be at work too."""
    connection.execute(select(func.pg_advisory_xact_lock(_JUDGING_LOCK)))
    touching = judged.c.cluster == cluster, judged.c.ended_at > period[0], judged.c.started_at < period[1]
    gone = connection.execute(
        delete(judged).where(*touching).returning(judged.c.started_at, judged.c.ended_at)
    )
    edges = [*period, *(edge for row in gone for edge in row)]
    connection.execute(
        delete(verdicts).where(verdicts.c.cluster == cluster, within(verdicts.c.at, min(edges), max(edges)))
    )


def check_verdicts(database: Database, cluster: str) -> None:
    """Judges again whatever an answer would take from the store. Raises `TamperingError` if that differs."""
    with database.reading() as connection:
        reader = Reader(connection, Access(), None)
        for each in standing_stretches(reader, cluster) if cluster in reader.clusters else ():
            rows = select(verdicts).where(verdicts.c.cluster == cluster, within(verdicts.c.at, *each.period))
            stored = Counter(map(Verdict._make, reader.rows(rows)))
            [decided] = judge_stretches(reader, cluster, [each.period])
            details = encode_details(decided)
            own = select(*judged.c[tuple(details)]).filter_by(cluster=cluster, started_at=each.started_at)
            if stored != Counter(decided.verdicts) or reader.rows(own) != [tuple(details.values())]:
                detail = "the table verdicts is not what the journal gives; `rebuild` mends it"
                raise TamperingError("projection", None, detail)
