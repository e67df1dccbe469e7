import time
from types import SimpleNamespace

import pytest

from tests.support.access import Callers


@pytest.fixture(scope="session")
def callers(shared_control_plane):
    return Callers(shared_control_plane)


@pytest.fixture
def pass_time(monkeypatch):
    """Call it with seconds, to age what a server in this process remembers of its reviews."""
    passed = []
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + sum(passed))
    for module in ("cache", "rights"):
        monkeypatch.setattr(f"api.access.{module}.time", clock)
    return passed.append
