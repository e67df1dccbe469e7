"""The design to beat: each change parsed whole, and inserted whole as jsonb in a transaction of its own."""

import json
import time
from functools import cache
from typing import NamedTuple

import psycopg
from psycopg.types.json import Jsonb

from bench.rig import query, report
from bench.traffic import traffic
from tests.support.postgres import scratch_database

_COPIES = 2
_TABLE = """
    CREATE TABLE changes (
        uid text, resource_version text, kind text, namespace text, name text, type text,
        observed_at timestamptz, object jsonb, PRIMARY KEY (uid, resource_version));
    CREATE INDEX ON changes (namespace, name)"""
_INSERT = "INSERT INTO changes VALUES (%s, %s, %s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING"


class Baseline(NamedTuple):
    changes_per_second: float
    kb_per_workload: float


@cache
def baseline(server_url: str) -> Baseline:
    lines = [line for copy in range(_COPIES) for line in traffic().lines(copy).splitlines()]
    with scratch_database(server_url) as url, psycopg.connect(url, autocommit=True) as connection:
        connection.execute(_TABLE)
        began = time.perf_counter()
        for line in lines:
            change = json.loads(line)
            whole, metadata = change["object"], change["object"]["metadata"]
            names = (
                metadata["uid"],
                metadata["resourceVersion"],
                whole["kind"],
                metadata.get("namespace"),
                metadata["name"],
            )
            connection.execute(_INSERT, (*names, change["type"], change["observedAt"], Jsonb(whole)))
        rate = len(lines) / (time.perf_counter() - began)
        found = Baseline(rate, kb_on_disk(url) / (_COPIES * traffic().workloads))
    report("Baseline", f"{rate:,.0f} changes/s, {found.kb_per_workload:.1f} KB a Workload")
    return found


def kb_on_disk(url: str) -> float:
    """All tables and indexes as they stand, with no vacuum."""
    sql = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
    return float(query(url, sql)[0][0]) / 1000
