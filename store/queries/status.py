"""What is on record for each cluster and kind, and how current it is."""

from datetime import timedelta
from typing import Any

from sqlalchemy import Row, func, select

from history.contract.question import Query
from history.contract.record.status import ClusterStatus, KindStatus, NamespaceStatus, Status
from history.journal.coverage import ClusterCoverage
from store.postgres.tables import set_aside
from store.queries.reading.reader import Reader

# A watcher reports every few seconds. One that was killed cannot say that it stopped.
_SILENCE = timedelta(seconds=30)


def get_status(reader: Reader, query: Query) -> Status:
    misdated = select(set_aside.c.cluster, func.count(), func.max(set_aside.c.observed_at)).group_by(
        set_aside.c.cluster
    )
    aside = {cluster: (count, until) for cluster, count, until in reader.connection.execute(misdated)}
    found = []
    for cluster, record in reader.records.items():
        streams = {row.kind: row for row in reader.streams if row.cluster == cluster}
        kinds = [
            _kind(reader, record, kind, streams.get(kind))
            for kind in sorted({*streams, *record.watched, *record.imported})
        ]
        set_aside_count, set_aside_until = aside.get(cluster, (0, None))
        standing = reader.standings[cluster]
        found.append(
            ClusterStatus(
                cluster,
                standing.head_seq,
                record.first_at,
                record.horizon,
                record.pruned_before,
                kinds,
                set_aside_count,
                set_aside_until,
                projections_version=standing.version,
                projected_to=standing.position,
                unprojected=standing.behind,
            )
        )
    return Status(found)


def _kind(reader: Reader, record: ClusterCoverage, kind: str, stream: Row[Any] | None) -> KindStatus:
    spans = record.spans(kind)
    start, end = (spans[0][0], spans[-1][1]) if spans else (None, None)
    gaps = reader.shown(record.gaps([kind], start, end, reader.now)) if spans else []
    # Its namespaces begin and end a moment apart.
    gaps = [gap for gap in gaps if gap.reason not in ("before-recording", "after-recording")]
    if stream is None:
        was_dropped = kind not in record.imported and any(
            row.cluster == record.cluster for row in reader.streams
        )
        return KindStatus(kind, "stopped" if was_dropped else "imported", "", "", start, end, None, gaps)
    lag = max(0.0, (reader.now - end).total_seconds()) if end else None
    apart = [
        NamespaceStatus(row.namespace, _state(reader, row), row.detail, row.covered_to)
        for row in sorted(reader.namespace_streams, key=lambda each: each.namespace)
        if (row.cluster, row.kind) == (record.cluster, kind)
        and reader.knows_of(row.cluster, kind, row.namespace)
    ]
    return KindStatus(
        kind, _state(reader, stream), stream.detail, stream.api_version, start, end, lag, gaps, apart
    )


def _state(reader: Reader, stream: Row[Any]) -> str:
    silent = reader.now - stream.updated_at > _SILENCE
    return "stopped" if silent and stream.state != "absent" else str(stream.state)
