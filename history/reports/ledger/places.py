"""Where each ClusterQueue and cohort stood in the tree, and with what spec, all through a window."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import msgspec

from history.admission.setup.tree import QuotaNode
from history.lifecycle.revisions import Revision
from history.reports.step_functions import micros
from history.times import NEVER

QUEUE, COHORT = "ClusterQueue", "Cohort"

# The names of cohorts, from the root down.
Lineage = tuple[str, ...]


class PlacedRevision(NamedTuple):
    start: int
    end: int
    # It stands alone, for its spec. It is implicit where no object is on record.
    node: QuotaNode
    admits: bool = False


class TreePlace(NamedTuple):
    """A queue that moves to another cohort has two places, one after the other."""

    kind: str
    name: str
    cohorts: Lineage = ()

    @property
    def parent(self) -> "TreePlace | None":
        return TreePlace(COHORT, self.cohorts[-1], self.cohorts[:-1]) if self.cohorts else None

    @property
    def root(self) -> "TreePlace":
        return TreePlace(COHORT, self.cohorts[0]) if self.cohorts else self

    def is_within(self, kind: str, name: str) -> bool:
        return (self.kind, self.name) == (kind, name) or (kind == COHORT and name in self.cohorts)


def place_all(
    revisions: Iterable[Revision], queues: Iterable[str], since: int, until: int
) -> dict[TreePlace, list[PlacedRevision]]:
    """`revisions` are oldest first. Each name, those in `queues` too, has one place at every moment."""
    by_name: dict[tuple[str, str], list[Revision]] = defaultdict(list, {(QUEUE, name): [] for name in queues})
    for revision in revisions:
        by_name[revision.kind, revision.name].append(revision)
    lives = {key: _joined(_life(*key, own, since, until)) for key, own in by_name.items()}
    for name in {placed.node.parent_name for life in lives.values() for placed in life} - {""}:
        lives.setdefault((COHORT, name), list(_life(COHORT, name, [], since, until)))

    def lineages(name: str, start: int, end: int, below: Lineage) -> Iterator[tuple[int, int, Lineage]]:
        """Nothing is lent where cohorts form a cycle, so whatever is in or below one stands alone."""
        if not name or name in below:
            yield start, end, () if name else below
            return
        for each in lives[COHORT, name]:
            if each.start < end and start < each.end:
                overlap = max(start, each.start), min(end, each.end)
                yield from lineages(each.node.parent_name, *overlap, (name, *below))

    places = defaultdict(list)
    for (kind, name), life in lives.items():
        for placed in life:
            for start, end, cohorts in lineages(placed.node.parent_name, placed.start, placed.end, ()):
                places[TreePlace(kind, name, cohorts)].append(placed._replace(start=start, end=end))
    return dict(places)


def _joined(life: Iterable[PlacedRevision]) -> list[PlacedRevision]:
    """Most revisions differ from the one before only in what the accounts do not read."""
    runs = (list(run) for _, run in groupby(life, lambda each: (each.node, each.admits)))
    return [PlacedRevision(run[0].start, run[-1].end, run[0].node, run[0].admits) for run in runs]


def _life(
    kind: str, name: str, revisions: list[Revision], since: int, until: int
) -> Iterator[PlacedRevision]:
    """From `since` to `until` with no hole: it is implicit while no object is on record."""
    reached = since
    # Revisions often have the same spec, and reading one is slow.
    nodes: dict[bytes, QuotaNode] = {}
    for revision, following in zip(revisions, [*revisions[1:], None], strict=False):
        # An object whose deletion was missed is gone once another has its name.
        replaced_at = micros(following.started_at) if following else until
        start, end = (
            max(micros(revision.started_at), reached),
            min(micros(revision.ended_at or NEVER), replaced_at, until),
        )
        if start < end:
            if reached < start:
                yield PlacedRevision(reached, start, QuotaNode(kind, name, None))
            spec = msgspec.json.encode(revision.spec)
            node = nodes.get(spec) or nodes.setdefault(spec, QuotaNode(kind, name, revision.spec))
            # Kueue admits nothing to a ClusterQueue whose Active condition is False.
            inactive = revision.conditions.get("Active", {}).get("status") == "False"
            yield PlacedRevision(start, end, node, node.stop_policy == "None" and not inactive)
            reached = end
    if reached < until:
        yield PlacedRevision(reached, until, QuotaNode(kind, name, None))
