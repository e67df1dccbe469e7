"""What a queue, Node, volume or setting was, from one edit to the next."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from history.dossier import Dossier, Version
from history.objects import Config
from history.times import EPOCH, SECOND


class Revision(Struct):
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


def revisions_of(dossier: Dossier[Config]) -> list[Revision]:
    revisions: list[Revision] = []
    previous: Config | None = None
    for version in dossier.versions:
        config, metadata = version.state, version.state.metadata
        conditions = {
            each.type: {"status": each.status, "reason": each.reason, "message": each.message}
            for each in config.conditions
        }
        content = config.spec, metadata.labels, metadata.annotations, conditions
        last = revisions[-1] if revisions else None
        if last is None or content != (last.spec, last.labels, last.annotations, last.conditions):
            at, inferred = _began(version, previous, dossier.created_at)
            edited = previous is None or previous.spec != config.spec
            # Removing a field leaves no trace among the field managers, only the writer before.
            by_manager = edited and config.written_at and config.written_at > at - 2 * SECOND
            verbs = ("patch", "update") if previous else ("create", "patch", "update")
            actor = dossier.actor(at, version=metadata.resource_version, verbs=verbs) if edited else None
            if last:
                at = last.ended_at = max(at, last.started_at)
            manager = config.manager if by_manager else ""
            revisions.append(Revision(len(revisions) + 1, at, None, inferred, manager, actor, *content))
        previous = config
    if revisions and dossier.deletion:
        revisions[-1].ended_at = max(dossier.deletion.at, revisions[-1].started_at)
    return revisions


def _began(version: Version[Config], previous: Config | None, created_at: datetime) -> tuple[datetime, bool]:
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
