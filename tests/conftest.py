import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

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


def pytest_configure(config):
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


@pytest.fixture(scope="session")
def postgres_url():
    with postgres_server() as url:
        yield url


@pytest.fixture
def database_url(postgres_url):
    with scratch_database(postgres_url) as url:
        yield url
