"""One term of a leader: follows every kind from its stored position, and ends the spans when it stops."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

import structlog

from history.journal.epochs import restore_before
from history.journal.observations import Observation, Span, subject_of
from history.kubernetes.events import Event
from history.kubernetes.kinds import group_of
from history.kubernetes.trimming.settings import kubernetes_version
from history.times import NEVER, SECOND
from ingest.kubernetes.discovery import Discovery
from ingest.watch.follower import Follower, dismiss
from ingest.watch.intake import Identity
from ingest.watch.source import KindSource
from ingest.watch.tasks import cancel, first_of, race
from ingest.watch.writer import Rejection, Writer
from store.postgres.database import Database
from store.recording.leadership import Term
from store.recording.recorded import recorded_kubernetes_version, recorded_restores
from store.recording.streams import Position

log = structlog.get_logger()

_LAST_COMMIT_SECONDS = 10


async def record(
    database: Database,
    discovery: Discovery,
    term: Term,
    writer: Writer,
    sources: Sequence[KindSource],
    stop: asyncio.Event,
) -> None:
    """Returns once `stop` is set and what was in hand is committed."""
    stored = await asyncio.to_thread(term.positions, database)
    version = await asyncio.to_thread(recorded_kubernetes_version, database, term.cluster)
    restores = await asyncio.to_thread(recorded_restores, database, term.cluster)
    followers = [Follower(source, stored) for source in sources]
    wanted = {source.name for source in sources}
    dismissed = [dismiss(each, writer.add) for each in stored if each.kind not in wanted]
    # An import may have found a restore while no watcher ran, and a kind may be new.
    for follower in followers:
        if restore := restore_before(restores, follower.source.recorded_as, NEVER):
            follower.pass_restore(restore)
    log.info("recording", cluster=term.cluster, resumed=any(each.cursors for each in stored))

    def positions() -> list[Position]:
        nonlocal version
        if discovery.kubernetes_version not in ("", version):
            version, now = discovery.kubernetes_version, datetime.now(UTC)
            writer.add(Observation("list", now, kubernetes_version(version, now), "ADDED"))
        return [*dismissed, *(position for follower in followers for position in follower.positions())]

    writing = asyncio.create_task(writer.run(positions, partial(_reject, followers)))
    following = asyncio.create_task(_follow(followers, writer))
    stopping = asyncio.create_task(stop.wait())
    try:
        await first_of(writing, stopping, following)
        await cancel(following)
        await _close(followers)
        writer.finish()
        await asyncio.wait_for(writing, _LAST_COMMIT_SECONDS)
        log.info("stopped", cluster=term.cluster, changes=writer.stats.changes_recorded)
    except TimeoutError:
        log.warning("stopped with changes uncommitted; the next watcher will ask for them again")
    finally:
        await cancel(writing, stopping, following)


async def _follow(followers: list[Follower], writer: Writer) -> None:
    """When one stream finds that etcd was restored, all begin again in a new epoch."""
    while True:
        restore = await race(*(follower.run() for follower in followers))
        restore.epoch = max(restore.epoch, *(follower.epoch + 1 for follower in followers))
        log.warning("etcd was restored from a backup; listing everything again", epoch=restore.epoch)
        writer.add(restore.observation("list"))
        for follower in followers:
            follower.pass_restore(restore)


async def _close(followers: list[Follower]) -> None:
    streams = [stream for follower in followers for stream in follower.streams]
    requests_end = datetime.now(UTC) + SECOND
    await asyncio.gather(*(stream.last_request() for stream in streams))
    for stream in streams:
        stream.close(min(requests_end, datetime.now(UTC)))


def _reject(followers: list[Follower], rejection: Rejection) -> None:
    """Leaves a gap in each stream that the observation can have come from."""
    observation = rejection.observation
    about = subject_of(observation)
    kind = (
        ("Event", "") if isinstance(observation.object, Event) else (about.kind, group_of(about.api_version))
    )
    # An Event about something that is in no namespace could have come from any.
    for stream in (stream for follower in followers for stream in follower.streams):
        source = stream.source
        is_elsewhere = source.namespace and about.namespace not in ("", source.namespace)
        if kind == (source.recorded_as, source.kind.group) and not is_elsewhere:
            which = Identity(about.uid, about.namespace, about.name)
            stream.intake.skip(which, f"it cannot be stored: {rejection.reason}", observation.observed_at)
    if isinstance(observation.object, Span):
        log.error("a span of coverage cannot be stored, which leaves a gap", error=rejection.reason)
