import os

import pytest

from ingest.kubernetes import client, credentials


@pytest.fixture(autouse=True)
def surroundings(tmp_path, monkeypatch):
    for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.delenv("KUBECONFIG", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(client, "_RELOAD_SECONDS", 0)
    monkeypatch.setattr(credentials, "_REREAD_SECONDS", 0)


@pytest.fixture
def plane(shared_control_plane):
    return shared_control_plane
