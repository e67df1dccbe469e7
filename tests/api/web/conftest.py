import pytest

from tests.support.pages import reader_of


@pytest.fixture(scope="session")
def stories(recording):
    return recording("stories-0.19")


@pytest.fixture(scope="module")
def client(stories):
    with reader_of(stories) as client:
        yield client
