"""The longest that a writer waits while a large store is migrated, rebuilt and pruned."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from uuid import uuid4

from bench.archives import LARGE, archive
from bench.rig import Cost, Rig, command, query, report
from bench.traffic import SPACING, START, traffic
from history.journal.chain import first_link
from history.journal.observations import Observation
from history.kubernetes.events import Event
from history.kubernetes.objects import Ref
from store.journal import codec
from store.journal.blocks import StoredEntry, change_key
from store.journal.entries import write_to_tail
from store.journal.parts import chain_parts, linked
from store.postgres.database import Database
from store.recording.recorder import record

_PAUSE_SECONDS = 0.05


def measure(rig: Rig) -> None:
    with archive(rig, LARGE) as (url, copies), closing(Database(url)) as database:
        middle = START + copies // 2 * SPACING
        _unseal(database)
        for name, arguments in {
            "`migrate`": ("migrate",),
            "`rebuild`": ("rebuild",),
            "`prune` of the older half": ("prune", "--yes", "--before", middle.isoformat()),
            "`prune` of five hours more": ("prune", "--yes", "--before", (middle + SPACING).isoformat()),
        }.items():
            cost, wait = _beside_a_writer(database, partial(command, *arguments, "--database-url", url))
            figures = f"{cost.seconds:.1f} s, {cost.peak_mib:.0f} MiB; a writer's longest wait {wait:.2f} s"
            report(f"{name}, {copies * traffic().workloads:,} Workloads", figures)


def _beside_a_writer(database: Database, work: Callable[[], Cost]) -> tuple[Cost, float]:
    """The writer commits as the watcher does, a change at a time, and its slowest commit counts."""
    longest = 0.0
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        while not working.done():
            now, began = datetime.now(UTC), time.perf_counter()
            event = Event(str(uuid4()), Ref("Pod", "bench", "writer", str(uuid4())), now)
            record(database, "default", [Observation("watch", now, event)])
            longest = max(longest, time.perf_counter() - began)
            time.sleep(_PAUSE_SECONDS)
        return working.result(), longest


def _unseal(database: Database) -> None:
    """Gives `migrate` the work that a store of release 0.1 would: every entry a row, and old projections."""
    with database.reading() as reading, database.writing() as writing:
        parts = linked(chain_parts(reading, "default"), first_link("default"))
        write_to_tail(
            writing, "default", (_as_a_row(each) for each in parts if isinstance(each, StoredEntry))
        )
    query(
        database.url,
        """SET session_replication_role = replica; TRUNCATE blocks, pages, sealed_changes;
           UPDATE projections_version SET version = 1; UPDATE alembic_version SET version_num = '0001'""",
    )


def _as_a_row(entry: StoredEntry) -> StoredEntry:
    _, change = codec.keys_of("default", codec.parse(entry.text))
    return entry._replace(change=change_key(change), dated=entry.observed_at)
