"""Brings every projection up to date with a batch of new entries.

An object's rows are a function of its life and of a few neighbours' rows. They are made anew
whenever either changes: from the life's cut if all came in order, and otherwise from its start.
"""

from collections.abc import Sequence

from sqlalchemy import Connection

from store.journal.entries import JournalEntry
from store.projections.coverage import project_coverage
from store.projections.events import project_events
from store.projections.links import relink_pods
from store.projections.objects import project_objects
from store.projections.outdated import Outdated
from store.projections.workloads import project_workloads


def project(connection: Connection, cluster: str, entries: Sequence[JournalEntry]) -> None:
    """`entries` are in order, and every earlier entry of the cluster is journalled and projected."""
    if not entries:
        return
    spans, across_gaps = project_coverage(connection, cluster, entries)
    outdated = Outdated(connection, cluster, entries, across_gaps)
    changes = project_objects(connection, cluster, outdated, spans.pods)
    pods = relink_pods(connection, cluster, changes)
    project_workloads(connection, cluster, outdated, changes, pods, spans.workloads)
    # Last, so that lives can still find the older entry of an Event that this batch updates.
    project_events(connection, cluster, entries)
