"""Runs watchers for tests, in a thread or as the real command, and reads what they recorded."""

import asyncio
import sys
import threading
from contextlib import ExitStack, suppress

import pytest

from history.contract.record.status import STATUS
from history.kubernetes.events import Event
from history.kubernetes.kinds import KINDS, KUEUE_GROUP
from history.kubernetes.objects import STATES
from history.kubernetes.rules import Rules
from ingest.kubernetes.pace import Pace
from ingest.watch.watcher import Watcher
from store.journal import codec
from store.journal.entries import batches
from store.recording.streams import load_positions
from tests.support.control_plane import Child, ref, wait_for

BRISK = Pace(request_seconds=2, silence=1, discovery=0.5, absence=1, forbidden=1)
READS_THE_FLOW = [
    {"verbs": ["list", "watch"], "apiGroups": ["", KUEUE_GROUP], "resources": ["pods", "events", "workloads"]}
]


def only_kinds(monkeypatch, *names):
    """Spares a test the cost of some fifty watches."""
    monkeypatch.setattr(Rules, "kinds", tuple(kind for kind in KINDS if kind.name in names))


class Watching:
    """A watcher in a thread. Leaving stops it, and raises what it raised."""

    def __init__(self, recorded, kubeconfig, rules=None, pace=BRISK):
        self.recorded, self._error = recorded, None
        self.watcher = Watcher(recorded.database, "default", rules or Rules(), str(kubeconfig), None, pace)
        self.stats = self.watcher.stats
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self):
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            try:
                runner.run(self.watcher.run(self._stop))
            except Exception as error:
                self._error = error

    def started(self, *kinds):
        """Returns once it follows these kinds, or else once no kind is still to be listed."""

        def following():
            assert self._thread.is_alive(), self._error
            return self.stats.leader and is_following(self.recorded, *kinds)

        wait_for(following, "the watcher to start")
        return self

    def join(self):
        self._thread.join(60)
        assert not self._thread.is_alive(), "the watcher did not end"
        error, self._error = self._error, None
        if error:
            raise error

    def stop(self):
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._stop.set)
        self.join()


@pytest.fixture
def watch(new_history):
    """Call it with a history and a kubeconfig to start a watcher."""
    with ExitStack() as stack:

        def start(*arguments, **options):
            watching = Watching(*arguments, **options)
            stack.callback(watching.stop)
            return watching

        yield start


def watch_command(recorded, kubeconfig, log):
    arguments = ["watch", "--database-url", recorded.url, "--kubeconfig", kubeconfig]
    return Child([sys.executable, "-m", "cli", *arguments], log)


def statuses(recorded):
    return {kind.kind: kind for cluster in recorded.ask(STATUS).clusters for kind in cluster.kinds}


def is_following(recorded, *kinds):
    states = {kind: status.state for kind, status in statuses(recorded).items()}
    if kinds:
        return all(states.get(kind) == "watching" for kind in kinds)
    return bool(states) and set(states.values()) <= {"watching", "absent", "forbidden"}


def gaps(recorded):
    """By kind, of those that have any."""
    return {kind: status.gaps for kind, status in statuses(recorded).items() if status.gaps}


def positions(recorded):
    with recorded.database.reading() as connection:
        return {each.key: each for each in load_positions(connection, "default")}


def observations(recorded):
    with recorded.database.reading() as connection:
        return [codec.parse(entry.text) for batch in batches(connection, "default") for entry in batch]


def sightings(recorded, obj):
    """The journal's states of an object or an Event, given as the API server returned it."""
    uid = obj["metadata"]["uid"]
    return [each for each in observations(recorded) if uid_of(each) == uid]


def wait_until_recorded(recorded, obj):
    return wait_for(lambda: sightings(recorded, obj), f"{obj['metadata']['name']} to be recorded")


def uid_of(observation):
    seen = observation.object
    if isinstance(seen, STATES):
        return seen.metadata.uid
    return seen.uid if isinstance(seen, Event) else None


def workload(name, namespace="default", version="v1beta2", **spec):
    return ref(f"kueue.x-k8s.io/{version}", "Workload", name, namespace) | {"spec": spec}


def pod(name, namespace="default", **spec):
    return ref("v1", "Pod", name, namespace) | {"spec": {"containers": [{"name": "c", "image": "i"}], **spec}}


def event(name, namespace="default", message="noted", about="thing"):
    regarding = {"kind": "Pod", "namespace": namespace, "name": about}
    return ref("v1", "Event", name, namespace) | {"involvedObject": regarding, "message": message}
