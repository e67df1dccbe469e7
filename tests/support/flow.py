"""A steady flow of changes to an API server, and its comparison with the journal."""

import itertools
import secrets
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import httpx
from sqlalchemy import select

from history.kubernetes.events import Event
from store.postgres.schema import objects
from tests.support.control_plane import wait_for
from tests.support.watching import event, gaps, observations, pod, uid_of, wait_until_recorded, workload


class Write(NamedTuple):
    kind: str
    uid: str
    # The resourceVersion, or "deleted".
    version: str
    began: datetime
    ended: datetime


class Flow:
    """Each write changes something that is kept, so each must have one entry in the journal."""

    def __init__(self, plane, recorded):
        self._plane, self._recorded = plane, recorded
        self._prefix = secrets.token_hex(4)
        self.writes = []
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        self.go_on()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def go_on(self, writes=20):
        goal = len(self.writes) + writes
        wait_for(lambda: len(self.writes) >= goal, "more writes")

    def wait_until_recorded(self):
        """Returns once each kind's stream has passed every write so far."""
        name = f"{self._prefix}-mark-{secrets.token_hex(4)}"
        for mark in [self._plane.create(make(name)) for make in (workload, pod, event)]:
            wait_until_recorded(self._recorded, mark)

    def check(self):
        """Nothing is doubled, and a gap holds whatever is lost. Returns the writes that are lost."""
        stored = Counter(
            (uid_of(each), _version(each)) for each in observations(self._recorded) if uid_of(each)
        )
        doubled = [key for key, count in stored.items() if count > 1]
        assert not doubled, doubled[:5]
        lost = [write for write in self.writes if (write.uid, write.version) not in stored]
        found = gaps(self._recorded)
        hidden = [write for write in lost if not _in_a_gap(write, found.get(write.kind, []))]
        assert not hidden, (hidden[:5], found)
        deleted = {write.uid for write in self.writes if write.version == "deleted"}
        wait_for(lambda: not deleted & self._live(), "every deletion to be seen or inferred")
        return lost

    def _live(self):
        with self._recorded.database.reading() as connection:
            return set(connection.scalars(select(objects.c.uid).where(objects.c.deleted_at.is_(None))))

    def _run(self):
        plane, living = self._plane, []
        for number in itertools.count():
            if self._stop.is_set():
                return
            name = f"{self._prefix}-{number}"
            # A write that fails may or may not have happened, so it is not counted.
            with suppress(httpx.HTTPError):
                living += [self._write(plane.create, make(name)) for make in (workload, pod)]
                self._write(plane.create, event(name))
                for obj in living[-4:]:
                    self._write(plane.patch, obj, {"metadata": {"labels": {"step": str(number)}}})
                while len(living) > 6:
                    self._write(plane.delete, living.pop(0))
            time.sleep(0.02)

    def _write(self, verb, obj, *arguments):
        began = datetime.now(UTC)
        written = verb(obj, *arguments)
        deleted = verb == self._plane.delete
        metadata = (obj if deleted else written)["metadata"]
        version = "deleted" if deleted else metadata["resourceVersion"]
        self.writes.append(Write(obj["kind"], metadata["uid"], version, began, datetime.now(UTC)))
        time.sleep(0.01)
        return written


def _version(observation):
    seen = observation.object
    if isinstance(seen, Event):
        return seen.resource_version
    return "deleted" if observation.type == "DELETED" else seen.metadata.resource_version


def _in_a_gap(write, found):
    return any(gap.start <= write.ended and write.began <= gap.end for gap in found)
