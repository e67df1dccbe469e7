"""Which watcher may write a cluster's history: a lease, checked in every transaction that writes."""

import secrets
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, select, update

from history.errors import HistoryError
from store.journal.entries import lock_head
from store.postgres import bulk
from store.postgres.database import REVISION, Database, SchemaError, translated_errors
from store.postgres.silence import impatiently
from store.postgres.tables import clusters
from store.recording.offers import Offer
from store.recording.recorder import record_offers
from store.recording.streams import Position, load_positions, save_positions

_LEASE_SECONDS = 10
# A holder with no session left has most likely died, so its lease ends sooner.
_ORPHANED_LEASE_SECONDS = 2

_ACQUIRE = """
    WITH former AS (SELECT holder FROM leases WHERE cluster = %(cluster)s)
    INSERT INTO leases AS lease VALUES (%(cluster)s, %(holder)s, now())
    ON CONFLICT (cluster) DO UPDATE SET holder = excluded.holder, renewed_at = excluded.renewed_at
    WHERE lease.holder = %(own)s OR extract(epoch FROM now() - lease.renewed_at) > CASE
        WHEN EXISTS (SELECT FROM pg_stat_activity WHERE application_name = lease.holder) THEN %(seconds)s
        ELSE %(orphaned_seconds)s END
    RETURNING (SELECT holder FROM former)"""

# A frozen or cut-off leader could hold the cluster's write lock for hours.
_END_TRANSACTIONS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = %(holder)s AND usename = current_user AND pid <> pg_backend_pid()
        AND (backend_xid IS NOT NULL OR wait_event_type = 'Lock')"""


class DeposedError(Exception):
    """This watcher may no longer write, and what it holds in memory no longer counts."""


class Term:
    """One unbroken time as the leader. The holder's name is also that of its database sessions.

    A `Committer` records with a copy, so it holds only plain values.
    """

    def __init__(self, cluster: str) -> None:
        self.cluster = cluster
        self.holder = f"kueue-history watcher {secrets.token_hex(8)}"
        self._head_seq = 0
        self._may_have_left_a_transaction = False

    def record(self, database: Database, batch: Sequence[Offer], positions: Sequence[Position]) -> int:
        """Commits a batch with its cursors, if the lease still holds. Returns how many entries were new."""

        def within(connection: Connection) -> None:
            self._fence(connection)
            save_positions(connection, self.cluster, positions)

        with impatiently():
            if self._may_have_left_a_transaction:
                with database.writing() as connection:
                    bulk.execute(connection, _END_TRANSACTIONS, holder=self.holder)
            self._may_have_left_a_transaction = True
            new = record_offers(self.cluster, database, batch, within).new
            self._may_have_left_a_transaction = False
        self._head_seq += new
        return new

    def positions(self, database: Database) -> list[Position]:
        """Read as a writer, since a former primary has cursors past commits that its successor lacks."""
        with impatiently(), database.writing() as connection:
            lock_head(connection, self.cluster)
            self._fence(connection)
            return load_positions(connection, self.cluster)

    def _fence(self, connection: Connection) -> None:
        """Call it with the cluster's write lock held."""
        sql = """SELECT head_seq, version_num, set_config('application_name', %(holder)s, false)
                 FROM leases JOIN clusters ON name = cluster, alembic_version
                 WHERE cluster = %(cluster)s AND holder = %(holder)s"""
        rows = bulk.execute(connection, sql, cluster=self.cluster, holder=self.holder)
        if not rows:
            raise DeposedError("another watcher has taken over")
        if rows[0].version_num != REVISION:
            raise SchemaError("another release has migrated the database; upgrade this watcher")
        if rows[0].head_seq < self._head_seq:
            raise DeposedError("the database has lost commits, as after a failover")
        self._head_seq = rows[0].head_seq


class Lease:
    """Keeps a connection of its own, so use it from one thread."""

    def __init__(self, database: Database, cluster: str) -> None:
        self._database, self._cluster = database, cluster
        self._connection: Connection | None = None
        self._holder = ""

    def acquire(self) -> Term | None:
        term = Term(self._cluster)
        rows = self._execute(
            _ACQUIRE,
            holder=term.holder,
            own=self._holder,
            seconds=_LEASE_SECONDS,
            orphaned_seconds=_ORPHANED_LEASE_SECONDS,
        )
        if not rows:
            return None
        self._holder = term.holder
        self._execute(_END_TRANSACTIONS, holder=rows[0].holder)
        return term

    def hold(self, term: Term, *, renew: bool) -> None:
        sql = """UPDATE leases SET renewed_at = CASE WHEN %(renew)s THEN now() ELSE renewed_at END
                 WHERE cluster = %(cluster)s AND holder = %(holder)s
                 RETURNING set_config('application_name', holder, false)"""
        if not self._execute(sql, holder=term.holder, renew=renew):
            raise DeposedError("another watcher has taken over")

    def release(self) -> None:
        """Lets a standby take over at once. If Postgres is down, the lease lapses instead."""
        if self._holder and self._connection:
            with suppress(HistoryError):
                sql = "DELETE FROM leases WHERE cluster = %(cluster)s AND holder = %(holder)s"
                self._execute(sql, holder=self._holder)
                self._execute(_END_TRANSACTIONS, holder=self._holder)
        self._disconnect()

    def _execute(self, sql: str, **parameters: Any) -> list[Any]:
        try:
            with impatiently(_LEASE_SECONDS), translated_errors():
                if self._connection is None:
                    # With no transaction to leave open, a frozen process cannot keep the lease locked.
                    self._connection = self._database.engine.connect()
                    self._connection.execution_options(isolation_level="AUTOCOMMIT")
                with self._database.following_failovers(self._connection):
                    return bulk.execute(self._connection, sql, cluster=self._cluster, **parameters)
        except HistoryError:
            self._disconnect()
            raise

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.invalidate()
            self._connection.close()
        self._connection = None


def claim_name(database: Database, cluster: str, identity: str) -> None:
    """Binds the name to the cluster whose kube-system namespace has this UID, unless another has it."""
    owner = select(clusters.c.identity).where(clusters.c.name == cluster)
    with impatiently(), database.writing() as connection:
        if connection.scalar(owner) is None:
            lock_head(connection, cluster)
            unclaimed = update(clusters).where(clusters.c.name == cluster, clusters.c.identity.is_(None))
            connection.execute(unclaimed.values(identity=identity))
        found = connection.scalar(owner)
    if found != identity:
        raise HistoryError(
            f"the name {cluster!r} belongs to a different cluster (its kube-system has the UID {found}, "
            f"and this one's {identity}): check --context, or give this one a name of its own with --cluster"
        )
