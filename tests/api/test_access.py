"""Who gets in, with real tokens and a real API server."""

import asyncio
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from litestar import get
from litestar.testing import TestClient

from api.access.reviews import AUDIT, TRUST_SECONDS
from api.app import create_app
from api.service import AnyRequest, Service, history_for
from cli.wiring.reviews import reviewing
from history.contract.record.status import STATUS
from history.errors import UnauthenticatedError
from ingest.kubernetes.client import ApiServer
from store.recording.leadership import claim_name
from tests.support.access import AUDITOR, REVIEWER, SCRAPER, guarded, listing
from tests.support.builders import Scene
from tests.support.control_plane import wait_for
from tests.support.proxy import Proxy

WORKLOADS = "/api/v1/workloads"


def with_later_routes(service):
    """Routes whose author gave access control no thought."""

    @get(["/later", "/static/later/on"], sync_to_thread=True)
    def later(request: AnyRequest) -> list[str]:
        return [each.cluster for each in history_for(request).ask(STATUS, STATUS.query()).clusters]

    app = create_app(service)
    app.register(later)
    return app


@pytest.fixture(scope="module")
def client(stories, callers):
    with guarded(stories.database, callers.kubeconfig, app_factory=with_later_routes) as client:
        yield client


@pytest.fixture
def reviews(monkeypatch):
    """Counts the reviews that reach the API server, by kind."""
    counts, post = Counter(), ApiServer.post

    async def counting(self, path, body):
        counts[body["kind"]] += 1
        return await post(self, path, body)

    monkeypatch.setattr(ApiServer, "post", counting)
    return counts


def namespaces_in(response):
    assert response.status_code == 200, response.text
    return {each["namespace"] for each in response.json()["items"]}


def test_every_route_but_the_probes_and_the_form_needs_a_token(client, stories):
    app = with_later_routes(Service(stories.database))
    paths = {re.sub(r"\{.*?\}", "x", route.path) for route in app.routes if "GET" in route.methods}
    assert {WORKLOADS, "/later", "/metrics", "/schema/openapi.json"} < paths
    for path in paths - {"/healthz", "/readyz", "/sign-in"}:
        for headers in ({}, {"Authorization": "Bearer nonsense"}):
            response = client.get(path, headers=headers)
            if not path.startswith("/static/"):
                assert response.status_code == 401, path
                assert response.headers["www-authenticate"].startswith("Bearer")
    assert [client.get(path).text for path in ("/healthz", "/readyz")] == ["ok\n", "ok\n"]


def test_an_open_route_can_read_no_history(client, callers):
    assert client.get("/static/later/on").json() == []
    assert client.get("/later", headers=callers.auditor.headers).json() == ["default"]


def test_a_caller_sees_the_namespaces_where_they_may_list_workloads(client, callers):
    caller = callers.new(listing("Workload"), "research")
    callers.plane.grant(caller.account, listing("Workload"), "twice")
    callers.plane.grant(caller.account, [rule | {"verbs": ["get"]} for rule in listing("Workload")], "prod")
    assert namespaces_in(client.get(WORKLOADS, headers=caller.headers)) == {"research", "twice"}
    assert client.get(WORKLOADS, params={"namespace": "prod"}, headers=caller.headers).status_code == 403
    assert namespaces_in(client.get(WORKLOADS, headers=callers.new().headers)) == set()


def test_the_auditor_role_opens_all_history_and_nothing_in_the_cluster(client, callers):
    assert len(namespaces_in(client.get(WORKLOADS, headers=callers.auditor.headers))) > 20
    with callers.plane.client_for(callers.auditor.token) as cluster:
        assert cluster.get("/api/v1/namespaces/default/pods").status_code == 403


def test_metrics_need_their_own_right_or_the_auditor_role(client, callers):
    scraper = callers.new([SCRAPER])
    for caller, status in ((scraper, 200), (callers.auditor, 200), (callers.tenant("research"), 403)):
        assert client.get("/metrics", headers=caller.headers).status_code == status
    assert namespaces_in(client.get(WORKLOADS, headers=scraper.headers)) == set()


@pytest.mark.parametrize("kind", ["Workload", "Pod", "Event"])
def test_each_kind_needs_its_own_right(client, callers, kind):
    headers = callers.tenant("node-level", kind).headers
    found = {
        path: client.get(f"/api/v1/{path}", headers=headers).json()["items"]
        for path in ("workloads", "pods", "events", "preemptions")
    }
    # The scheduler preempted a Pod there, and Kueue nothing.
    wanted = {"Workload": ["workloads"], "Pod": ["pods", "preemptions"], "Event": ["events"]}[kind]
    assert [path for path, items in found.items() if items] == wanted
    for workload in found["workloads"]:
        timeline = client.get(f"{WORKLOADS}/{workload['uid']}/timeline", headers=headers).json()["items"]
        assert {entry["object"]["kind"] for entry in timeline} == {"Workload"}
        assert "event" not in {entry["type"] for entry in timeline}
    assert all(pod["workload"]["resolution"] == "hidden" for pod in found["pods"])
    assert all(event["object"]["name"] and not event["object"]["owner"] for event in found["events"])
    assert not client.get("/api/v1/pods?reason=Scheduled", headers=headers).json()["items"]


def test_a_withdrawn_right_stops_working_soon(client, callers, pass_time):
    caller = callers.new(listing("Workload"), "research")
    assert namespaces_in(client.get(WORKLOADS, headers=caller.headers)) == {"research"}
    callers.withdraw(caller, listing("Workload")[0], "research")
    pass_time(TRUST_SECONDS)
    assert namespaces_in(client.get(WORKLOADS, headers=caller.headers)) == set()


def test_a_stream_is_for_auditors_and_ends_with_their_role(client, callers, pass_time):
    path, caller = "/api/v1/journal/stream?after=now", callers.new([AUDITOR])
    with client.stream("GET", path, headers=callers.tenant("research").headers) as refused:
        assert refused.status_code == 403
    with client.stream("GET", path, headers=caller.headers, timeout=10) as stream:
        lines = stream.iter_lines()
        assert next(lines) == ": caught up"
        callers.withdraw(caller, AUDITOR, None)
        pass_time(TRUST_SECONDS)
        assert ": caught up" not in lines


def test_among_many_namespaces_reviews_stay_few(new_history, callers, reviews, pass_time):
    scene = Scene()
    for number in range(150):
        workload = scene.workload(None, name="work", namespace=f"many-{number}")
        if number == 7:
            workload.admit(1).preempt(2, by=scene.workload(None, name="rush", namespace="many-7").admit(3))
    scene.thing("Namespace", "many-0", namespace="")
    caller = callers.new(listing("Workload"), "many-7")
    with guarded(new_history().load_lines(scene.lines()).database, callers.kubeconfig) as client:

        def cost_of(query, expected=("many-7",)):
            reviews.clear()
            assert namespaces_in(client.get(WORKLOADS + query, headers=caller.headers)) == set(expected)
            return reviews.total()

        assert cost_of("?namespace=many-7") <= 5
        lookup = client.get("/api/v1/lookup?name=work&namespace=many-7", headers=caller.headers)
        found = lookup.json()["match"]
        for part in ("timeline", "why"):
            assert client.get(f"{WORKLOADS}/{found['uid']}/{part}", headers=caller.headers).status_code == 200
        assert reviews.total() < 20
        assert cost_of("") == 150
        assert cost_of("") == 0
        pass_time(TRUST_SECONDS)
        assert cost_of("") <= 5
        callers.withdraw(caller, listing("Workload")[0], "many-7")
        pass_time(TRUST_SECONDS)
        assert cost_of("", expected=()) <= 5


def test_callers_at_once_share_a_review_and_a_refusal_is_not_remembered(stories, callers, reviews):
    async def ask():
        database = stories.database
        async with reviewing(database, "default", str(callers.kubeconfig), None) as cluster:
            users = await asyncio.gather(*(cluster.user(callers.auditor.token) for _ in range(5)))
            assert await asyncio.gather(*(cluster.allows(user, AUDIT) for user in users)) == [True] * 5
            assert reviews.total() == 2
            for _ in range(2):
                with pytest.raises(UnauthenticatedError):
                    await cluster.user("nonsense")
            assert reviews.total() == 4

    asyncio.run(ask())


def test_one_users_tokens_share_their_reviews(stories, callers, reviews):
    tokens = {callers.plane.service_account_token(*callers.auditor.account.split("/")) for _ in range(3)}
    with guarded(stories.database, callers.kubeconfig) as client:
        costs = []
        for token in tokens:
            assert client.get(WORKLOADS, headers={"Authorization": f"Bearer {token}"}).is_success
            costs.append(reviews.pop("SubjectAccessReview", 0))
    assert [bool(cost) for cost in costs] == [True, False, False]


def test_a_review_that_is_throttled_is_asked_again(stories, callers, tmp_path):
    with Proxy(callers.plane) as proxy:
        kubeconfig = callers.plane.kubeconfig(tmp_path / "proxied", callers.reviewer.token, proxy.url)
        with (
            guarded(stories.database, kubeconfig) as client,
            ThreadPoolExecutor(1) as thread,
        ):
            proxy.refuse(429, retry_after=1)
            wait_for(proxy.is_idle, "the kept connection to be cut")
            answer = thread.submit(client.get, WORKLOADS, headers=callers.auditor.headers)
            wait_for(lambda: proxy.refused, "a refusal")
            proxy.heal()
            assert answer.result().is_success


def test_without_the_api_server_nobody_gets_in(stories, callers, tmp_path, pass_time):
    with ExitStack() as reachable:
        proxy = reachable.enter_context(Proxy(callers.plane))
        kubeconfig = callers.plane.kubeconfig(tmp_path / "proxied", callers.reviewer.token, proxy.url)
        with guarded(stories.database, kubeconfig) as client:
            assert client.get(WORKLOADS, headers=callers.auditor.headers).status_code == 200
            reachable.close()
            pass_time(TRUST_SECONDS)
            response = client.get(WORKLOADS, headers=callers.auditor.headers)
            assert (response.status_code, response.headers["retry-after"]) == (503, "5")
            assert proxy.url.rpartition(":")[2] not in response.text
            assert client.get("/healthz").status_code == 200


def test_a_server_that_may_not_review_lets_nobody_in(stories, callers, tmp_path):
    kubeconfig = callers.plane.kubeconfig(tmp_path / "kubeconfig", callers.new(REVIEWER[:1]).token)
    with guarded(stories.database, kubeconfig) as client:
        assert client.get(WORKLOADS, headers=callers.auditor.headers).status_code == 503


def test_a_name_that_another_cluster_claims_later_is_closed(new_history, callers):
    database = new_history().database
    with guarded(database, callers.kubeconfig) as client:
        assert client.get(WORKLOADS, headers=callers.auditor.headers).status_code == 200
        claim_name(database, "default", "another-kube-system")
        response = client.get(WORKLOADS, headers=callers.auditor.headers)
        assert response.status_code == 503
        assert "different cluster" in response.text


def test_a_server_that_cannot_tell_its_cluster_serves_none_of_several(new_history, callers, tmp_path):
    database = new_history().database
    claim_name(database, "default", "one-kube-system")
    kubeconfig = callers.plane.kubeconfig(tmp_path / "kubeconfig", callers.new(REVIEWER[:2]).token)
    with guarded(database, kubeconfig) as client:
        assert client.get(WORKLOADS, headers=callers.auditor.headers).status_code == 200
        claim_name(database, "other", "another-kube-system")
        response = client.get(WORKLOADS, headers=callers.auditor.headers)
        assert response.status_code == 503
        assert "`get` on the namespace kube-system" in response.text


@pytest.mark.parametrize("header", ["X-Forwarded-Access-Token", "X-Auth-Request-Access-Token"])
def test_a_proxy_can_pass_a_token_but_not_just_a_name(client, callers, header):
    headers = {"Authorization": "Basic YWRtaW46", "X-Forwarded-User": "admin"}
    assert client.get(WORKLOADS, headers=headers).status_code == 401
    headers[header] = callers.tenant("research").token
    assert namespaces_in(client.get(WORKLOADS, headers=headers)) == {"research"}


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("[::1]:1", 200), ("other.example", 400), ("127.0.0.1.other.example", 400)],
)
def test_without_auth_only_loopback_names_are_answered(stories, host, status):
    for any_host in (False, True):
        with TestClient(create_app(Service(stories.database, any_host=any_host))) as client:
            assert client.get(WORKLOADS, headers={"Host": host}).status_code == (200 if any_host else status)
