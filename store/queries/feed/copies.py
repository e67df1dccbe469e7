"""Tells a MultiKueue job's steps once to a reader of several clusters, as its timeline does.

Each cluster's feed is kept apart, as its rights are, so this depends on the reader.
"""

from collections.abc import Iterator, Sequence

from sqlalchemy import FromClause, select

from history.contract.question import several
from history.contract.record.feed import FeedQuery
from history.feed.corrections import Notice
from history.kubernetes.multikueue import ORIGIN
from history.kubernetes.objects import KUEUE
from history.lifecycle.timeline.whole_job import as_an_echo, as_entry_of_a_copy
from store.postgres import whole_job
from store.postgres.columns import Condition
from store.postgres.schema import evictions, workloads
from store.queries.jobs.once import echoed, has_copies, workloads_within
from store.queries.reading.reader import Reader, among


def tell_once(reader: Reader, query: FeedQuery, cluster: str, notices: Sequence[Notice]) -> None:
    """A step becomes an `event` if the same reader gets the other side's. A retraction stays as it is."""
    standing = [each for each in notices if not each.retracts]
    # Kueue's own labels differ between the sides.
    if not standing or KUEUE in (query.label_selector or "") or not has_copies(reader):
        return

    def scope(cause: FromClause) -> Iterator[Condition]:
        yield reader.visible(cause, "Workload")
        if query.cluster_queue:
            yield cause.c.cluster_queue == query.cluster_queue

    labelled = {each.step.subject.uid for each in standing if ORIGIN in each.step.labels}
    has_original = whole_job.has_original(
        workloads.c.cluster, workloads.c.uid, workloads_within(reader, several(query.cluster_queue))
    )
    found = select(workloads.c.uid).where(
        among(workloads.c.uid, labelled), workloads.c.cluster == cluster, has_original
    )
    copies = set(reader.connection.scalars(found)) if labelled else set()
    evicted = {each.step.object.uid for each in standing if each.step.type == "evicted"}
    chosen = among(evictions.c.victim_uid, evicted) & (evictions.c.cluster == cluster)
    echoes = {row.id: row.cause_in for row in (echoed(reader, chosen, scope) if evicted else ())}
    for notice in standing:
        if notice.step.eviction_id in echoes:
            notice.step = as_an_echo(notice.step, echoes[notice.step.eviction_id])
        elif notice.step.subject.uid in copies:
            notice.step = as_entry_of_a_copy(notice.step)
