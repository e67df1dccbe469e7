"""No route tells a tenant of another, with real tokens and real recordings."""

import base64
import html
import re
from contextlib import ExitStack

import pytest

from store.queries.catalog import ANSWERERS
from tests.support.access import guarded
from tests.support.histories import RECORDINGS, Recorded
from tests.support.postgres import scratch_database
from tests.support.sweep import Sweep

SIMILAR = r'; similar: ([^"]*)'
# All in one database, with the same names of namespaces.
CLUSTERS = {
    "new": ("stories-0.19", "watch.jsonl.xz"),
    "old": ("stories-0.10", "watch.jsonl.xz"),
    "logged": ("stories-0.19", "kueue-log.jsonl.xz"),
}
RIVALS = {"research": "prod/hotfix", "prod": "research/train", "node-level": "platform/critical-agent"}


@pytest.fixture(scope="module")
def servers(postgres_url, tmp_path_factory, callers):
    with ExitStack() as stack:
        recorded = Recorded(
            stack.enter_context(scratch_database(postgres_url, prepared=True)), tmp_path_factory.mktemp("all")
        )
        stack.callback(recorded.database.close)
        for cluster, (recording, file) in CLUSTERS.items():
            recorded.load(RECORDINGS / recording / file, cluster=cluster)
        yield {
            cluster: stack.enter_context(guarded(recorded.database, callers.kubeconfig, cluster))
            for cluster in CLUSTERS
        }


def sweep_for(cluster, namespace):
    return Sweep(CLUSTERS[cluster][0], namespace, (RIVALS | {"starved": "hog/squatter"})[namespace])


def everything_in(response):
    """With the cursor opened up."""
    cursors = re.findall(r'"nextCursor":"([^"]+)"', response.text)
    opened = [base64.urlsafe_b64decode(each + "==").decode("latin-1") for each in cursors]
    return "\n".join([response.text, *response.headers.values(), *opened])


@pytest.mark.parametrize(
    ("cluster", "namespace"),
    [
        *(("new", namespace) for namespace in (*RIVALS, "starved")),
        ("old", "research"),
        ("logged", "research"),
        ("logged", "prod"),
    ],
)
@pytest.mark.thorough("new-node-level", "logged-prod", "new-prod", "old-research", "new-starved")
def test_no_answer_has_a_trace_of_another_tenant(servers, callers, cluster, namespace):
    sweep, answered = sweep_for(cluster, namespace), 0
    for _, url in sweep.requests(options=(cluster, namespace) == ("new", "research")):
        response = servers[cluster].get(url, headers=callers.tenant(namespace).headers)
        assert response.status_code in (200, 400, 403, 404), (url, response.text)
        assert not sweep.leaks(everything_in(response)), (url, response.text)
        answered += f'"namespace":"{namespace}"' in response.text
    assert answered > 5


@pytest.mark.parametrize(
    ("namespace", "only"), [("research", None), ("prod", ("victim",)), ("node-level", ("preemptor",))]
)
@pytest.mark.thorough("research")
def test_no_parameter_tells_whether_another_tenants_thing_exists(servers, callers, namespace, only):
    answers, sweep = {}, sweep_for("new", namespace)

    def answer(value, url):
        if url not in answers:
            response = servers["new"].get(url, headers=callers.tenant(namespace).headers)
            # The gap after the record's end lasts up to the moment of asking.
            text = re.sub(r'"to":"[^"]*",(?="reason":"after-recording")', "", response.text)
            # Near matches follow the spelling of what was asked, and must be the tenant's to see.
            assert not sweep.leaks(" ".join(re.findall(SIMILAR, text))), (url, text)
            answers[url] = response.status_code, re.sub(SIMILAR, "", text)
        return answers[url]

    for (real, real_url), (decoy, decoy_url) in sweep.probes(only):
        status, text = answer(decoy, decoy_url)
        assert answer(real, real_url) == (status, text.replace(decoy, real)), real_url
    assert len(answers) > 10


@pytest.mark.parametrize("namespace", RIVALS)
@pytest.mark.thorough("prod", "node-level")
def test_no_page_has_a_trace_of_another_tenant(servers, callers, namespace):
    sweep = sweep_for("new", namespace)
    headers = callers.tenant(namespace).headers | {"Accept": "text/html"}
    pages = dict(sweep.crawl(lambda url: servers["new"].get(url, headers=headers)))
    for url, response in pages.items():
        assert response.status_code < 500, url
        assert not sweep.leaks(html.unescape(response.text)), url
    [workload] = [each for each in sweep.own if each["kind"] == "Workload"]
    [story, *_] = [url for url in pages if url.startswith(f"/workloads/{workload['uid']}")]
    assert "another namespace" in pages[story].text
    in_full = servers["new"].get(story, headers=headers | callers.auditor.headers)
    assert sweep.other_name in sweep.leaks(in_full.text)


def test_the_same_requests_show_an_auditor_the_other_tenant_but_no_other_cluster(servers, callers):
    sweep, answered, telling = sweep_for("new", "research"), set(), set()
    elsewhere = ['"old"', *(each["uid"] for each in sweep_for("old", "research").own)]
    # Only the second of these has a cohort.
    for question, url in [*sweep.requests(), *sweep_for("new", "starved").requests()]:
        if question not in answered:
            response = servers["new"].get(url, headers=callers.auditor.headers)
            assert not [each for each in elsewhere if each in response.text], url
            if response.is_success:
                answered.add(question)
                telling |= {question.path} if "hotfix" in sweep.leaks(response.text) else set()
    assert answered == set(ANSWERERS)
    assert telling >= {"/workloads/{uid}/timeline", "/preemptions"}


@pytest.mark.parametrize("cluster", CLUSTERS)
def test_a_tenant_learns_that_it_was_preempted_and_why(servers, callers, cluster):
    headers = callers.tenant("research").headers
    [mine] = servers[cluster].get("/api/v1/preemptions", headers=headers).json()["items"]
    assert "train" in mine["victim"]["name"]
    assert mine["preemptionReason"] == "InClusterQueue"
    assert mine["preemptor"]["resolution"] == "hidden"
    assert "ask an administrator" in mine["message"]
    everyones = servers[cluster].get("/api/v1/preemptions", headers=callers.auditor.headers).json()["items"]
    [same] = [each for each in everyones if each["id"] == mine["id"]]
    assert "hotfix" in same["preemptor"]["name"]
    assert mine["preemptorPath"] == same["preemptorPath"]
    for field in ("priority", "clusterQueue"):
        assert mine["preemptor"][field] == same["preemptor"][field] is not None or cluster == "logged"


@pytest.mark.parametrize(("namespace", "other"), RIVALS.items())
def test_an_administrator_sees_what_the_tenants_own_events_name(servers, callers, namespace, other):
    headers = {"Authorization": f"Bearer {callers.plane.token}"}
    events = servers["new"].get("/api/v1/events", params={"namespace": namespace}, headers=headers)
    leaks = sweep_for("new", namespace).leaks(events.text)
    assert leaks
    assert "hidden" not in events.text
    assert other.split("/")[1] in servers["new"].get("/api/v1/preemptions", headers=headers).text


def test_rights_in_one_cluster_open_nothing_of_another(servers, callers):
    client, headers = servers["new"], callers.auditor.headers
    elsewhere = sweep_for("old", "research")
    asked = set()
    for question, url in elsewhere.requests(options=False):
        if question not in asked:
            asked.add(question)
            if "uid" in question.path_parameters:
                assert client.get(url, headers=headers).status_code == 404, url
            other = client.get(f"{url}&cluster=old", headers=headers)
            assert other.status_code == 404
            assert other.text == client.get(f"{url}&cluster=zzz", headers=headers).text.replace("zzz", "old")
    assert {"/workloads", "/workloads/{uid}/timeline", "/preemptions"} <= {each.path for each in asked}
    status = client.get("/api/v1/status", headers=headers).json()
    assert [each["cluster"] for each in status["clusters"]] == ["new"]
