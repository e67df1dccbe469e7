import pytest

from tests.support.browser import chromium
from tests.support.pages import reader_of, served


@pytest.fixture(scope="session")
def stories(recording):
    return recording("stories-0.19")


@pytest.fixture(scope="module")
def client(stories):
    with reader_of(stories) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def url(stories):
    with served(stories) as url:
        yield url
