"""What a queue, Node, volume or setting was, from one edit to the next."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from msgspec import Struct

from history.journal.observations import identity
from history.kubernetes.objects import Config
from history.lifecycle.life import Life, Version
from history.times import EPOCH, NEVER, SECOND


class Revision(Struct):
    uid: str
    kind: str
    namespace: str
    name: str
    number: int
    started_at: datetime
    ended_at: datetime | None
    # It was found rather than seen being made, so it may have begun at another time.
    inferred: bool
    manager: str
    actor: str | None
    spec: dict[str, Any]
    labels: dict[str, str]
    annotations: dict[str, str]
    # By type: status, reason and message.
    conditions: dict[str, dict[str, str]]

    def holds_at(self, moment: datetime) -> bool:
        return self.started_at <= moment and (self.ended_at is None or moment < self.ended_at)


def revisions_of(life: Life[Config], open_revision: Revision | None = None) -> list[Revision]:
    """From a cut, pass the revision that was open there. The result then begins with it."""
    revisions = [open_revision] if open_revision else []
    previous: Config | None = None
    named = identity(life.ref), life.ref.kind, life.ref.namespace, life.ref.name
    for version in life.versions:
        config, metadata = version.state, version.state.metadata
        conditions = {
            each.type: {"status": each.status, "reason": each.reason, "message": each.message}
            for each in config.conditions
        }
        content = config.spec, metadata.labels, metadata.annotations, conditions
        last = revisions[-1] if revisions else None
        number = last.number + 1 if last else 1
        if last and version.undeleted:
            last.ended_at = max(version.undeleted.at, last.started_at)
            # The deletion takes a number, so the two revisions are no neighbours.
            at = max(version.observed_at, last.ended_at)
            revisions.append(Revision(*named, number + 1, at, None, True, "", None, *content))
        elif last is None or content != (last.spec, last.labels, last.annotations, last.conditions):
            at, inferred = _began(version, previous, life.created_at)
            edited = previous is None or (previous.spec != config.spec and not version.restored)
            # Removing a field leaves no trace among the field managers, only the writer before.
            by_manager = edited and config.written_at and config.written_at > at - 2 * SECOND
            verbs = ("patch", "update") if previous else ("create", "patch", "update")
            actor = life.actor(at, version=metadata.resource_version, verbs=verbs) if edited else None
            if last:
                at = last.ended_at = max(at, last.started_at)
            manager = config.manager if by_manager else ""
            revisions.append(Revision(*named, number, at, None, inferred, manager, actor, *content))
        previous = config
    if revisions and life.deletion:
        revisions[-1].ended_at = max(life.deletion.at, revisions[-1].started_at)
    return revisions


def _began(version: Version[Config], previous: Config | None, created_at: datetime) -> tuple[datetime, bool]:
    """When this version's revision began, and whether that is inferred."""
    config = version.state
    if previous is None:
        prompt = version.watched and version.observed_at - created_at < 2 * SECOND
        # Only kinds that count generations can show that they were never edited.
        unedited = config.metadata.generation == 1
        return created_at, not (prompt or unedited)
    at, written_at = version.observed_at, config.written_at
    if config.spec != previous.spec and written_at and written_at > (previous.written_at or EPOCH):
        stamped_at = version.exact(written_at)
        # Within a second or two, the observation is the better clock.
        if not version.watched or at - stamped_at >= 2 * SECOND:
            at = stamped_at
    return at, not version.watched


def newest_of_each_name(oldest_first: Iterable[Revision]) -> list[Revision]:
    """An object whose deletion was missed is gone once another has its name."""
    newest = {(each.kind, each.namespace, each.name): each for each in oldest_first}
    return [newest[key] for key in sorted(newest)]


def stretches(
    oldest_first: Iterable[Revision], since: datetime, until: datetime
) -> Iterator[tuple[datetime, datetime, list[Revision]]]:
    """The window, cut at each start and end of a revision, with the revisions in force in each part."""
    waiting = list(oldest_first)[::-1]
    edges = {edge for each in waiting for edge in (each.started_at, each.ended_at) if edge}
    starts = [since, *sorted(edge for edge in edges if since < edge < until)]
    current: list[Revision] = []
    for start, end in zip(starts, [*starts[1:], until], strict=True):
        while waiting and waiting[-1].started_at <= start:
            current.append(waiting.pop())
        current = [each for each in current if (each.ended_at or NEVER) > start]
        yield start, end, newest_of_each_name(current)
