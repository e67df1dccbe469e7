"""Projects `extents` and `spans`."""

from collections import defaultdict
from collections.abc import Sequence

from sqlalchemy import Connection

from history.journal.coverage import merge
from history.journal.observations import Pruning, Span
from history.times import Period
from store.journal.entries import JournalEntry
from store.postgres import bulk, schema


def project_coverage(connection: Connection, cluster: str, entries: Sequence[JournalEntry]) -> None:
    times, prunings = [], []
    spans: dict[tuple[bool, bool, str], list[Period]] = defaultdict(list)
    for entry in entries:
        observation = entry.observation
        seen = observation.object
        if isinstance(seen, Span):
            for kind in seen.kinds:
                spans[observation.source != "self", seen.filtered, kind].append((seen.start, seen.end))
        elif isinstance(seen, Pruning):
            prunings.append(seen.before)
        else:
            times.append(observation.observed_at)
    if spans:
        sql = "DELETE FROM spans WHERE cluster = %(cluster)s RETURNING *"
        for row in bulk.execute(connection, sql, cluster=cluster):
            spans[row.from_file, row.filtered, row.kind].append((row.started_at, row.ended_at))
        rows = [
            (*span, from_file, filtered, cluster, kind)
            for (from_file, filtered, kind), periods in spans.items()
            for span in merge(periods)
        ]
        bulk.copy_checked(connection, schema.spans, rows)
    bulk.execute(
        connection,
        """INSERT INTO extents AS old VALUES (%(cluster)s, %(first)s, %(last)s, %(pruned)s)
           ON CONFLICT (cluster) DO UPDATE SET first_at = least(old.first_at, excluded.first_at),
               last_at = greatest(old.last_at, excluded.last_at),
               pruned_before = greatest(old.pruned_before, excluded.pruned_before)""",
        cluster=cluster,
        first=min(times, default=None),
        last=max(times, default=None),
        pruned=max(prunings, default=None),
    )
