import asyncio
import subprocess
from datetime import UTC, datetime
from itertools import count

import pytest
from sqlalchemy import delete
from structlog.testing import capture_logs

from history.journal.observations import Observation
from history.kubernetes.objects import Metadata, Pod
from ingest.kubernetes.stats import Stats
from ingest.watch import writer as writing
from store.postgres.tables import leases, streams
from store.recording import leadership
from store.recording.leadership import DeposedError, Lease
from store.recording.streams import Position
from tests.support.watching import observations, uid_of


class Busy:
    """A writer that takes every batch for a large one. Only the first process notes what it records."""

    def __init__(self, recorded, term, monkeypatch):
        self.recorded, self.stats = recorded, Stats()
        self.names, self.rejected, self.in_first_process = [], [], 0
        self._numbers, record = count(), leadership.record_offers

        def noted(*arguments):
            self.in_first_process += 1
            return record(*arguments)

        monkeypatch.setattr(leadership, "record_offers", noted)
        monkeypatch.setattr(writing, "_BUSY_CHANGES", 1)
        self.writer = writing.Writer(recorded.database, term, self.stats)
        self.running = asyncio.create_task(self.writer.run(self._positions, self.rejected.append))

    def _positions(self):
        return [Position("Pod", cursors={"": str(len(self.names))})]

    async def write(self):
        """Returns whether the second process did it alone."""
        self.names.append(name := f"pod-{next(self._numbers)}")
        before = self.in_first_process
        page = self.writer.add_page([Observation("watch", datetime.now(UTC), Pod(Metadata(name, name)))])
        committed = asyncio.create_task(page.wait())
        await asyncio.wait([committed, self.running], return_when=asyncio.FIRST_COMPLETED)
        if self.running.done():
            self.running.result()
        return self.in_first_process == before

    async def hand_over(self):
        async with asyncio.timeout(60):
            while not await self.write():
                await asyncio.sleep(0.3)

    def execute(self, statement):
        with self.recorded.database.writing() as connection:
            connection.exec_driver_sql(statement)

    def stored(self):
        with self.recorded.database.reading() as connection:
            cursor = connection.execute(streams.select()).one().cursors[""]
        return [uid_of(each) for each in observations(self.recorded)], int(cursor)


@pytest.fixture
def started(new_history, monkeypatch):
    processes, start = [], subprocess.Popen

    def noted(*arguments, **options):
        processes.append(start(*arguments, **options))
        return processes[-1]

    monkeypatch.setattr(subprocess, "Popen", noted)
    return processes


@pytest.fixture
def busily(new_history, started, monkeypatch):
    recorded = new_history()
    lease = Lease(recorded.database, "default")

    async def run(story):
        busy = Busy(recorded, lease.acquire(), monkeypatch)
        await busy.hand_over()
        await story(busy)

    yield lambda story: asyncio.run(run(story))
    lease.release()
    assert all(each.poll() is not None for each in started)


def test_a_second_process_that_is_killed_loses_and_repeats_nothing_and_is_replaced(busily, started):
    async def story(busy):
        [second] = started
        second.kill()
        assert not await busy.write()
        await busy.hand_over()
        assert busy.stored() == (busy.names, len(busy.names))
        assert (busy.stats.changes_recorded, busy.rejected) == (len(busy.names), [])

    busily(story)


def test_the_second_process_passes_on_its_logs_and_refusals_and_is_fenced(busily):
    async def story(busy):
        busy.execute("ALTER TABLE objects ADD CONSTRAINT fault CHECK (false) NOT VALID")
        with capture_logs() as logs:
            assert await busy.write()
        assert [(each["log_level"], each["uid"]) for each in logs] == [("error", busy.names[-1])]
        kept = list(busy.names)

        busy.execute("ALTER TABLE journal ADD CONSTRAINT fault CHECK (false) NOT VALID")
        await busy.write()
        assert [uid_of(each.observation) for each in busy.rejected] == busy.names[-1:]
        busy.execute("ALTER TABLE journal DROP CONSTRAINT fault")

        with busy.recorded.database.writing() as connection:
            connection.execute(delete(leases))
        with pytest.raises(DeposedError, match="taken over"):
            await busy.write()
        assert busy.stored()[0] == kept

    busily(story)


def test_commits_of_the_second_process_are_missed_if_the_database_loses_them(busily):
    async def story(busy):
        assert await busy.write()
        busy.execute("UPDATE clusters SET head_seq = head_seq - 1")
        with pytest.raises(DeposedError, match="lost commits"):
            await busy.write()

    busily(story)
