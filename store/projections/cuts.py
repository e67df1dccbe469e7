"""Keeps the cuts of long lives, and clears the rows that are made again from one."""

from collections.abc import Mapping
from typing import Any

import msgspec
from sqlalchemy import Connection

from history.lifecycle.cuts import Cut
from history.lifecycle.workload.fold import Carry
from store.postgres import bulk, schema

decode_cut = msgspec.json.Decoder(Cut).decode
decode_carry = msgspec.json.Decoder(Carry).decode

_STILL_OPEN = "coalesce(ended_at, 'infinity') > until"
_OF_WORKLOADS = (
    *(
        (table.name, "workload_uid", _STILL_OPEN)
        for table in schema.WORKLOAD_PARTS
        if table is not schema.waits
    ),
    ("waits", "workload_uid", "coalesce(ended_at, 'infinity') >= waits_from"),
    ("evictions", "victim_uid", "at > until"),
    ("workloads", "uid", "true"),
    ("cuts", "uid", "true"),
)
_OF_OBJECTS = (
    ("revisions", "uid", "number >= open_number"),
    ("job_revisions", "uid", "ended_at > open_since"),
)


def cut_row(cluster: str, uid: str, cut: Cut, carry: Carry | None = None) -> dict[str, Any]:
    encode = msgspec.json.encode
    return {"cluster": cluster, "uid": uid, "cut": encode(cut), "carry": carry and encode(carry)}


def clear_revisions_after(connection: Connection, cluster: str, cuts: Mapping[str, Cut]) -> None:
    bounds = """unnest(%(uids)s::text[], %(numbers)s::int[], %(times)s::timestamptz[])
        AS bounds (who, open_number, open_since)"""
    if cuts:
        bulk.execute(
            connection,
            _deletions(_OF_OBJECTS, bounds),
            cluster=cluster,
            uids=cuts,
            numbers=[each.revision.number if each.revision else 0 for each in cuts.values()],
            times=[each.job_revision_since for each in cuts.values()],
        )


def clear_workloads_after(connection: Connection, cluster: str, carries: Mapping[str, Carry]) -> None:
    """Leaves the rows that `Rows.then` keeps."""
    bounds = """unnest(%(uids)s::text[], %(times)s::timestamptz[], %(waits)s::timestamptz[])
        AS bounds (who, until, waits_from)"""
    if carries:
        bulk.execute(
            connection,
            _deletions(_OF_WORKLOADS, bounds),
            cluster=cluster,
            uids=carries,
            times=[each.until for each in carries.values()],
            waits=[each.waits_from for each in carries.values()],
        )


def _deletions(tables: tuple[tuple[str, str, str], ...], bounds: str) -> str:
    steps = (
        f"""cleared_{table} AS (DELETE FROM {table} USING {bounds}
                WHERE {key} = who COLLATE "C" AND cluster = %(cluster)s AND {condition})"""
        for table, key, condition in tables
    )
    return f"WITH {', '.join(steps)} SELECT"
