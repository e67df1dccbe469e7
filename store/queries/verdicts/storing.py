"""Stores verdicts, for the SQL views and the audit. No writer of the journal ever waits for this."""

from collections import Counter
from collections.abc import Callable

from sqlalchemy import Connection, delete, func, insert, select, tuple_, update

from history.contract.access import Access
from history.journal.chain import TamperingError
from history.times import EPOCH, NEVER, Period
from store.journal.entries import heads
from store.postgres import bulk
from store.postgres.database import Database
from store.postgres.schema import judged, verdicts, within
from store.queries.reading.reader import Reader
from store.queries.verdicts.decisions import Verdict, first_stretch, judge_stretch
from store.queries.verdicts.stored import (
    Stretch,
    count_decisions,
    fingerprints,
    standing_stretches,
    unjudged_periods,
)

# Called after each stretch, with the number of decisions in it.
Progress = Callable[[int], object]

_JUDGING_LOCK = 0x6B756577


def store_all_verdicts(
    database: Database,
    only: str | None,
    progress: Progress = lambda decisions: None,
    *,
    period: Period = (EPOCH, NEVER),
    most: int | None = None,
) -> dict[str, int | None]:
    """`store_verdicts`, for one cluster or for all."""
    with database.reading() as connection:
        chosen = [name for name in heads(connection) if only in (None, name)]
    return {name: store_verdicts(database, name, progress, period=period, most=most) for name in chosen}


def store_verdicts(
    database: Database,
    cluster: str,
    progress: Progress = lambda decisions: None,
    *,
    period: Period = (EPOCH, NEVER),
    most: int | None = None,
) -> int | None:
    """Drops those that later evidence bears on, and judges what then has none. Returns how many that was.

    If it would be more than `most`, it judges none and returns None. It can be stopped at any moment.
    """
    with database.reading() as connection:
        reader = Reader(connection, Access(), cluster)
        standing = standing_stretches(reader, cluster, period)
        unjudged = list(unjudged_periods(standing, period))
        position = reader.standings[cluster].position
        too_many = most is not None and count_decisions(reader, cluster, unjudged, most) > most
    with database.writing() as connection:
        for each in unjudged:
            _clear(connection, cluster, each)
        confirmed = tuple_(judged.c.started_at, judged.c.fingerprint).in_(
            [(each.started_at, each.fingerprint) for each in standing]
        )
        connection.execute(
            update(judged)
            .where(judged.c.cluster == cluster, confirmed, judged.c.position < position)
            .values(position=position)
        )
    if too_many:
        return None
    count = 0
    for since, until in unjudged:
        while since < until:
            stretch, found = _store_first_stretch(database, cluster, (since, until))
            since, count = stretch.ended_at, count + len(found)
            progress(len(found))
    return count


def _store_first_stretch(database: Database, cluster: str, period: Period) -> tuple[Stretch, list[Verdict]]:
    with database.reading() as connection:
        reader = Reader(connection, Access(), cluster)
        period = first_stretch(reader, cluster, period)
        [evidence] = fingerprints(reader, cluster, [period])
        stretch = Stretch(*period, reader.standings[cluster].position, evidence, cluster)
        found = judge_stretch(reader, cluster, period)
    with database.writing() as connection:
        _clear(connection, cluster, period)
        connection.execute(insert(judged).values(stretch._asdict()))
        bulk.copy_checked(connection, verdicts, found)
    return stretch, found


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
    """Judges again whatever an audit would take from the store. Raises `TamperingError` if that differs."""
    with database.reading() as connection:
        reader = Reader(connection, Access(), None)
        for each in standing_stretches(reader, cluster) if cluster in reader.clusters else ():
            rows = select(verdicts).where(verdicts.c.cluster == cluster, within(verdicts.c.at, *each.period))
            stored = Counter(map(Verdict._make, reader.rows(rows)))
            if stored != Counter(judge_stretch(reader, cluster, each.period)):
                detail = "the table verdicts is not what the journal gives; `rebuild` mends it"
                raise TamperingError("projection", None, detail)
