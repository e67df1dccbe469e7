"""The pages for a reader who may see one namespace, with a real token."""

import pytest

from tests.support.access import listing
from tests.support.pages import read


@pytest.fixture(scope="module")
def tenant(callers):
    return callers.new(listing("Workload", "Pod", "Event"), "research")


@pytest.fixture
def client(guarded_client, tenant, monkeypatch):
    monkeypatch.setitem(guarded_client.headers, "Authorization", tenant.headers["Authorization"])
    return guarded_client


def test_a_hidden_preemptor_is_text_without_a_link(client, stories):
    page = read(client, f"/workloads/{stories.find('research/train').uid}")
    assert "a workload in another namespace" in page.text
    assert page.links
    assert not [text for _, text in page.links if "another namespace" in text]
    assert "hotfix" not in page.text
    read(client, f"/workloads/{stories.find('prod/hotfix').uid}", 404)


def test_a_part_that_needs_more_rights_gives_way_to_a_note(client):
    queue = read(client, "/cluster-queues/shared")
    assert "Its settings are not shown: this needs the right to list ClusterQueue" in queue.text
    assert "1 Workload that you may see research/train" in queue.text
    audit = read(client, "/audit")
    assert "not shown: this needs the right" in audit.text
    assert "Preemptions by Kueue 1 " in audit.text
    assert "Ask an administrator" in read(client, "/cohorts/unfair", 403).text


def test_a_page_says_who_is_signed_in_and_offers_to_sign_out(client, tenant):
    page = read(client, "/status")
    assert f"{tenant.account.replace('/', ':')} Sign out" in page.text
    assert {"class": "user", "method": "post", "action": "/sign-out"} in page.all("form")
