"""The recordings, loaded once for all tests that only read them."""

import json
import lzma
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import msgspec
import pytest

from history.contract.objects.lookup import LOOKUP
from history.contract.objects.timelines import timeline_question
from history.contract.objects.workloads import WORKLOAD
from history.kubernetes.rules import Rules
from ingest.files import import_file
from store.postgres.database import Database
from store.queries.catalog import History
from tests.support.postgres import scratch_database

RECORDINGS = Path(__file__).parent.parent / "recordings"
CASES = Path(__file__).parent.parent / "cases"
STORIES = ["stories-0.10", "stories-0.19"]
ALL_RECORDINGS = [*STORIES, "busy-0.19", "fair-0.19"]
FLEET = {"oslo": "east", "porto": "west", "hub": "manager"}
CANARY = "canary-never-store-me"


def truth(recording):
    return json.loads((RECORDINGS / recording / "truth.json").read_text())


@cache
def watch_lines(recording):
    return lzma.decompress((RECORDINGS / recording / "watch.jsonl.xz").read_bytes()).splitlines(keepends=True)


class Recorded:
    """A database with shorthand for loading files and asking questions."""

    def __init__(self, url, folder):
        self.url, self.folder = url, folder
        self.database = Database(url)
        self.database.prepare(create=True)
        self.history = History(self.database)

    def load(self, *paths, cluster="default", rules=None):
        for path in paths:
            import_file(self.database, cluster, path, rules or Rules())
        return self

    def load_lines(self, lines, **options):
        """Imports a watch file made of these lines: bytes, or dictionaries."""
        path = self.folder / "lines.jsonl"
        path.write_bytes(
            b"".join(line if isinstance(line, bytes) else msgspec.json.encode(line) + b"\n" for line in lines)
        )
        return self.load(path, **options)

    def ask(self, question, **parameters):
        return self.history.ask(question, question.query(**parameters))

    def items(self, question, **parameters):
        """Every page."""
        page = self.ask(question, limit=1000, **parameters)
        items = page.items
        while page.next_cursor:
            page = self.ask(question, limit=1000, cursor=page.next_cursor, **parameters)
            items += page.items
        return items

    def find(self, name):
        return self.ask(LOOKUP, name=name).match

    def timeline(self, name, routine=False):
        subject = self.find(name)
        entries = self.items(timeline_question(subject.kind), uid=subject.uid)
        return [entry for entry in entries if routine or not entry.routine]

    def workload(self, name):
        return self.ask(WORKLOAD, uid=self.find(name).uid)


@contextmanager
def _recorded(postgres_url, folder):
    with scratch_database(postgres_url, prepared=True) as url:
        recorded = Recorded(url, folder)
        try:
            yield recorded
        finally:
            recorded.database.close()


@pytest.fixture
def new_history(postgres_url, tmp_path):
    """Call it for an empty history of the test's own."""
    with ExitStack() as stack:
        yield lambda: stack.enter_context(_recorded(postgres_url, tmp_path))


@pytest.fixture(scope="session")
def recording(postgres_url, tmp_path_factory):
    """Call it with a recording's name. Tests share what it returns, so they must not write to it."""
    with ExitStack() as stack:

        @cache
        def load(name):
            recorded = stack.enter_context(_recorded(postgres_url, tmp_path_factory.mktemp(name)))
            return recorded.load(RECORDINGS / name / "watch.jsonl.xz")

        yield load


@pytest.fixture(scope="session")
def fleet(postgres_url, tmp_path_factory):
    """multikueue-0.19 in one database, workers first, under names that are not the manager's for them."""
    with _recorded(postgres_url, tmp_path_factory.mktemp("fleet")) as recorded:
        for cluster, file in FLEET.items():
            recorded.load(RECORDINGS / "multikueue-0.19" / f"{file}.jsonl.xz", cluster=cluster)
        yield recorded
