"""What the pages say, and what they do with their parameters."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest

from api.web.rendering import POLICY
from history.contract.objects.workloads import WORKLOADS
from store.postgres.database import Database
from tests.support.builders import Scene, moment
from tests.support.histories import truth
from tests.support.pages import BROWSER, Html, crawl, read, reader_of

DAY = 86400


def life(client, history, name, query=""):
    subject = history.find(name)
    folder = {"Workload": "workloads", "Pod": "pods"}.get(subject.kind, "owners")
    return read(client, f"/{folder}/{subject.uid}{query}")


def jobs_in(page):
    return [text for address, text in page.links if address.startswith("/workloads/") and "/" in text]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("name=TRAI&namespace=&state=&since=&until=", ["research/train"]),
        ("name=chain/a", ["chain/a", "chain/c"]),
        ("name=nightly", ["reuse/nightly", "reuse/nightly"]),
        ("name=job&clusterQueue=shared", ["prod/hotfix", "research/train"]),
        ("name=job&namespace=wait&state=pending", ["wait/too-big"]),
        ("name=job&clusterQueue=shared&state=pending&at=2026-12-25T10:54:24Z", ["research/train"]),
        ("name=train&since=2026-12-25T10:55:00Z&until=2026-12-25&namespace=prod", []),
    ],
)
def test_the_search_finds_workloads(client, query, found):
    table = client.get(f"/?{query}").text.partition('aria-label="Workloads"')[2]
    assert jobs_in(Html(table)) == found


def test_the_search_finds_a_bare_pod_and_its_page_takes_the_refusal_apart(client):
    page = read(client, read(client, "/?name=inference").link("serving/inference"))
    assert "3 nodes were short of memory, 2 were short of CPU" in page.text
    assert page.all("svg", "unschedulable")


def test_a_pending_job_has_its_place_in_line_in_the_list_and_on_its_page(client):
    found = read(client, "/?namespace=wait&at=2026-12-25T10:54:22Z")
    assert "2 of 2 in line" in found.text
    assert "can never fit" in found.text
    page = read(client, found.link("wait/second"))
    assert re.search(r"Place 2 of 2, behind wait/too-big ?\. It fits once others have finished", page.text)


def test_a_job_without_a_workload_has_a_page(new_history):
    scene = Scene()
    job = scene.job("stray")
    scene.event(job, 5, "FailedCreate", "pods is forbidden: exceeded quota", type_="Warning")
    with reader_of(new_history().load_lines(scene.lines())) as client:
        address = read(client, "/?name=stray").link(f"{job.namespace}/stray")
        assert address == f"/owners/{job.uid}"
        assert "exceeded quota" in read(client, address).text


def test_a_preemptors_page_links_to_all_its_victims(client, stories):
    assert set(jobs_in(life(client, stories, "many/big"))) >= {f"many/small-{index}" for index in range(3)}


def test_a_workload_leads_to_its_queues_flavor_and_cohort_as_they_were_then(client, stories):
    page = life(client, stories, "starved/entitled")
    reserved_at = stories.workload("starved/entitled").attempts[-1].reserved_at
    for name in ("main", "default", "unfair"):
        assert f"As it was at {reserved_at:%Y-%m-%d %H:%M:%S}" in read(client, page.link(name)).text


def test_a_queue_shows_the_quota_of_the_moment_and_who_changed_it(client, stories):
    waiting = next(each for each in stories.workload("late/lost").phases if each.cluster_queue)
    then = read(client, f"/cluster-queues/late?at={waiting.started_at.isoformat()}")
    now = read(client, "/cluster-queues/late")
    assert "nvidia.com/gpu default 0 1 " in then.text
    assert "nvidia.com/gpu default 0 2 " in now.text
    assert 'nominalQuota: "1" → "2"' in now.text
    assert (
        "It did not exist at 2020-01-01 23:59:59" in read(client, "/cluster-queues/late?at=2020-01-01").text
    )


def test_an_earlier_moment_is_explained_as_it_stood(client, stories):
    page = life(client, stories, "research/train", "?at=2026-12-25T19:54:24&timezone=Asia/Tokyo")
    assert "As of 2026-12-25 19:54:24 pending" in page.text
    assert "Times in Asia/Tokyo" in read(client, page.link("prod/hotfix")).text


def test_routine_events_show_on_request(client, stories):
    page = life(client, stories, "research/train")
    assert "CreatedWorkload" not in page.text
    assert "CreatedWorkload" in read(client, page.link("Show routine Events")).text


def test_the_audit_counts_what_kueue_logged_and_offers_it_as_csv(client):
    page, logged = read(client, "/audit"), len(truth("stories-0.19")["preemptions"])
    assert f"Preemptions by Kueue {logged} " in page.text
    assert "starved/entitled hog The queue never takes its quota back" in page.text
    downloads = [address for address, text in page.links if text.endswith("CSV")]
    assert len(downloads) == 7
    for address in downloads:
        assert len(client.get(address).text.splitlines()) > 1
    narrowed = read(client, "/audit?clusterQueue=many&since=2026-12-25&timezone=Asia/Tokyo")
    assert "Preemptions by Kueue 3 " in narrowed.text
    asked = parse_qs(urlsplit(narrowed.link("CSV")).query)
    assert (asked["since"], asked["clusterQueue"]) == (["2026-12-24T15:00:00Z"], ["many"])


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("/?since=teatime", "since: 'teatime' is not a time"),
        ("/?since=1h&until=2h", "runs backward"),
        ("/?state=sleeping", "state:"),
        ("/?namspace=a", "Unknown parameter 'namspace'"),
        ("/?name=a&name=b", "more than once"),
        ("/?name=%00", "not valid text"),
        ("/?cursor=nonsense", "cursor:"),
        ("/?timezone=Mars", "not a time zone"),
        ("/evictions?by=me", "by:"),
    ],
)
def test_a_bad_value_is_named_and_the_form_is_kept(client, address, cause):
    page = read(client, f"{address}&clusterQueue=shared", 400)
    assert cause in page.text
    assert {"name": "clusterQueue", "value": "shared"}.items() <= next(
        each for each in page.all("input") if each["name"] == "clusterQueue" and "type" not in each
    ).items()


@pytest.mark.parametrize(
    "window", ["since=1970-01-01&until=9999-12-30", "until=1970-01-01", "since=8999-12-31"]
)
def test_any_window_can_be_drawn(client, stories, window):
    for path in ("/cohorts/unfair", "/audit", f"/workloads/{stories.find('research/train').uid}"):
        read(client, f"{path}?{window}&timezone=Pacific/Kiritimati")


@pytest.mark.parametrize(
    "address",
    ["/nothing", "/workloads/x", "/owners/x", "/cluster-queues/x", "/cohorts/x", "/static/x", "/?cluster=x"],
)
def test_what_is_not_there_gets_a_page_that_says_where_to_look(client, address):
    assert read(client, address, 404).link("search by name") == "/"


def test_the_rest_routes_keep_their_problem_documents_even_for_a_browser(client):
    for address in ("/api/v1/nothing", "/api/v1/workloads?limit=0"):
        assert client.get(address, headers=BROWSER).headers["content-type"].startswith("application/problem")


def test_pages_forbid_other_hosts_and_are_not_cached_though_their_files_are(client):
    for address in ("/", "/nothing"):
        headers = client.get(address, headers=BROWSER).headers
        assert (headers["content-security-policy"], headers["cache-control"]) == (POLICY, "no-store")
    assert "max-age" in client.get("/static/style.css").headers["cache-control"]


def test_without_postgres_a_page_says_to_try_again(new_history, tmp_path):
    history = new_history()
    history.database.close()
    history.database = Database(f"postgresql://user@/name?host={tmp_path}")
    with reader_of(history) as client:
        assert "Try again shortly" in read(client, "/", 503).text


def test_unwatched_time_is_shaded_and_listed(new_history):
    scene = Scene()
    scene.cluster_queue()
    workload = scene.workload(scene.job("long"), 0).admit(100).wait(900).finish(1000)
    for at in (0, 100, 900, 1000):
        scene.event(scene.pod(f"other-{at}", at), at, "Started", "")
    history = new_history().load_lines(scene.lines(until=101)).load_lines(scene.lines(since=900))
    with reader_of(history) as client:
        [shade, *_] = read(client, f"/workloads/{workload.uid}").all("rect", "unwatched")
        assert (shade["x"], shade["width"]) == ("10.0%", "80.0%")
        assert "13m 20s unwatched" in read(client, "/status").text


@pytest.mark.thorough
def test_with_two_clusters_every_link_keeps_to_its_own(new_history):
    scene, history = Scene(), new_history()
    scene.cluster_queue(cohortName="all")
    scene.local_queue()
    scene.workload(scene.job("twin"), 1).admit(2).finish(9)
    for cluster in ("east", "west"):
        history.load_lines(scene.lines(), cluster=cluster)
    with reader_of(history) as client:
        assert {response.status_code for _, response in crawl(client, most_of_a_kind=1)} == {200}
        in_west = dict(crawl(client, "/?cluster=west"))
        assert any(each.startswith("/workloads/") and "cluster=west" in each for each in in_west)
        for address, response in in_west.items():
            assert "cluster=east" not in response.text, address
        for path in ("/cluster-queues/main", f"/workloads/{history.items(WORKLOADS)[0].uid}"):
            assert {"name": "cluster"} in read(client, path, 400).all("select")


@pytest.mark.thorough
def test_a_long_and_busy_record_is_drawn_in_bounded_parts(new_history):
    scene = Scene()
    scene.cluster_queue()
    scene.local_queue()
    scene.workload(scene.job("ancient"), 1).admit(2).finish(9)
    for index in range(110):
        scene.workload(None, 30 * DAY + index, name=f"recent-{index}")
    job = scene.job("wide", 30 * DAY)
    wide = scene.workload(job, 30 * DAY, count=45).admit(30 * DAY + 1)
    for index in range(45):
        scene.pod(f"wide-{index}", 30 * DAY + 2, owner=job)
    with reader_of(new_history().load_lines(scene.lines())) as client:
        newest = read(client, "/cluster-queues/main")
        assert "The newest 100 Workloads" in newest.text
        older = read(client, newest.link("Older"))
        names = jobs_in(newest.section("chart")) + jobs_in(older.section("chart"))
        assert len(names) == len(set(names)) == 111
        assert len(jobs_in(newest.section("line"))) == 25
        assert "These are the first 25" in newest.text
        ancient = read(client, f"/cluster-queues/main?at={moment(5).isoformat()}")
        assert jobs_in(ancient) == [f"{job.namespace}/ancient"]
        early = read(client, f"/cluster-queues/main?at={moment(30 * DAY + 2).isoformat()}")
        assert "4 Workloads of the moment shown" in early.text
        assert f"Cluster default, {moment(23 * DAY):%Y-%m-%d}" in read(client, "/audit").text
        page = read(client, f"/workloads/{wide.uid}")
        assert "the newest 40 Pods" in page.text
        assert read(client, page.link("List all of its Pods")).text.count("/wide-") == 45
