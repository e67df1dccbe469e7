import time
from types import SimpleNamespace

import pytest
from async_lru import alru_cache

from tests.support.access import Callers, guarded
from tests.support.pages import reader_of


@pytest.fixture(scope="session")
def callers(shared_control_plane):
    return Callers(shared_control_plane)


@pytest.fixture(scope="session")
def stories(recording):
    return recording("stories-0.19")


@pytest.fixture(scope="session")
def client(stories):
    with reader_of(stories) as client:
        yield client


@pytest.fixture(scope="session")
def guarded_client(stories, callers):
    """Of a server that asks for tokens. A test must leave no cookie or header in it."""
    with guarded(stories.database, callers.kubeconfig) as client:
        yield client


@pytest.fixture(scope="session", autouse=True)
def caches():
    """Each cache of reviews in this process, with its lifetime."""
    made = []

    def noting(size, *, ttl, **options):
        def decorate(function):
            made.append((alru_cache(size, ttl=ttl, **options)(function), ttl))
            return made[-1][0]

        return decorate

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("api.access.reviews.alru_cache", noting)
        yield made


@pytest.fixture
def pass_time(monkeypatch, caches):
    """Call it with seconds, to age what a server in this process remembers of its reviews."""
    passed = []
    monkeypatch.setattr(
        "api.access.rights.time", SimpleNamespace(monotonic=lambda: time.monotonic() + sum(passed))
    )

    def let_pass(seconds):
        passed.append(seconds)
        # They expire by the event loop's clock, which cannot be moved without timing out every connection.
        for cache, lifetime in caches:
            if lifetime <= seconds:
                cache.cache_clear()

    return let_pass
