"""A browser's sign-in, with real tokens, a real API server and real Postgres."""

import re
import secrets
from contextlib import closing, contextmanager
from datetime import timedelta

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from api.access.reviews import RECHECK_SECONDS, TRUST_SECONDS
from api.access.tokens import COOKIE
from store.postgres.database import Database
from tests.support.access import guarded
from tests.support.control_plane import ref, wait_for
from tests.support.failover import execute, replicated_postgres
from tests.support.pages import BROWSER
from tests.support.postgres import scratch_database

WORKLOADS = "/api/v1/workloads"


@contextmanager
def serving(url, callers, cluster="default"):
    with closing(Database(url)) as database, guarded(database, callers.kubeconfig, cluster) as client:
        yield client


@pytest.fixture
def url(stories):
    return stories.url


@pytest.fixture
def client(guarded_client, url):
    execute(url, "DELETE FROM browser_sessions")
    yield guarded_client
    guarded_client.cookies.clear()


def sign_in(client, caller):
    """Returns the headers of someone who has copied the cookie."""
    response = client.post("/sign-in", data={"token": caller.token})
    assert response.status_code == 303, response.text
    client.cookies.clear()
    return {"Cookie": f"{COOKIE}={response.cookies[COOKIE]}"}


def status(client, headers):
    return client.get("/api/v1/status", headers=headers).status_code


def count(url):
    return execute(url, "SELECT count(*) FROM browser_sessions")


def test_a_browser_signs_in_returns_to_its_page_and_signs_out(client, callers):
    form = client.get("/pods?a=%3Cb%3E", headers=BROWSER)
    assert (form.status_code, form.headers["content-type"]) == (401, "text/html; charset=utf-8")
    [wanted] = re.findall(r'name="next" value="([^"]*)"', form.text)
    origin = {"Origin": str(client.base_url).rstrip("/")}
    refused = client.post("/sign-in", data={"token": "nonsense", "next": wanted}, headers=origin)
    assert refused.status_code == 401
    assert "nonsense" not in refused.text
    assert not client.cookies
    token = callers.tenant("research").token
    accepted = client.post("/sign-in", data={"token": f"{token}\n", "next": wanted}, headers=origin)
    assert (accepted.status_code, accepted.headers["location"]) == (303, "/pods?a=%3Cb%3E")
    assert {"httponly", "samesite=lax"} <= set(accepted.headers["set-cookie"].lower().split("; "))
    assert {each["namespace"] for each in client.get(WORKLOADS).json()["items"]} == {"research"}
    assert client.post("/sign-out", headers=origin).status_code == 303
    assert client.get(WORKLOADS).status_code == 401


@pytest.mark.parametrize(
    "wanted",
    ["//other.example", "https://other.example", "/\\other.example", "/\t/other.example", "/a\r\nb: c"],
)
def test_signing_in_leads_to_no_other_site(client, callers, wanted):
    response = client.post("/sign-in", data={"token": callers.auditor.token, "next": wanted})
    assert response.headers["location"] == "/"


@pytest.mark.parametrize("path", ["/sign-in", "/sign-out"])
@pytest.mark.parametrize(
    "headers", [{"Origin": "http://other.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}]
)
def test_another_site_cannot_sign_a_browser_in_or_out(client, callers, path, headers):
    response = client.post(path, data={"token": callers.auditor.token}, headers=headers)
    assert response.status_code == 403
    assert "set-cookie" not in response.headers


@pytest.mark.parametrize(
    ("token", "status"), [("", 401), ("x" * 5000, 401), ("x" * 100_000, 413), ("\0é", 401)]
)
def test_a_form_without_a_usable_token_is_refused(client, token, status):
    assert client.post("/sign-in", data={"token": token}).status_code == status


def test_the_database_has_neither_the_token_nor_the_cookie(client, callers, url):
    cookie = sign_in(client, callers.auditor)["Cookie"].partition("=")[2]
    row = execute(url, "SELECT id || holder || sealed FROM browser_sessions").decode("latin-1")
    assert not [part for part in (cookie, *callers.auditor.token.split(".")) if part[:20] in row]


def test_a_token_in_the_cookie_is_no_sign_in(client, callers):
    for value in (callers.auditor.token, "%00", '"\\351"'):
        assert status(client, {"Cookie": f"{COOKIE}={value}"}) == 401


def test_signing_in_again_ends_the_former_sign_in(client, callers):
    former = sign_in(client, callers.auditor)
    client.post("/sign-in", data={"token": callers.auditor.token}, headers=former)
    assert [status(client, former), status(client, {})] == [401, 200]


def test_signing_out_ends_an_open_stream_and_no_other_sign_in(client, callers, pass_time):
    one, other = sign_in(client, callers.auditor), sign_in(client, callers.auditor)
    with client.stream("GET", "/api/v1/journal/stream?after=now", headers=one, timeout=10) as stream:
        lines = stream.iter_lines()
        assert next(lines) == ": caught up"
        client.post("/sign-out", headers=one)
        pass_time(RECHECK_SECONDS)
        assert ": caught up" not in lines
    assert [status(client, one), status(client, other)] == [401, 200]


def test_a_revoked_token_ends_the_sign_in(client, callers, url, pass_time):
    caller = callers.new()
    namespace, name = caller.account.split("/")
    # Once the API server has seen a token it trusts it for ten seconds, so another is reviewed in its place.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("api.access.reviews.Reviews.user", lambda self, _: self._users(callers.auditor.token))
        cookie = sign_in(client, caller)
    callers.plane.delete(ref("v1", "ServiceAccount", name, namespace))
    wait_for(lambda: pass_time(TRUST_SECONDS) or status(client, cookie) == 401, "the token to lapse")
    assert count(url) == 0


def test_a_sign_in_expires_and_its_row_goes(client, callers, url):
    cookie = sign_in(client, callers.auditor)
    assert execute(url, "SELECT expires_at - now() FROM browser_sessions") <= timedelta(hours=12)
    execute(url, "UPDATE browser_sessions SET expires_at = now()")
    assert "your session has ended" in client.get("/", headers=cookie | BROWSER).text
    sign_in(client, callers.tenant("research"))
    assert count(url) == 1


def test_one_user_cannot_fill_the_table(client, callers, monkeypatch):
    monkeypatch.setattr("api.access.sessions.MOST_FOR_A_USER", 2)
    cookies = [sign_in(client, each) for each in (callers.tenant("research"), *[callers.auditor] * 3)]
    assert [status(client, each) for each in cookies] == [200, 401, 200, 200]


def test_another_clusters_server_on_the_same_database_knows_no_such_sign_in(client, callers, url):
    cookie = sign_in(client, callers.auditor)
    with serving(url, callers, "other") as other:
        assert [status(other, cookie), status(client, cookie)] == [401, 200]


def test_a_role_that_only_reads_keeps_sessions_if_it_may_read_the_journal(postgres_url, callers):
    role = f"reader_{secrets.token_hex(4)}"
    execute(postgres_url, f"CREATE ROLE {role} LOGIN PASSWORD 'reader'")
    with scratch_database(postgres_url, prepared=True) as url:
        as_reader = make_conninfo(url, user=role, password="reader")
        with serving(url, callers) as owner:
            cookie = sign_in(owner, callers.auditor)
        execute(as_reader, "DELETE FROM browser_sessions_for_readers")
        with pytest.raises(psycopg.errors.WithCheckOptionViolation):
            execute(as_reader, "INSERT INTO browser_sessions_for_readers VALUES ('', '', '', now())")

        execute(url, f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
        execute(url, f"ALTER ROLE {role} SET default_transaction_read_only = on")
        with serving(as_reader, callers) as reader:
            assert status(reader, cookie) == 200
            assert reader.post("/sign-out", headers=cookie).status_code == 303
            assert [status(reader, cookie), status(reader, sign_in(reader, callers.auditor))] == [401, 200]
    execute(postgres_url, f"DROP ROLE {role}")


@pytest.mark.thorough
def test_on_a_replica_sessions_need_the_primary_and_say_so(callers):
    with replicated_postgres() as pair:
        with closing(Database(pair.primary)) as database:
            database.prepare(create=True)
        pair.start_replica()
        hosts = [psycopg.conninfo.conninfo_to_dict(each)["host"] for each in (pair.replica, pair.primary)]
        both = make_conninfo(pair.replica, host=",".join(hosts))
        assert execute(both, "SELECT pg_is_in_recovery()")
        with serving(pair.replica, callers) as alone, serving(both, callers) as client:
            cookie = sign_in(client, callers.auditor)
            refused = alone.post("/sign-in", data={"token": callers.auditor.token})
            assert (refused.status_code, "REPLICA,PRIMARY" in refused.text) == (503, True)
            assert status(alone, callers.auditor.headers) == 200
            refused = alone.post("/sign-out", headers=cookie | {"Accept": "text/html"})
            assert (refused.status_code, refused.headers["content-type"][:9]) == (503, "text/html")
            assert "not signed out" in refused.text
            assert "set-cookie" not in refused.headers
            assert status(client, cookie) == 200
            client.post("/sign-out", headers=cookie)
            assert status(client, cookie) == 401
