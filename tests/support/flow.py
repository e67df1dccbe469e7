"""A steady flow of changes to an API server, and its comparison with the journal."""

import itertools
import secrets
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

import httpx
from sqlalchemy import select

from history.contract.objects.events import EVENTS
from history.contract.objects.pods import PODS
from history.contract.objects.workloads import WORKLOADS
from history.kubernetes.events import Event
from store.postgres.schema import objects
from tests.support.control_plane import wait_for
from tests.support.watching import event, gaps, observations, pod, uid_of, workload

_LISTS = {"Workload": WORKLOADS, "Pod": PODS, "Event": EVENTS}


class Write(NamedTuple):
    kind: str
    uid: str
    # The resourceVersion, or "deleted".
    version: str
    began: datetime
    ended: datetime
    namespace: str


class Flow:
    """Each write changes something that is kept, so each must have one entry in the journal."""

    def __init__(self, plane, recorded, namespaces=("default",), pause=0.01):
        self._plane, self._recorded, self._namespaces, self._pause = plane, recorded, namespaces, pause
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

    def wait_until_recorded(self, recorded=None):
        """Returns once each kind's stream has passed every write so far."""
        name = f"{self._prefix}-mark-{secrets.token_hex(4)}"
        marks = [make(name, each) for make in (workload, pod, event) for each in self._namespaces]
        wanted = {self._plane.create(mark)["metadata"]["uid"] for mark in marks}
        wait_for(lambda: wanted <= set(map(uid_of, observations(recorded or self._recorded))), "the marks")

    def check(self, recorded=None):
        """Nothing is doubled, and a gap holds whatever is lost. Returns the writes that are lost."""
        recorded = recorded or self._recorded
        stored = Counter((uid_of(each), _version(each)) for each in observations(recorded) if uid_of(each))
        doubled = [key for key, count in stored.items() if count > 1]
        assert not doubled, doubled[:5]
        lost = [write for write in self.writes if (write.uid, write.version) not in stored]
        hidden = outside_gaps(recorded, lost)
        assert not hidden, (hidden[:5], gaps(recorded))
        deleted = {write.uid for write in self.writes if write.version == "deleted"}
        wait_for(lambda: not deleted & _live(recorded), "every deletion to be seen or inferred")
        return lost

    def _run(self):
        plane, living = self._plane, []
        for number in itertools.count():
            if self._stop.is_set():
                return
            name, namespace = f"{self._prefix}-{number}", self._namespaces[number % len(self._namespaces)]
            # A write that fails may or may not have happened, so it is not counted.
            with suppress(httpx.HTTPError):
                living += [self._write(plane.create, make(name, namespace)) for make in (workload, pod)]
                self._write(plane.create, event(name, namespace))
                for obj in living[-4:]:
                    self._write(plane.patch, obj, {"metadata": {"labels": {"step": str(number)}}})
                while len(living) > 6 * len(self._namespaces):
                    self._write(plane.delete, living.pop(0))
            time.sleep(2 * self._pause)

    def _write(self, verb, obj, *arguments):
        began = datetime.now(UTC)
        written = verb(obj, *arguments)
        deleted = verb == self._plane.delete
        metadata = (obj if deleted else written)["metadata"]
        version = "deleted" if deleted else metadata["resourceVersion"]
        ended = datetime.now(UTC)
        self.writes.append(Write(obj["kind"], metadata["uid"], version, began, ended, metadata["namespace"]))
        time.sleep(self._pause)
        return written


def _version(observation):
    seen = observation.object
    if isinstance(seen, Event):
        return seen.resource_version
    return "deleted" if observation.type == "DELETED" else seen.metadata.resource_version


def _live(recorded):
    with recorded.database.reading() as connection:
        return set(connection.scalars(select(objects.c.uid).where(objects.c.deleted_at.is_(None))))


def outside_gaps(recorded, writes):
    """Those that a list of their kind in their namespace has no gap for."""

    @cache
    def told(kind, namespace):
        found = recorded.ask(_LISTS[kind], namespace=namespace, limit=1).coverage.gaps
        return [gap for gap in found if gap.reason == "unwatched"]

    return [
        write
        for write in writes
        if not any(
            gap.start <= write.ended and write.began <= gap.end for gap in told(write.kind, write.namespace)
        )
    ]
