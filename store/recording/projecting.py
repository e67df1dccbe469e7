"""Takes the projections along the journal, past whatever they cannot read, and says how far they are."""

import math
import time
import traceback
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

import structlog
from sqlalchemy import Connection

from history.journal.observations import identity, subject_of
from history.times import EPOCH
from store.journal import codec
from store.journal.blocks import StoredEntry
from store.journal.entries import JournalEntry, after, earliest_after, set_aside_among
from store.postgres import bulk
from store.postgres.database import sqlstate
from store.postgres.schema import PROJECTIONS_VERSION
from store.projections.batch import project

# SQLSTATE classes that say nothing of an entry: the connection, a conflict, resources, an operator, I/O.
_OF_THE_SERVER = ("08", "25", "40", "53", "55", "57", "58")
# A table, a column or a right is missing, so no other entry would fare better.
_OF_THE_TABLES = "42"

_STANDINGS = """
    SELECT name, (SELECT coalesce(max(version), 0) FROM projections_version) AS version,
           coalesce(seq, 0) AS position, head_seq, coalesce(skipped, 0) AS skipped, skipped_since
    FROM clusters LEFT JOIN projected ON cluster = name"""
_ADVANCE = """
    INSERT INTO projected AS old SELECT %(cluster)s, %(to)s, %(skipped)s, %(since)s
    FROM projections_version
    WHERE version = %(version)s
        AND %(start)s = coalesce((SELECT seq FROM projected WHERE cluster = %(cluster)s), 0)
    ON CONFLICT (cluster) DO UPDATE SET seq = excluded.seq, skipped = old.skipped + excluded.skipped,
        skipped_since = least(old.skipped_since, excluded.skipped_since)
    RETURNING seq"""

_log = structlog.get_logger()


class ProjectionState(NamedTuple):
    """How far one cluster's projections are."""

    version: int
    position: int
    head_seq: int
    # Entries up to `position` that could not be projected, and the earliest of their times.
    skipped: int
    skipped_since: datetime | None

    @property
    def behind(self) -> int:
        """How many entries the answers lack."""
        return abs(self.head_seq - self.position) + self.skipped

    @property
    def current(self) -> bool:
        return self.version == PROJECTIONS_VERSION and not self.behind


def standings(connection: Connection) -> dict[str, ProjectionState]:
    return {name: ProjectionState(*rest) for name, *rest in bulk.execute(connection, _STANDINGS)}


def behind_since(connection: Connection, cluster: str, standing: ProjectionState) -> datetime | None:
    """No entry that the projections lack was observed before this."""
    if not standing.behind:
        return None
    unread = (
        earliest_after(connection, cluster, standing.position)
        if standing.position < standing.head_seq
        else None
    )
    return min(filter(None, (standing.skipped_since, unread)), default=EPOCH)


def project_at_once(
    connection: Connection, cluster: str, entries: Sequence[JournalEntry], start: int, to: int
) -> bool:
    """All of the entries after position `start`, or none: the projections are elsewhere, or fail."""
    try:
        with connection.begin_nested():
            if in_step := _advance(connection, cluster, start, to):
                project(connection, cluster, entries)
            return in_step
    except Exception as error:
        if sqlstate(error).startswith(_OF_THE_SERVER):
            raise
        return False


def project_what_can_be(
    connection: Connection, cluster: str, stored: Sequence[StoredEntry], start: int, seconds: float = math.inf
) -> None:
    """Projects the journalled entries after position `start`, and leaves out each object that fails.

    When time is up, the position stays at the first entry that was not tried.
    """
    deadline, aside = time.monotonic() + seconds, set_aside_among(connection, cluster, stored)
    entries = [_decoded(each) for each in stored if each.seq not in aside]
    faulty: set[str] = set()
    skipped: list[datetime] = []
    done, size = 0, len(entries)
    while done < len(entries) and not (done and time.monotonic() > deadline):
        part = entries[done : done + size]
        sound = [each for each in part if identity(each.about) not in faulty] if faulty else part
        if error := _failure_of(connection, cluster, sound):
            if len(sound) == 1:
                faulty.add(identity(sound[0].about))
                _complain(error, cluster=cluster, entry=sound[0].seq, uid=sound[0].about.uid)
            size = max(1, len(part) // 2)
            continue
        if len(sound) < len(part):
            skipped += [each.observation.observed_at for each in part if identity(each.about) in faulty]
        done, size = done + len(part), size * 2
    to = entries[done].seq - 1 if done < len(entries) else stored[-1].seq
    _advance(connection, cluster, start, to, skipped)


def catch_up(connection: Connection, cluster: str, most: int, seconds: float) -> None:
    """A step towards the head, for a writer that holds the lock. No fault of a projection escapes it."""
    try:
        with connection.begin_nested():
            standing = standings(connection)[cluster]
            if standing.version != PROJECTIONS_VERSION:
                return
            if stored := after(connection, cluster, standing.position, most):
                project_what_can_be(connection, cluster, stored, standing.position, seconds)
    except Exception as error:
        if sqlstate(error).startswith(_OF_THE_SERVER):
            raise
        _complain(error, cluster=cluster)


def _decoded(stored: StoredEntry) -> JournalEntry:
    observation = codec.parse(stored.text)
    return JournalEntry(stored.seq, subject_of(observation), observation)


def _failure_of(connection: Connection, cluster: str, entries: Sequence[JournalEntry]) -> Exception | None:
    try:
        with connection.begin_nested():
            project(connection, cluster, entries)
    except Exception as error:
        if sqlstate(error).startswith((*_OF_THE_SERVER, _OF_THE_TABLES)):
            raise
        return error
    return None


def _advance(
    connection: Connection, cluster: str, start: int, to: int, skipped: Sequence[datetime] = ()
) -> bool:
    return bool(
        bulk.execute(
            connection,
            _ADVANCE,
            cluster=cluster,
            version=PROJECTIONS_VERSION,
            start=start,
            to=to,
            skipped=len(skipped),
            since=min(skipped, default=None),
        )
    )


def _complain(error: Exception, **what: object) -> None:
    # The error's own text could quote the object.
    where = traceback.extract_tb(error.__traceback__)[-1]
    _log.error(
        "journalled, but not projected, so answers are behind; report this, and rebuild once it is mended",
        error=f"{type(error).__name__} in {where.name}, line {where.lineno}",
        **what,
    )
