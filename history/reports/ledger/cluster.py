"""One cluster's accounts and starvation over a window: what the fairness and starvation reports share."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property

import numpy as np

from history.contract.question import several
from history.contract.reports.fairness import FairnessQuery
from history.contract.reports.starvation import StarvationQuery
from history.contract.wire import Gap
from history.errors import UsageError
from history.kubernetes.specs import Slot
from history.lifecycle.revisions import Revision
from history.reports.ledger.accounts import Account, ChargeColumns, open_accounts
from history.reports.ledger.episodes import SHORTEST_IF_RECLAIMING, EpisodeTurns, find_episodes
from history.reports.ledger.places import COHORT, QUEUE, PlacedRevision, TreePlace, place_all
from history.reports.ledger.waiters import Waiters
from history.reports.step_functions import StepFunction, Times, micros, times_of, union
from history.times import TICK, Period

# An episode that a window's edge cuts short still counts, so the accounts reach a little past the edges.
_MARGIN = SHORTEST_IF_RECLAIMING * TICK
_MOST_ACCOUNT_STEPS = 5_000_000


def with_margins(edges: Sequence[datetime], horizon: datetime) -> Period:
    """What a ledger needs the record of. The last margin is empty if the record ends there."""
    return edges[0] - _MARGIN, min(edges[-1] + _MARGIN, horizon)


class Ledger:
    """The accounts' steps are the window's that lie within the record, with a margin on either side."""

    def __init__(
        self,
        cluster: str,
        edges: Sequence[datetime],
        horizon: datetime,
        query: FairnessQuery | StarvationQuery,
        revisions: Sequence[Revision],
        charges: Mapping[tuple[str, Slot], ChargeColumns],
    ) -> None:
        """The window must begin before `horizon`, where the cluster's record ends."""
        self.cluster, self.horizon, self._query = cluster, horizon, query
        self.edges: Times = union(times_of(edges).clip(max=micros(horizon)))
        since, until = with_margins(edges, horizon)
        self._wider = union(times_of([since, until]), self.edges)
        places = place_all(revisions, {queue for queue, _ in charges}, micros(since), micros(until))
        # By ClusterQueue, in order, wherever it stood.
        self.revisions: dict[str, list[PlacedRevision]] = defaultdict(list)
        for place, placed in places.items():
            if place.kind == QUEUE:
                self.revisions[place.name] = sorted([*self.revisions[place.name], *placed])
        roots = {place.root for place in places if place.kind == QUEUE and self._is_chosen(place)}
        places = {place: placed for place, placed in places.items() if place.root in roots}
        _check_size(places, len(self.edges))
        self._places, self._charges = places, charges
        # The chosen queues that are in a cohort, as no other can be starved.
        self.in_cohorts = {
            place.name for place in places if place.kind == QUEUE and place.cohorts and self._is_chosen(place)
        }
        # Picks the window's steps from what an account gives by step.
        self.steps = slice(1, len(self.edges))

    @cached_property
    def _queues(self) -> dict[TreePlace, list[Account]]:
        queues = defaultdict(list)
        for account in open_accounts(self._places, self._charges, self._wider):
            if account.place.kind == QUEUE and self._is_chosen(account.place):
                queues[account.place].append(account)
        return queues

    @cached_property
    def accounts(self) -> list[Account]:
        return [each for own in self._queues.values() for each in own if self._is_shown(each)]

    def exposed(self) -> set[TreePlace]:
        """Only a queue whose cohort tree has borrowers can be starved."""
        return {each.place for each in self.accounts if each.root.has_borrowers}

    def _is_chosen(self, place: TreePlace) -> bool:
        cohort, queues = self._query.cohort, several(self._query.cluster_queue)
        return (not queues or place.name in queues) and (cohort is None or place.is_within(COHORT, cohort))

    def _is_shown(self, account: Account) -> bool:
        flavor, resource = account.slot
        return self._query.flavor in (None, flavor) and self._query.resource in (None, resource)

    def episodes(self, waiters: Mapping[str, Waiters], gaps: Sequence[Gap]) -> Iterator[EpisodeTurns]:
        """Those that touch the window, not yet cut at its edges. `waiters` are by ClusterQueue."""
        starts, ends = times_of(gap.start for gap in gaps), times_of(gap.end for gap in gaps)
        missed = StepFunction.of_periods(self._wider[[0, -1]], starts, ends)
        watched = StepFunction(missed.times, (missed.values == 0).astype(np.float64))
        first, last = self.edges[[0, -1]].tolist()
        for place in sorted(each for each in self.exposed() if each.name in waiters):
            for episode in find_episodes(self._queues[place], waiters[place.name], watched):
                if episode.start < last and episode.end > first and self._is_shown(episode.account):
                    yield episode


def _check_size(places: dict[TreePlace, list[PlacedRevision]], steps: int) -> None:
    """A queue's figures depend on all of its cohort tree, so few rows can still take much memory."""
    accounts = sum(max(len(each.node.quotas) for each in revisions) for revisions in places.values())
    if accounts * steps > _MOST_ACCOUNT_STEPS:
        raise UsageError(
            f"{steps:,} steps are too many for {accounts:,} quotas: take a longer step or a shorter window"
        )
