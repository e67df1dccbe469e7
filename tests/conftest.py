import gc
import os
import signal
import tempfile
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings
from sqlalchemy import create_engine

from tests.support.postgres import SERVER_VARIABLE, postgres_server, scratch_database

pytest_plugins = ["tests.support.control_plane", "tests.support.histories", "tests.support.watching"]

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


class NoSkips:
    """A skipped test proves nothing, so it fails the run."""

    def __init__(self):
        self.skipped = []

    def pytest_runtest_logreport(self, report):
        if report.skipped:
            self.skipped.append(report.nodeid)

    pytest_collectreport = pytest_runtest_logreport

    def pytest_sessionfinish(self, session):
        if self.skipped and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        for name in self.skipped:
            terminalreporter.line(f"FAILED because it was skipped: {name}", red=True)


def pytest_addoption(parser):
    parser.addoption(
        "--thorough", action="store_true", help="also the slowest tests, and those on further inputs"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("thorough"):
        config.hook.pytest_deselected(items=[each for each in items if _is_thorough(each)])
        items[:] = [each for each in items if not _is_thorough(each)]
    # As the program does. Otherwise a tenth of the time goes to looking through the modules for garbage.
    gc.freeze()
    gc.set_threshold(50_000, 10, 10)


def _is_thorough(item):
    mark, case = item.get_closest_marker("thorough"), item.name.partition("[")[2]
    # Importing that recording at all takes several seconds in each process.
    return "fair-0.19" in case or (mark and (not mark.args or any(each in case for each in mark.args)))


def pytest_configure(config):
    config.addinivalue_line("markers", "thorough(*ids): only with --thorough; given ids, only those cases")
    config.pluginmanager.register(NoSkips())
    _hide_the_users_settings(config)
    # A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def _hide_the_users_settings(config):
    """No test may reach the cluster or the history of whoever runs it."""
    folder = tempfile.TemporaryDirectory()
    patch = pytest.MonkeyPatch()
    config.add_cleanup(folder.cleanup)
    config.add_cleanup(patch.undo)
    for name in list(os.environ):
        if name.startswith(("KUEUE_HISTORY_", "KUBERNETES_SERVICE_")) and name != SERVER_VARIABLE:
            patch.delenv(name)
    patch.setenv("KUBECONFIG", str(Path(folder.name, "no-kubeconfig")))
    patch.setenv("XDG_DATA_HOME", folder.name)


class _ForAnyEngine(dict):
    """SQLAlchemy begins each key with the engine's own dialect."""

    def get(self, key):
        return super().get(key[1:])

    def __setitem__(self, key, compiled):
        super().__setitem__(key[1:], compiled)


@pytest.fixture(scope="session", autouse=True)
def _statements_are_compiled_once():
    """Not again for each test's database."""
    sharing = partial(create_engine, execution_options={"compiled_cache": _ForAnyEngine()})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("store.postgres.database.create_engine", sharing)
        yield


@pytest.fixture(scope="session")
def postgres_url():
    with postgres_server() as url:
        yield url


@pytest.fixture
def database_url(postgres_url):
    with scratch_database(postgres_url) as url:
        yield url
