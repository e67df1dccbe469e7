"""The HTTP interface, on a recording."""

import pytest
from litestar.testing import TestClient

from api.app import create_app
from api.service import Service
from store.postgres.database import Database


def problem(response, status):
    assert response.status_code == status
    assert response.headers["content-type"].startswith("application/problem+json")
    assert response.json()["status"] == status
    return response.json()["detail"]


def test_a_deleted_jobs_timeline_names_its_deleted_preemptor(client):
    [train] = client.get("/api/v1/workloads", params={"namespace": "research", "name": "train"}).json()[
        "items"
    ]
    timeline = client.get(f"/api/v1/workloads/{train['uid']}/timeline").json()
    [preemptor] = [entry["preemptor"] for entry in timeline["items"] if entry["type"] == "preempted"]
    assert (preemptor["namespace"], preemptor["resolution"]) == ("prod", "resolved")
    assert preemptor["owner"].items() >= {"apiVersion": "batch/v1", "kind": "Job", "name": "hotfix"}.items()
    assert timeline["coverage"]["complete"]
    caused = client.get("/api/v1/preemptions", params={"preemptor": preemptor["uid"]}).json()["items"]
    assert [each["victim"]["uid"] for each in caused] == [train["uid"]]


@pytest.mark.parametrize("path", ["workloads", "pods", "events", "evictions", "preemptions"])
def test_small_pages_add_up_to_one_large_page(client, path):
    whole = client.get(f"/api/v1/{path}", params={"limit": 1000}).json()["items"]
    items, parameters = [], {"limit": len(whole) // 3}
    while len(items) < len(whole):
        page = client.get(f"/api/v1/{path}", params=parameters).json()
        items += page["items"]
        parameters["cursor"] = page["nextCursor"]
    assert items[: len(whole)] == whole


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("namspace=research", "unknown parameter 'namspace'"),
        ("namespace=a&namespace=b", "more than once"),
        ("namespace=", "empty"),
        ("namespace=%00", "not valid text"),
        ("limit=1001", "limit"),
        ("since=teatime", "is not a time"),
        ("since=1h&until=2h", "backward"),
        ("cursor=nonsense", "cursor"),
        ("state=sleeping", "state"),
        ("labelSelector=a in b", "labelSelector"),
    ],
)
def test_a_bad_parameter_is_a_400_that_names_it(client, query, cause):
    assert cause in problem(client.get(f"/api/v1/workloads?{query}"), 400)


def test_what_is_not_on_record_is_a_404(client):
    assert "'nothing'" in problem(client.get("/api/v1/workloads/nothing/timeline"), 404)
    assert "'elsewhere'" in problem(client.get("/api/v1/workloads?cluster=elsewhere"), 404)
    problem(client.get("/api/v1/nothing"), 404)


def test_nothing_can_be_written(client):
    problem(client.delete("/api/v1/workloads"), 405)


def test_without_postgres_it_is_alive_but_not_ready(client, tmp_path):
    assert client.get("/readyz").status_code == 200
    app = create_app(Service(Database(f"postgresql://user:hunter2@/name?host={tmp_path}")))
    with TestClient(app, base_url="http://127.0.0.1") as cut_off:
        assert cut_off.get("/healthz").status_code == 200
        for path in ("/readyz", "/api/v1/workloads"):
            detail = problem(cut_off.get(path), 503)
            assert ("Postgres" in detail) == (path != "/readyz")
            assert "hunter2" not in detail


def test_a_query_that_runs_too_long_is_a_503(new_history):
    database = new_history().database
    app = create_app(Service(database, time_limit=0.05))
    with TestClient(app, base_url="http://127.0.0.1") as client, database.writing() as connection:
        connection.exec_driver_sql("LOCK TABLE workloads")
        assert "time limit" in problem(client.get("/api/v1/workloads"), 503)
