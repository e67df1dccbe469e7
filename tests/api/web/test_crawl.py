"""No link leads to an error, whatever is on record."""

from urllib.parse import urlsplit

import pytest

from api.web.router import page_router
from history.contract.objects.pods import PODS
from history.contract.objects.workloads import WORKLOADS
from tests.support.histories import CANARY, RECORDINGS
from tests.support.pages import crawl, read, reader_of


def sound_paths(client, **options):
    paths = set()
    for address, response in crawl(client, **options):
        assert response.status_code == 200, (address, response.text)
        assert CANARY not in response.text
        paths.add(urlsplit(address).path)
    return paths


@pytest.mark.thorough
def test_links_lead_from_the_search_to_every_workload_and_pod(client, stories):
    paths = sound_paths(client)
    assert paths >= {f"/workloads/{each.uid}" for each in stories.items(WORKLOADS)} != set()
    assert paths >= {f"/pods/{each.uid}" for each in stories.items(PODS)} != set()


def test_links_lead_from_the_search_to_every_kind_of_page(client):
    paths = sound_paths(client, most_of_a_kind=1)
    routes = {route.path.partition("{")[0] for route in page_router().routes}
    assert [each for each in routes if not any(path.startswith(each) for path in paths)] == ["/owners/"]


def test_every_page_of_an_empty_database_says_how_to_fill_it(new_history):
    with reader_of(new_history()) as client:
        pages = [each for each in sound_paths(client) if not each.startswith(("/static/", "/api/"))]
        assert len(pages) == 7
        for path in pages:
            assert "kueue-history import FILE" in read(client, path).text, path


def test_a_preemptor_that_a_log_only_names_has_a_page_of_its_victims(new_history):
    history = new_history().load(RECORDINGS / "stories-0.19" / "kueue-log.jsonl.xz")
    with reader_of(history) as client:
        page = read(client, read(client, "/evictions").link("prod/job-hotfix-cabac"))
        assert "known only as a preemptor" in page.text
        assert "research/train" in page.text


@pytest.mark.parametrize("file", ["final-list.json.xz", "kueue-log.jsonl.xz"])
@pytest.mark.thorough
def test_a_dump_or_a_log_alone_has_pages_that_admit_to_gaps(new_history, file):
    history = new_history().load(RECORDINGS / "stories-0.19" / file)
    with reader_of(history) as client:
        paths = sound_paths(client, most_of_a_kind=2)
        assert sum(each.startswith("/workloads/") for each in paths) >= 2
        victim = read(client, f"/workloads/{history.find('chain/a').uid}")
        assert "The record is incomplete" in victim.text
        assert victim.all("rect", "unwatched")
        assert "only from dumps or logs" in read(client, "/status").text
        assert "All of it was watched" not in read(client, "/audit").text
