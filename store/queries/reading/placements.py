"""A Workload's moves in a topology, with the names that its Nodes' labels give the domains."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.dialects.postgresql import distinct_on

from history.kubernetes.objects import Workload
from history.lifecycle.life import Version
from history.lifecycle.workload.topology import Reassignment, moves_in
from store.postgres.schema import revisions
from store.queries.reading.reader import Reader, among


def moves_of(reader: Reader, cluster: str, versions: Iterable[Version[Workload]]) -> list[Reassignment]:
    def labels_of(names: Iterable[str], at: datetime) -> Mapping[str, Mapping[str, str]]:
        if not reader.access.everywhere(cluster, "Node"):
            return {}
        own = revisions.c
        latest = (
            select(own.name, own.labels)
            .where(own.kind == "Node", own.namespace == "", among(own.name, names))
            .where(own.cluster == cluster, own.started_at <= at)
            .ext(distinct_on(own.name))
            .order_by(own.name, own.started_at.desc(), own.number.desc())
        )
        return {row.name: row.labels for row in reader.rows(latest)}

    return list(moves_in(versions, labels_of))
