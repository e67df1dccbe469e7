"""Queues, cohorts and flavors as of any time, and their changes."""

import json
from datetime import datetime, timedelta

import pytest
from litestar.testing import TestClient

from api.app import create_app
from api.service import Service
from history.contract.objects.changes import CONFIG_CHANGES
from history.contract.objects.queues import (
    CLUSTER_QUEUE,
    CLUSTER_QUEUES,
    COHORT,
    COHORTS,
    LOCAL_QUEUE,
    LOCAL_QUEUES,
    RESOURCE_FLAVOR,
    RESOURCE_FLAVORS,
)
from history.errors import ForbiddenError, NotFoundError, UsageError
from store.queries.catalog import History
from tests.support.builders import Scene, moment, seconds
from tests.support.commands import run
from tests.support.contests import Tenant, cohort, finished
from tests.support.histories import RECORDINGS, STORIES, _recorded, watch_lines

GPU = "nvidia.com/gpu"


@pytest.fixture(scope="module")
def past(postgres_url, tmp_path_factory):
    scene = Scene()
    scene.thing("ResourceFlavor", "default", 0, {"nodeLabels": {"pool": "a"}}, namespace="")
    main = scene.cluster_queue("main", 0, cohortName="named")
    scene.cluster_queue("lender", 0, {"cpu": 6}, cohortName="named")
    scene.cluster_queue("brief", 20, cohortName="passing").delete(40)
    cohort(scene, "named", 60, parentName="top")
    scene.local_queue(namespace="team")
    scene.local_queue(namespace="other", cluster_queue="lender")
    scene.workload(None, 5, name="borrower", requests={"cpu": 5}).admit(10).finish(80)
    scene.workload(None, 15, name="waiter", requests={"cpu": 9})
    main.set(30, "Active", True, "Ready").write(30)
    main.spec["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"] = "2"
    main.write(50)
    main.metadata["labels"] = {"tier": "gold"}
    main.write(70)
    with _recorded(postgres_url, tmp_path_factory.mktemp("queues")) as recorded:
        yield recorded.load_lines(finished(scene, cohorts=False))


def names(history, question, **parameters):
    return [each.name for each in history.items(question, **parameters)]


@pytest.mark.parametrize(
    ("at", "figures"),
    [(7, (4, 0, 0, 10, 1, 0)), (10, (4, 5, 1, 5, 0, 1)), (50, (2, 5, 3, 3, 1, 1)), (80, (2, 0, 0, 8, 1, 0))],
)
def test_a_queue_has_the_quota_and_usage_of_that_moment(past, at, figures):
    queue = past.ask(CLUSTER_QUEUE, name="main", at=moment(at))
    [use] = queue.quotas
    counts = queue.pending_workloads, queue.reserving_workloads
    assert (use.nominal_quota, use.used, use.borrowed, use.available, *counts) == figures
    assert queue.coverage.complete


def test_a_moment_past_the_record_says_so(past):
    assert not past.ask(CLUSTER_QUEUE, name="main", at=moment(5000)).coverage.complete


def test_a_list_has_what_existed_then_or_in_the_window(past):
    assert names(past, CLUSTER_QUEUES) == ["lender", "main"]
    assert names(past, CLUSTER_QUEUES, at=moment(20)) == ["brief", "lender", "main"]
    assert names(past, CLUSTER_QUEUES, since=moment(39)) == ["brief", "lender", "main"]
    assert names(past, CLUSTER_QUEUES, since=moment(40)) == ["lender", "main"]
    assert names(past, COHORTS, since=moment(0)) == ["named", "passing", "top"]


def test_a_deleted_queue_is_shown_as_it_last_was_unless_a_time_is_given(past):
    assert seconds(past.ask(CLUSTER_QUEUE, name="brief").at) == 40
    with pytest.raises(NotFoundError, match="did not exist at"):
        past.ask(CLUSTER_QUEUE, name="brief", at=moment(45))
    with pytest.raises(NotFoundError, match="no ClusterQueue named"):
        past.ask(CLUSTER_QUEUE, name="typo")


def test_a_cohort_exists_as_soon_as_it_is_named(past):
    before, after = (past.ask(COHORT, name="named", at=moment(at)) for at in (15, 65))
    assert (before.implicit, before.uid, before.cluster_queues) == (True, None, ["lender", "main"])
    assert [(use.nominal_quota, use.subtree_quota, use.used) for use in before.quotas] == [(0, 10, 5)]
    assert (after.implicit, after.path, after.spec) == (False, "/top/named", {"parentName": "top"})
    assert past.ask(COHORT, name="top").cohorts == ["named"]


def test_a_flavor_lists_each_queues_quota(past):
    flavor = past.ask(RESOURCE_FLAVOR, name="default", at=moment(15))
    assert [(use.cluster_queue, use.nominal_quota, use.used) for use in flavor.quotas] == [
        ("lender", 6, 0),
        ("main", 4, 5),
    ]


def test_a_local_queue_needs_a_namespace_only_if_its_name_is_ambiguous(past):
    with pytest.raises(UsageError, match="other, team"):
        past.ask(LOCAL_QUEUE, name="main")
    queue = past.ask(LOCAL_QUEUE, name="main", namespace="team", at=moment(20))
    assert (queue.cluster_queue, queue.pending_workloads, queue.usage[0].used) == ("main", 1, 5)
    assert [each.namespace for each in past.items(LOCAL_QUEUES, cluster_queue="lender")] == ["other"]


def test_changes_have_before_and_after_and_leave_out_conditions(past):
    label, cut, made = past.items(CONFIG_CHANGES, name="main", kind="clusterqueue")
    assert [(each.type, seconds(each.at)) for each in (made, cut)] == [("created", 0), ("edited", 50)]
    assert (made.before, made.after) == (None, cut.before)
    assert [(each.path, each.before, each.after) for each in (*cut.changes, *label.changes)] == [
        ("resourceGroups[0].flavors[default].resources[cpu].nominalQuota", "4", "2"),
        ("metadata.labels.tier", None, "gold"),
    ]
    [gone] = past.items(CONFIG_CHANGES, since=moment(21), until=moment(49))
    assert (gone.type, gone.name, gone.after, gone.before["cohortName"]) == (
        "deleted",
        "brief",
        None,
        "passing",
    )


def test_a_deletion_is_on_its_page_even_if_the_last_revision_lasted_no_time(new_history):
    scene = Scene()
    scene.cluster_queue("brief", 10).edit(20, stopPolicy="Hold").delete(20)
    scene.cluster_queue("later", 30).edit(40, stopPolicy="Hold")
    history, cursor, pages = new_history().load_lines(scene.lines()), None, []
    while cursor or not pages:
        page = history.ask(CONFIG_CHANGES, limit=2, cursor=cursor)
        cursor = page.next_cursor
        pages.append([(each.name, each.type) for each in page.items])
    assert pages == [
        [("later", "edited"), ("later", "created")],
        [("brief", "deleted"), ("brief", "edited")],
        [("brief", "created")],
    ]


def test_nodes_are_listed_only_when_asked_for(past):
    assert "clock" not in names(past, CONFIG_CHANGES)
    assert names(past, CONFIG_CHANGES, kind="Node") == ["clock"]
    with pytest.raises(UsageError, match="ClusterQueue"):
        past.ask(CONFIG_CHANGES, kind="Secret")


@pytest.mark.parametrize("question", [CLUSTER_QUEUES, LOCAL_QUEUES, COHORTS, CONFIG_CHANGES])
def test_pages_of_one_add_up(past, question):
    pages = [past.ask(question, limit=1)]
    while pages[-1].next_cursor:
        pages.append(past.ask(question, limit=1, cursor=pages[-1].next_cursor))
    assert len(pages) > 1
    assert [item for page in pages for item in page.items] == past.items(question)


def test_a_tenant_sees_only_its_own_local_queues(past):
    history = History(past.database, Tenant("team"))
    for question in (LOCAL_QUEUES, CONFIG_CHANGES):
        assert [(each.namespace, each.name) for each in history.ask(question, question.query()).items] == [
            ("team", "main")
        ]
    refused = [
        *((each, {}) for each in (CLUSTER_QUEUES, COHORTS, RESOURCE_FLAVORS)),
        (CLUSTER_QUEUE, {"name": "main"}),
        (CONFIG_CHANGES, {"kind": "ClusterQueue"}),
    ]
    for question, parameters in refused:
        with pytest.raises(ForbiddenError):
            history.ask(question, question.query(**parameters))


@pytest.mark.thorough
def test_usage_agrees_with_kueues_own_status_whenever_that_has_settled(recording):
    history = recording("busy-0.19")
    lines = [json.loads(each) for each in watch_lines("busy-0.19") if b'"flavorsReservation"' in each]
    own = [line for line in lines if line["object"]["kind"] == "ClusterQueue"]
    compared = 0
    for name in ("speech", "ranking", "robotics"):
        states = [line for line in own if line["object"]["metadata"]["name"] == name]
        times = [datetime.fromisoformat(line["observedAt"]) for line in states]
        for line, start, end in zip(states, times, times[1:], strict=False):
            if end - start > timedelta(seconds=5):
                stated = {
                    (flavor["name"], int(resource["total"]), int(resource["borrowed"]))
                    for flavor in line["object"]["status"]["flavorsReservation"]
                    for resource in flavor["resources"]
                    if resource["name"] == GPU
                }
                queue = history.ask(CLUSTER_QUEUE, name=name, at=start + (end - start) / 2)
                assert {(u.flavor, u.used, u.borrowed) for u in queue.quotas if u.resource == GPU} == stated
                compared += 1
    assert compared >= 10


def test_the_busy_recording_shows_the_quota_cut_of_speech(recording):
    output = run("changes", "speech", "--database-url", recording("busy-0.19").url).stdout
    for flavor in ("h100", "a100"):
        assert f"flavors[{flavor}].resources[{GPU}].nominalQuota: 4 -> 2" in output


@pytest.mark.parametrize("name", STORIES)
def test_the_audit_log_names_who_raised_a_quota(new_history, name):
    history = new_history().load_lines(each for each in watch_lines(name) if b'"nominalQuota"' in each)
    assert history.items(CONFIG_CHANGES, name="late")[0].actor is None
    raised = history.load(RECORDINGS / name / "apiserver-audit.jsonl.xz").items(CONFIG_CHANGES, name="late")[
        0
    ]
    assert (raised.actor, raised.manager) == ("platform-admin", "kubectl")
    assert [(each.before, each.after) for each in raised.changes] == [("1", "2")]


def test_the_command_shows_one_queue_or_all(past):
    then = "--at", moment(15).isoformat(), "--database-url", past.url
    rows = [line.split() for line in run("queues", *then).stdout.splitlines()]
    assert ["main", "named", "1", "1", "default", "cpu", "4", "5", "1", "5"] in rows
    assert "1 pending, 1 holding quota" in run("queues", "main", *then).stdout
    assert ",main,named,default,cpu,4.0,,,4.0,5.0,1.0,5.0,10.0" in run("queues", "-o", "csv", *then).stdout
    assert "did not exist" in run("queues", "brief", *then, exit_code=4).stderr


def test_the_routes_take_a_name_and_a_moment(past):
    with TestClient(create_app(Service(past.database)), base_url="http://127.0.0.1/api/v1") as client:
        then = {"at": moment(15).isoformat()}
        assert client.get("/cluster-queues/main", params=then).json()["quotas"][0]["borrowed"] == 1
        assert client.get("/cohorts/named", params=then).json()["implicit"]
        assert client.get("/local-queues/main", params=then | {"namespace": "team"}).json()["usage"]
        assert client.get("/resource-flavors/default").json()["spec"] == {"nodeLabels": {"pool": "a"}}
        assert client.get("/cluster-queues", params=then | {"since": "1d"}).status_code == 400
        assert client.get("/cohorts", params={"cursor": "nonsense"}).status_code == 400
