"""Reading the journal, and the head that its writers take turns on."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection

from history.errors import NotFoundError
from history.journal.chain import Head, first_link
from history.journal.observations import Observation
from history.kubernetes.objects import Ref
from history.times import EPOCH
from store.journal import codec
from store.postgres import bulk

END = 2**63 - 1
# A condition on `journal`.
COUNTED = "(journal.seq, journal.cluster) NOT IN (SELECT seq, cluster FROM set_aside)"


class JournalEntry(NamedTuple):
    seq: int
    about: Ref
    observation: Observation


class StoredEntry(NamedTuple):
    seq: int
    subject: int
    change: int
    observed_at: datetime
    link: bytes
    body: bytes


def heads(connection: Connection, cluster: str | None = None) -> dict[str, Head]:
    """Of one cluster, which must be on record, or of all."""
    rows = bulk.execute(connection, "SELECT name, head_seq, head_link FROM clusters ORDER BY name")
    found = {name: Head(seq, link) for name, seq, link in rows}
    if cluster and cluster not in found:
        raise NotFoundError(f"no cluster is recorded as {cluster!r}; there are: {', '.join(found) or 'none'}")
    return {cluster: found[cluster]} if cluster else found


def plan_by_key(connection: Connection, on: bool = True) -> None:
    """For reads by key, as all of a writer's are. Without fresh statistics the planner would scan or hash."""
    settings = (f"SET LOCAL enable_{plan} = {not on}" for plan in ("seqscan", "hashjoin", "mergejoin"))
    connection.exec_driver_sql("; ".join(settings))


def lock_head(connection: Connection, cluster: str) -> Head:
    """Take the cluster's write lock until the transaction ends."""
    plan_by_key(connection)
    locking = "SELECT head_seq, head_link FROM clusters WHERE name = %(cluster)s FOR UPDATE"
    if not (rows := bulk.execute(connection, locking, cluster=cluster)):
        bulk.execute(
            connection,
            """INSERT INTO clusters (name, head_seq, head_link) VALUES (%(cluster)s, 0, %(link)s)
               ON CONFLICT DO NOTHING""",
            cluster=cluster,
            link=first_link(cluster),
        )
        rows = bulk.execute(connection, locking, cluster=cluster)
    return Head(*rows[0])


def move_head(connection: Connection, cluster: str, head: Head) -> None:
    bulk.execute(
        connection,
        "UPDATE clusters SET head_seq = %(seq)s, head_link = %(link)s WHERE name = %(cluster)s",
        cluster=cluster,
        seq=head.seq,
        link=head.link,
    )


def observations_about(
    connection: Connection, subjects: Collection[int], before: int = END, since: datetime = EPOCH
) -> dict[int, list[Observation]]:
    """What was observed of these subjects from `since` on, in no order. Nothing older is decoded."""
    found = defaultdict(list)
    if subjects:
        sql = f"""SELECT subject, body FROM journal
                 WHERE subject = ANY(%(subjects)s::bigint[]) AND seq + 0 < %(before)s
                     AND observed_at >= %(since)s AND {COUNTED}"""
        for subject, body in bulk.execute(connection, sql, subjects=subjects, before=before, since=since):
            found[subject].append(codec.read(body))
    return found


def events_mentioning(
    connection: Connection, subjects: Collection[int], before: int = END, since: datetime = EPOCH
) -> dict[int, list[Observation]]:
    """Events about other objects whose messages name these subjects, last repeated from `since` on."""
    found = defaultdict(list)
    if subjects:
        sql = """SELECT mentions,
                        (SELECT body FROM journal WHERE cluster = events.cluster AND seq = events.seq)
                 FROM events WHERE mentions = ANY(%(subjects)s::bigint[]) AND seq < %(before)s
                     AND last_at >= %(since)s"""
        for subject, body in bulk.execute(connection, sql, subjects=subjects, before=before, since=since):
            found[subject].append(codec.read(body))
    return found


def after(
    connection: Connection, cluster: str, seq: int, limit: int, before: datetime | None = None
) -> list[StoredEntry]:
    rows = bulk.execute(
        connection,
        """SELECT seq, subject, change, observed_at, link, body FROM journal
           WHERE cluster = %(cluster)s AND seq > %(seq)s
               AND observed_at < coalesce(%(before)s::timestamptz, 'infinity')
           ORDER BY seq LIMIT %(limit)s""",
        before=before,
        cluster=cluster,
        seq=seq,
        limit=limit,
    )
    return [StoredEntry(*row) for row in rows]


def batches(
    connection: Connection, cluster: str, size: int = 10_000, before: datetime | None = None
) -> Iterator[list[StoredEntry]]:
    """A cluster's entries, or those observed `before` a moment, in order and in bounded memory."""
    seq = -END
    while batch := after(connection, cluster, seq, size, before):
        yield batch
        seq = batch[-1].seq


def set_aside_positions(connection: Connection, cluster: str, entries: Sequence[StoredEntry]) -> set[int]:
    """Of these entries, which are in order."""
    sql = "SELECT seq FROM set_aside WHERE seq BETWEEN %(first)s AND %(last)s AND cluster = %(cluster)s"
    rows = bulk.execute(connection, sql, cluster=cluster, first=entries[0].seq, last=entries[-1].seq)
    return {seq for (seq,) in rows}
