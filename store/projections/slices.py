"""Charges an elastic job once while two of its slices hold quota.

A change of one slice makes the rows of all anew, so what is cut here is never needed again.
"""

from collections import defaultdict
from collections.abc import Collection

from msgspec.structs import asdict
from sqlalchemy import Connection

from history.lifecycle.workload.intervals.slices import not_taken_over
from history.lifecycle.workload.rows import Charge
from history.times import NEVER, Period
from store.postgres import bulk, schema

_TAKEN_OVER = """
    SELECT old.uid, later.reserved_at, later.ended_at, held.ended_at AS held_until
    FROM objects old,
        LATERAL (SELECT * FROM attempts WHERE workload_uid = old.uid AND cluster = old.cluster OFFSET 0) held,
        LATERAL (SELECT * FROM objects WHERE owner_uid = old.owner_uid OFFSET 0) new,
        LATERAL (SELECT * FROM workloads WHERE uid = new.uid AND cluster = new.cluster OFFSET 0) slice,
        LATERAL (SELECT * FROM attempts WHERE workload_uid = new.uid AND cluster = new.cluster OFFSET 0) later
    WHERE old.uid = ANY(%(uids)s::text[]) AND old.cluster = %(cluster)s
        AND (new.cluster, new.namespace) = (old.cluster, old.namespace)
        AND slice.elastic AND new.uid <> old.uid
        AND (later.reserved_at, new.created_at, new.uid) > (held.reserved_at, old.created_at, old.uid)
        AND later.reserved_at < coalesce(held.ended_at, 'infinity')"""


def charge_slices_once(connection: Connection, cluster: str, uids: Collection[str]) -> None:
    """`uids` are slices whose rows have just been written."""
    taken_over: dict[str, list[Period]] = defaultdict(list)
    for row in bulk.execute(connection, _TAKEN_OVER, uids=uids, cluster=cluster) if uids else []:
        taken_over[row.uid].append((row.reserved_at, min(row.ended_at or NEVER, row.held_until or NEVER)))
    for table in (schema.charges, schema.unknown_charges):
        left = [
            asdict(piece) | {"cluster": cluster, "workload_uid": row.workload_uid}
            for row in bulk.delete(
                connection, cluster, list(taken_over), table.c.workload_uid, returning=True
            )
            for piece in not_taken_over(
                Charge(*(getattr(row, name) for name in Charge.__struct_fields__)),
                taken_over[row.workload_uid],
            )
        ]
        bulk.copy_rows(connection, table, left)
