"""The tables that no rebuild can recreate. Only a migration changes them."""

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Index, LargeBinary, PrimaryKeyConstraint, Table
from sqlalchemy.dialects.postgresql import JSONB

from store.postgres.columns import String, Time, columns
from store.postgres.columns import metadata as metadata

# The row is the cluster's write lock, so journal order is commit order.
clusters = Table(
    "clusters",
    metadata,
    Column("name", String, primary_key=True),
    # The UID of the kube-system namespace, once a watcher has claimed the name.
    *columns(String, "identity?"),
    *columns(BigInteger, "head_seq"),
    *columns(LargeBinary, "head_link"),
)

# Entries that were dated later than they were recorded. They stay in the journal, and no answer uses them.
set_aside = Table(
    "set_aside",
    metadata,
    *columns(BigInteger, "seq"),
    *columns(Time, "observed_at"),
    *columns(String, "cluster"),
    PrimaryKeyConstraint("seq", "cluster"),
)

# The tail: entries that are not yet sealed.
# All but `link` and `body` can be derived from the body, and `verify` checks that they still match it.
journal = Table(
    "journal",
    metadata,
    *columns(BigInteger, "seq", "subject", "change"),
    *columns(Time, "observed_at"),
    *columns(String, "cluster"),
    *columns(LargeBinary, "link", "body"),
    PrimaryKeyConstraint("cluster", "seq"),
    Index(None, "subject", "change"),
)

# Sealed entries. See store.journal.blocks. A prune reads a `lasting` block only for another's sake.
blocks = Table(
    "blocks",
    metadata,
    *columns(BigInteger, "subject", "first_seq", "last_seq"),
    *columns(Time, "first_at", "last_at"),
    *columns(Boolean, "lasting"),
    *columns(String, "cluster"),
    *columns(LargeBinary, "steps", "changes", "links", "body"),
    PrimaryKeyConstraint("subject", "last_seq"),
    Index(None, "cluster", "lasting", "first_at"),
)

# See store.journal.pages.
pages = Table(
    "pages",
    metadata,
    *columns(BigInteger, "first_seq", "last_seq"),
    *columns(Time, "first_at", "last_at"),
    *columns(String, "cluster"),
    *columns(LargeBinary, "link", "subjects"),
    PrimaryKeyConstraint("cluster", "last_seq"),
)

# See store.journal.changes.
sealed_changes = Table("sealed_changes", metadata, *columns(BigInteger, "key", "seq"), Index(None, "key"))

# Objects that were pruned with no deletion on record. See history.lifecycle.retention.outlines.Retirement.
retired = Table(
    "retired",
    metadata,
    *columns(BigInteger, "subject"),
    *columns(Time, "before"),
    *columns(Boolean, "finished"),
    *columns(String, "cluster"),
    PrimaryKeyConstraint("subject"),
)

# The digests of pruned entries, end to end, so that the chain still verifies. `steps` lead from each
# position to the next, and `pruned_by` is the entry that records their pruning.
pruned = Table(
    "pruned",
    metadata,
    *columns(BigInteger, "first_seq", "pruned_by"),
    *columns(String, "cluster"),
    *columns(LargeBinary, "digests", "steps?"),
    PrimaryKeyConstraint("cluster", "first_seq"),
)


def _position() -> list[Column[Any]]:
    return [
        *columns(String, "cluster", "kind", "state", "detail", "api_version"),
        # The resourceVersion to resume from, by namespace ("" for all), and the filter that it holds for.
        *columns(JSONB, "cursors"),
        *columns(String, "scope"),
        # If the watch cannot resume, its span ends at `confirmed_at`, the last proof that it was alive.
        *columns(Time, "covered_from?", "covered_to?", "confirmed_at?", "updated_at"),
        # The life of etcd that the cursor is from, and the changes that would show a restore.
        *columns(BigInteger, "epoch?"),
        *columns(JSONB, "witnesses?"),
    ]


# Where each kind's watch stands. Its current span of coverage is here until it is journalled.
streams = Table("streams", metadata, *_position(), PrimaryKeyConstraint("cluster", "kind"))

# The same for a kind that is watched namespace by namespace. Its row in `streams` only sums these up.
namespace_streams = Table(
    "namespace_streams",
    metadata,
    *_position(),
    *columns(String, "namespace"),
    *columns(Time, "missed_until?"),
    PrimaryKeyConstraint("cluster", "kind", "namespace"),
)

# Which watcher may write each cluster.
leases = Table(
    "leases",
    metadata,
    Column("cluster", String, primary_key=True),
    *columns(String, "holder"),
    *columns(Time, "renewed_at"),
)

# How far each cluster's feed is. See store.queries.feed.log. A feed that nobody has read has no row.
feeds = Table(
    "feeds",
    metadata,
    Column("cluster", String, primary_key=True),
    *columns(BigInteger, "journal_seq", "archive_end", "live_end", "generation"),
    # The end of the record when it was first read.
    *columns(Time, "opened_at?", "published_at"),
    # After a rebuild, the last UID whose events have been compared with its timeline.
    *columns(String, "rechecked_to?"),
    *columns(LargeBinary, "salt"),
)

# What was sent of one life in one batch. `batch` is the position of the batch's last event.
feed = Table(
    "feed",
    metadata,
    *columns(BigInteger, "batch"),
    *columns(Time, "created_at", "first_at", "last_at"),
    *columns(String, "cluster", "uid", "kind", "namespace"),
    *columns(LargeBinary, "body"),
    Index(None, "batch", "cluster"),
    Index(None, "uid"),
)

# See store.queries.feed.forwarders.
forwarders = Table(
    "forwarders",
    metadata,
    Column("name", String, primary_key=True),
    *columns(String, "cursor?"),
    *columns(Time, "since", "caught_up_at"),
    *columns(Boolean, "lasting"),
)

# See api.access.sessions. Unlogged, so that no replica, base backup or archived WAL has them.
sessions = Table(
    "browser_sessions",
    metadata,
    *columns(LargeBinary, "id", "holder", "sealed"),
    *columns(Time, "expires_at"),
    PrimaryKeyConstraint("id"),
    prefixes=["UNLOGGED"],
)
