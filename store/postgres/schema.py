"""The projection tables, which are made from the journal. No migration changes them: they are built anew.

Lookup indexes lead with the selective column, not the cluster: an index that starts with the cluster
looks cheap to the planner while a new table has no statistics, and makes a first import quadratic.
"""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    ARRAY,
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    Double,
    FromClause,
    Index,
    Integer,
    LargeBinary,
    PrimaryKeyConstraint,
    Table,
    and_,
    cast,
    func,
    literal_column,
    or_,
    text,
    true,
)
from sqlalchemy.dialects.postgresql import JSONB

from history.times import TICK
from store.postgres.columns import String, Time, columns, metadata

# Raise it in each release that changes these tables, views.sql, what the projections write or a verdict.
# `migrate` then builds them anew.
PROJECTIONS_VERSION = 2


def _bounds(table: str) -> str:
    """A range that leaves out its end is empty for a period of no length, and some tables need those."""
    return "'[]'" if table in ("waits", "pods", "workloads") else "'[)'"


def _period_index(table: str, start: str = "started_at", **options: Any) -> Index:
    period = text(f"tstzrange({start}, ended_at, {_bounds(table)}::text)")
    return Index(f"{table}_period", period, postgresql_using="gist", **options)


def overlaps(
    table: Table, since: datetime | None, until: datetime | None, start: str = "started_at"
) -> ColumnElement[bool]:
    """Rows whose period touches the window, ends included, in the form that the period index serves."""
    window = func.tstzrange(cast(since and since - TICK, Time), cast(until, Time), literal_column("'[]'"))
    period = func.tstzrange(table.c[start], table.c.ended_at, literal_column(_bounds(table.name)))
    return period.bool_op("&&")(window)


def within(moment: ColumnElement[Any], since: datetime | None, until: datetime | None) -> ColumnElement[bool]:
    """A window includes its start and not its end. An open side has no bound."""
    return and_(true(), *([moment >= since] if since else []), *([moment < until] if until else []))


def shares_time(
    start: ColumnElement[Any], end: ColumnElement[Any], since: datetime | None, until: datetime | None
) -> ColumnElement[bool]:
    """Whether a period has any time in the window. One of no length is a moment."""
    reaches = or_(end.is_(None), end > since, start >= since) if since else true()
    return and_(within(start, None, until), reaches)


def during(
    table: Table, since: datetime | None, until: datetime | None, start: str = "started_at"
) -> ColumnElement[bool]:
    """`shares_time`, through the table's period index."""
    return overlaps(table, since, until, start) & shares_time(table.c[start], table.c.ended_at, since, until)


def holds_at(table: Table, moment: datetime, start: str = "started_at") -> ColumnElement[bool]:
    """A period holds from its start up to, but not at, its end."""
    not_over = table.c.ended_at.is_(None) | (table.c.ended_at > moment)
    return overlaps(table, moment, moment, start) & not_over


def has_labels(table: FromClause) -> ColumnElement[bool]:
    """The index of labels serves only a statement that says this."""
    return table.c.labels != literal_column("'{}'::jsonb")


projections_version = Table("projections_version", metadata, *columns(Integer, "version"))

# How far into each cluster's journal the projections are, and the entries before that which they lack.
projected = Table(
    "projected",
    metadata,
    Column("cluster", String, primary_key=True),
    *columns(BigInteger, "seq", "skipped"),
    *columns(Time, "skipped_since?"),
)

# The first and last observation of each cluster, and how far back its history was pruned.
extents = Table(
    "extents",
    metadata,
    Column("cluster", String, primary_key=True),
    *columns(Time, "first_at?", "last_at?", "pruned_before?"),
    # The end of the last span of Workloads.
    *columns(Time, "workloads_watched_to?"),
    # A hash of its rows in `spans`. See store.queries.reading.coverage.
    *columns(BigInteger, "spans_mark?"),
)

# Journalled coverage, merged where it overlaps.
spans = Table(
    "spans",
    metadata,
    *columns(Time, "started_at", "ended_at"),
    *columns(Boolean, "from_file", "filtered", "missed"),
    *columns(String, "cluster", "kind", "namespace", "namespace_filter"),
)


def hour_of(column: str) -> str:
    """An index stores a key that many rows share only once, so one by the hour takes few bytes for each."""
    return f"date_bin('1 hour'::interval, {column}, '2000-01-01 00:00:00+00'::timestamptz)"


LONG_EVENT = "last_at - first_at > '1 hour'::interval"

# One row for each Event. `subject` and `seq` find its newest entry in the journal, which has the message.
events = Table(
    "events",
    metadata,
    *columns(BigInteger, "id", "subject", "seq"),
    # The subject of another object that the message names.
    *columns(BigInteger, "mentions?"),
    *columns(Time, "first_at", "last_at"),
    *columns(Integer, "count"),
    *columns(String, "cluster", "kind", "namespace", "name", "reason", "node"),
    PrimaryKeyConstraint("id"),
    Index(None, "name"),
    Index(None, "mentions", postgresql_where=text("mentions IS NOT NULL")),
    Index("events_by_hour", text(hour_of("first_at")), text("lower(reason)"), "kind", "namespace"),
    Index("events_node", "node", text(hour_of("first_at")), postgresql_where=text("node <> ''")),
    Index("events_long", "last_at", postgresql_where=text(LONG_EVENT)),
)

# A name, cut after every third character. See store.queries.workloads.search.
NAME_PIECES = (
    r"string_to_array(regexp_replace(lower(name), '(...)'::text, '\1 '::text, 'g'::text), ' '::text)"
)

objects = Table(
    "objects",
    metadata,
    *columns(Time, "created_at", "deleted_at?", "ended_at?"),
    # See history.lifecycle.unchanged.
    *columns(BigInteger, "essence", "essence_version"),
    # False if it is known only from Events or logs.
    *columns(Boolean, "resolved"),
    *columns(String, "cluster", "uid", "api_version", "kind", "namespace", "name", "outcome?"),
    *columns(String, "owner_uid?", "owner_api_version?", "owner_kind?", "owner_name?"),
    *columns(JSONB, "labels", "annotations"),
    PrimaryKeyConstraint("uid", "cluster"),
    Index(None, "name"),
    Index(None, "owner_uid", postgresql_where=text("owner_uid IS NOT NULL")),
    Index(None, "owner_name", postgresql_where=text("owner_name IS NOT NULL")),
    Index(None, "namespace"),
    Index(
        None,
        "labels",
        postgresql_using="gin",
        postgresql_where=text("labels <> '{}'::jsonb"),
        postgresql_with={"gin_pending_list_limit": 256},
    ),
    Index("objects_live", "kind", postgresql_where=text("deleted_at IS NULL AND resolved")),
    Index(
        "objects_name_pieces",
        text(NAME_PIECES),
        postgresql_using="gin",
        postgresql_where=text("kind = 'Workload'"),
        # In kB. Each search reads all that is pending.
        postgresql_with={"gin_pending_list_limit": 64},
    ),
)

pods = Table(
    "pods",
    metadata,
    *columns(Time, "created_at", "unschedulable_at?", "scheduled_at?", "running_at?", "ended_at?"),
    *columns(Time, "unknown_since?"),
    *columns(BigInteger, "priority?"),
    *columns(Boolean, "end_inferred"),
    *columns(String, "cluster", "uid", "namespace", "state", "node?", "workload_name?", "workload_uid?"),
    *columns(JSONB, "requests"),
    # Of trouble, from every status that it has had, in lower case.
    *columns(ARRAY(String), "reasons"),
    PrimaryKeyConstraint("uid", "cluster"),
    Index(None, "created_at"),
    Index(None, "node"),
    Index(None, "reasons", postgresql_using="gin", postgresql_where=text("reasons <> '{}'")),
    Index(None, "workload_name", postgresql_where=text("workload_name IS NOT NULL")),
    Index(None, "workload_uid", postgresql_where=text("workload_uid IS NOT NULL")),
    Index("pods_running", "workload_uid", postgresql_where=text("state = 'running'")),
    Index(None, "unschedulable_at", postgresql_where=text("state = 'unschedulable'")),
    Index(None, "unknown_since", postgresql_where=text("unknown_since IS NOT NULL")),
    Index("pods_end_inferred", "ended_at", postgresql_where=text("end_inferred")),
    _period_index("pods", "scheduled_at", postgresql_where=text("scheduled_at IS NOT NULL")),
)

workloads = Table(
    "workloads",
    metadata,
    *columns(Time, "created_at", "ended_at?", "state_since"),
    *columns(BigInteger, "priority?"),
    *columns(Integer, "attempt_count", "eviction_count", "pod_count"),
    *columns(Boolean, "elastic", "pod_group"),
    *columns(String, "cluster", "uid", "namespace", "state", "cause", "outcome?"),
    *columns(String, "local_queue", "cluster_queue", "priority_class"),
    # See history.lifecycle.workload.flavors.
    *columns(ARRAY(String), "usable_flavors"),
    *columns(JSONB, "requests"),
    PrimaryKeyConstraint("uid", "cluster"),
    Index(None, "created_at"),
    Index(None, "namespace", "created_at"),
    Index(None, "state", "created_at", postgresql_where=text("state <> ALL ('{finished,deleted}'::text[])")),
)

# One row for each reservation of quota.
attempts = Table(
    "attempts",
    metadata,
    *columns(Time, "queued_at", "reserved_at", "admitted_at?", "running_at?", "ended_at?"),
    *columns(Integer, "number"),
    *columns(Boolean, "inferred"),
    *columns(String, "cluster", "workload_uid", "cluster_queue", "ending?", "reason"),
    *columns(ARRAY(String), "flavors", "nodes"),
    *columns(Double, "wait_seconds?"),
    Index(None, "workload_uid"),
    Index(None, "reserved_at"),
)

# A Workload's states, end to end, until it finishes or is deleted.
phases = Table(
    "phases",
    metadata,
    *columns(Time, "started_at", "ended_at?"),
    *columns(String, "cluster", "workload_uid", "cluster_queue", "state", "cause"),
    *columns(Time, "explained_at?"),
    # Its parent stands for it wherever Workloads are counted.
    *columns(Boolean, "variant"),
    Index(None, "workload_uid"),
    Index(None, "cluster_queue"),
    Index("phases_unknown", "started_at", postgresql_where=text("state = 'unknown'")),
    _period_index("phases"),
)

# From entering the queue to admission, or to giving up.
waits = Table(
    "waits",
    metadata,
    *columns(Time, "started_at", "ended_at?", "running_at?"),
    *columns(String, "cluster", "workload_uid", "cluster_queue", "outcome", "cause"),
    Index(None, "workload_uid"),
    _period_index("waits"),
)


def _charges(name: str) -> Table:
    return Table(
        name,
        metadata,
        *columns(Time, "started_at", "ended_at?", "running_from?", "running_to?"),
        *columns(Double, "amount"),
        *columns(String, "cluster", "workload_uid", "cluster_queue", "flavor", "resource"),
        Index(None, "workload_uid"),
        _period_index(name),
    )


# Quota held. Some Pod ran from `running_from` to `running_to` (null: still), and in no other part.
charges = _charges("charges")
# The most that may have been held besides, in a gap of the record.
unknown_charges = _charges("unknown_charges")

evictions = Table(
    "evictions",
    metadata,
    *columns(Time, "at", "not_before?"),
    *columns(Integer, "attempt?"),
    *columns(BigInteger, "victim_priority?", "preemptor_priority?"),
    *columns(Boolean, "inferred", "preemption"),
    *columns(String, "cluster", "id", "victim_uid", "namespace", "by", "reason", "message", "actor?"),
    *columns(String, "cluster_queue?", "preemption_reason?", "preemptor_path?", "victim_path?"),
    *columns(String, "preemptor_uid?", "preemptor_job_uid?", "preemptor_namespace?", "preemptor_name?"),
    *columns(ARRAY(String), "nodes"),
    Index(None, "victim_uid"),
    Index(None, "at"),
    Index(None, "preemptor_uid"),
    Index(None, "cluster_queue"),
    Index(None, "nodes", postgresql_using="gin", postgresql_with={"gin_pending_list_limit": 64}),
    Index("evictions_reason", text("lower(reason)")),
    Index("evictions_preemption_reason", text("lower(preemption_reason)")),
    Index("evictions_of_pods", "at", postgresql_where=text("by <> 'kueue'")),
)

# Kueue's preemptions on record.
preemption_counts = Table(
    "preemption_counts",
    metadata,
    *columns(BigInteger, "count"),
    *columns(String, "cluster", "preemptor_queue", "victim_queue", "reason"),
    PrimaryKeyConstraint("cluster", "preemptor_queue", "victim_queue", "reason"),
)

# What a queue, Node, volume or setting was, from one edit to the next.
revisions = Table(
    "revisions",
    metadata,
    *columns(Time, "started_at", "ended_at?"),
    *columns(Integer, "number"),
    *columns(Boolean, "inferred"),
    *columns(String, "cluster", "uid", "kind", "namespace", "name", "manager", "actor?"),
    *columns(JSONB, "spec", "labels", "annotations", "conditions"),
    Index(None, "uid", "number"),
    Index(None, "kind", "namespace", "name"),
    Index(None, "started_at"),
    Index(None, "ended_at"),
    _period_index("revisions"),
)

# See history.lifecycle.jobs. Only a Workload or owner that was edited has rows.
job_revisions = Table(
    "job_revisions",
    metadata,
    *columns(Time, "started_at", "ended_at"),
    *columns(BigInteger, "priority?"),
    *columns(Integer, "pod_count"),
    *columns(String, "cluster", "uid", "priority_class", "local_queue"),
    *columns(JSONB, "labels", "annotations", "requests"),
    Index(None, "uid"),
)

# Where the fold of a long life goes on from. See history.lifecycle.cuts. A Workload's has a `carry`.
cuts = Table(
    "cuts",
    metadata,
    *columns(String, "cluster", "uid"),
    *columns(LargeBinary, "cut", "carry?"),
    PrimaryKeyConstraint("uid", "cluster"),
)

# What `judge` stored, and for which stretches of time. See store.queries.verdicts.stored.
verdicts = Table(
    "verdicts",
    metadata,
    *columns(Time, "at"),
    *columns(BigInteger, "key"),
    *columns(Boolean, "preemption"),
    *columns(String, "cluster", "cluster_queue", "verdict"),
    Index(None, "at"),
)
judged = Table(
    "judged",
    metadata,
    *columns(Time, "started_at", "ended_at"),
    *columns(BigInteger, "position", "fingerprint", "coverage"),
    *columns(String, "cluster"),
    # The details of its verdicts. Postgres compresses them well, as they are together.
    *columns(LargeBinary, "admissions", "preemptions"),
)

WORKLOAD_PARTS = (attempts, phases, waits, charges, unknown_charges)
# The same journal gives the same rows, however it arrived.
DETERMINED = (
    extents,
    spans,
    events,
    objects,
    pods,
    workloads,
    *WORKLOAD_PARTS,
    evictions,
    preemption_counts,
    revisions,
    job_revisions,
)
PROJECTIONS = (*DETERMINED, cuts)
# The columns that say which object a row belongs to. Its rows go when it is pruned.
OBJECT_KEYS = (
    *(table.c.uid for table in (objects, pods, workloads, revisions, job_revisions, cuts)),
    *(table.c.workload_uid for table in WORKLOAD_PARTS),
    evictions.c.victim_uid,
)
