"""Cuts a long life in two, so that one more change costs the same however many came before it.

What lies before a cut is folded once. Evidence that could change it is late, and the life is then folded
again from its start.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from zlib import crc32

from msgspec import Struct

from history.journal.observations import Absence, Action, Observation, version_of
from history.kubernetes.events import Event
from history.kubernetes.objects import STATES, Config, Owner, Workload
from history.lifecycle.jobs import job_revisions
from history.lifecycle.life import AUDIT_SLACK, Life
from history.lifecycle.owners import owner_ending, workload_owner
from history.lifecycle.revisions import Revision
from history.times import EPOCH, NEVER

# A life of fewer observations is as quick to fold whole.
LONG_LIFE = 48
# Of the changes that alter no row, one in so many is folded all the same.
_ONE_IN = 64


class LateEvidenceError(Exception):
    """What came after a cut bears on the time before it."""


class Cut(Struct, kw_only=True):
    """Whatever was observed by `at` lies before it."""

    at: datetime
    last_state: Observation
    created_at: datetime
    # The start of the revision that is open, of a Workload or its owner.
    job_revision_since: datetime
    # The revision that is open, of a queue, a Node or a setting.
    revision: Revision | None = None
    # The last write that the audit log tells of. It may yet turn out to have made a later version.
    last_action_at: datetime | None = None

    def life_after(
        self,
        observations: Sequence[Observation],
        mentions: Sequence[Observation],
        by_name: Sequence[Observation] = (),
    ) -> Life[Any] | None:
        """The last state and what followed it, unless some of that is late.

        `by_name` are observations that give no UID. Only the whole life can tell whether they are its own.
        """
        if not isinstance(self.last_state.object, Workload):
            observations, by_name = _without_events(observations), _without_events(by_name)
        if by_name or not all(map(self._follows, observations)):
            return None
        life: Life[Any] = Life([self.last_state, *observations], mentions)
        life.created_at = self.created_at
        return life

    def _follows(self, observation: Observation) -> bool:
        """Whether it cannot bear on the time before the cut."""
        seen, last = observation.object, self.last_state.object
        if (
            observation.observed_at <= self.at
            or isinstance(seen, Absence | Action)
            or observation.source == "log"
        ):
            return False
        if not isinstance(seen, STATES):
            return True
        is_watched = (observation.source, observation.type) == ("watch", "MODIFIED")
        # What a list finds of a queue or a Node can end only its open revision, however long the gap was.
        is_found = isinstance(seen, Config) and observation.type == "ADDED"
        if (
            not (is_watched or is_found)
            or observation.epoch != self.last_state.epoch
            or not isinstance(last, type(seen))
        ):
            return False
        if isinstance(seen, Config) and isinstance(last, Config) and self.last_action_at:
            stamp = seen.written_at if seen.written_at != last.written_at else None
            if min(stamp or NEVER, observation.observed_at) <= self.last_action_at + AUDIT_SLACK:
                return False
        return version_of(seen) > version_of(last)


def _without_events(observations: Sequence[Observation]) -> list[Observation]:
    """The rows of a job, a queue or a Node do not depend on their Events."""
    return [each for each in observations if not isinstance(each.object, Event)]


def cut_after(life: Life[Any], earlier: Cut | None) -> Cut | None:
    """A cut at the end of a life, which began at the `earlier` cut if there is one.

    None if the last state alone does not tell all that later rows need, such as who owned the object.
    """
    last = life.versions[-1]
    last_state = Observation("watch", last.observed_at, last.state, epoch=last.epoch)
    alone: Life[Any] = Life([last_state])
    if (
        life.deletion
        or last.epoch != life.epoch
        or (alone.owner, workload_owner(alone)) != (life.owner, workload_owner(life))
    ):
        return None
    if isinstance(last.state, Owner) and owner_ending(life):
        return None
    revisions = (
        []
        if isinstance(last.state, Config)
        else job_revisions(life, earlier.job_revision_since if earlier else EPOCH)
    )
    actions = [each.observed_at for each in life.observations if isinstance(each.object, Action)]
    return Cut(
        at=max(last.observed_at, *(each.observed_at for each in life.observations)),
        last_state=last_state,
        created_at=life.created_at,
        job_revision_since=revisions[-1].started_at if revisions else EPOCH,
        last_action_at=max(actions, default=earlier.last_action_at if earlier else None),
    )


def moves_the_cut(observation: Observation, kind: str) -> bool:
    """Whether to fold a change although it alters no row, so that such changes do not pile up after a cut."""
    return kind != "Pod" and crc32(observation.observed_at.isoformat().encode()) % _ONE_IN == 0
