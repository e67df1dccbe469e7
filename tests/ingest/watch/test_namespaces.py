"""Watching with Roles in chosen namespaces, as the chart's rbac.perNamespace does."""

import secrets
from dataclasses import replace

import pytest
from sqlalchemy import update

from history.contract.access import Access
from history.contract.objects.pods import PODS
from history.contract.objects.workloads import WORKLOAD, WORKLOADS
from history.contract.record.status import STATUS
from history.kubernetes.kinds import KUEUE_GROUP
from history.kubernetes.rules import Rules
from store.postgres import tables
from store.queries.catalog import History
from tests.support.control_plane import ref, wait_for
from tests.support.watching import (
    BRISK,
    READS_THE_FLOW,
    event,
    gaps,
    only_kinds,
    pod,
    positions,
    sightings,
    statuses,
    wait_until_recorded,
    workload,
)

pytestmark = pytest.mark.usefixtures("few_kinds")
QUICK = replace(BRISK, request_seconds=1, silence=3, forbidden=0.5)


@pytest.fixture(scope="module")
def plane(shared_control_plane):
    shared_control_plane.install_crd(KUEUE_GROUP, "v1beta2", "Workload", "workloads")
    return shared_control_plane


@pytest.fixture
def few_kinds(monkeypatch):
    only_kinds(monkeypatch, "Workload", "Pod", "Event")


class Team:
    """A watcher's account, with a Role in each of two namespaces."""

    def __init__(self, plane, recorded, watch, folder):
        self.plane, self.recorded, self._watch = plane, recorded, watch
        self.steady, self.shaky = (f"{name}-{secrets.token_hex(4)}" for name in ("steady", "shaky"))
        token = plane.service_account_token(self.steady, "watcher")
        self._kubeconfig = plane.kubeconfig(folder / "limited", token)
        self.bindings = {name: self.allow(name) for name in (self.steady, self.shaky)}

    def allow(self, namespace):
        return self.plane.grant(f"{self.steady}/watcher", READS_THE_FLOW, namespace)

    def watch(self, *namespaces):
        rules = Rules(only_namespaces=namespaces or (self.steady, self.shaky))
        return self._watch(self.recorded, self._kubeconfig, rules, QUICK).started()

    def states(self):
        kinds = statuses(self.recorded).values()
        return {(each.namespace, each.state) for kind in kinds for each in kind.namespaces}

    def wait_until_shaky_is(self, state):
        wait_for(lambda: self.states() == {(self.steady, "watching"), (self.shaky, state)}, state)

    def event_cursor(self, namespace):
        """Keeps the steady namespace busy."""
        self.plane.create(event(secrets.token_hex(4), self.steady))
        return int(positions(self.recorded)["Event", namespace].cursors[namespace])

    def compact_behind(self, namespace):
        """As the API server does, up to where etcd was a while ago."""
        revision = int(self.plane.create(event("now", self.steady))["metadata"]["resourceVersion"])
        wait_for(lambda: self.event_cursor(namespace) >= revision, "the cursor to move")
        self.plane.compact(revision)

    def detail(self, obj):
        return self.recorded.ask(WORKLOAD, uid=obj["metadata"]["uid"])


@pytest.fixture
def team(plane, new_history, watch, tmp_path):
    return Team(plane, new_history(), watch, tmp_path)


class Tenant(Access):
    def __init__(self, namespace):
        self._namespace = namespace

    def namespaces(self, cluster, kind):
        return frozenset([self._namespace])


def running(name, namespace):
    since = {"status": "True", "reason": "R", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    given = {"name": "main", "flavors": {"cpu": "any"}, "resourceUsage": {"cpu": "1"}, "count": 1}
    return workload(name, namespace) | {
        "status": {
            "admission": {"clusterQueue": "shared", "podSetAssignments": [given]},
            "conditions": [since | {"type": each} for each in ("QuotaReserved", "Admitted")],
        }
    }


def open_charges(recorded):
    with recorded.database.reading() as connection:
        sql = "SELECT name FROM charges JOIN objects ON uid = workload_uid WHERE charges.ended_at IS NULL"
        return set(connection.exec_driver_sql(sql).scalars())


def test_a_deleted_namespace_has_a_gap_of_its_own_and_is_picked_up_when_it_returns(plane, team):
    recorded = team.recorded
    kept, lost = plane.create(running("kept", team.steady)), plane.create(running("lost", team.shaky))
    team.watch()
    wait_for(lambda: open_charges(recorded) == {"kept", "lost"}, "both to be billed")

    plane.delete(team.bindings[team.shaky])
    team.wait_until_shaky_is("forbidden")
    # There is no controller here to empty the namespace and to let it go.
    unseen = plane.create(event("unseen", team.shaky))
    for each in (lost, unseen):
        plane.delete(each)
    namespace = plane.delete(ref("v1", "Namespace", team.shaky))
    plane.replace(namespace | {"spec": {"finalizers": []}}, "finalize")
    assert not plane.exists(namespace)
    team.compact_behind(team.steady)
    pods = [plane.create(pod(f"p{number}", team.steady)) for number in range(32)]
    wait_until_recorded(recorded, pods[-1])
    assert {each.uid for each in recorded.items(PODS)} >= {each["metadata"]["uid"] for each in pods}

    assert open_charges(recorded) == {"kept"}
    assert (team.detail(kept).state, team.detail(lost).state) == ("admitted", "unknown")
    wait_for(lambda: len(gaps(recorded)) == 3, "the gaps to show")
    for namespace, expected in [(None, {team.shaky}), (team.shaky, {team.shaky}), (team.steady, set())]:
        assert unwatched(recorded.ask(WORKLOADS, namespace=namespace)) == expected
    assert (unwatched(team.detail(kept)), unwatched(team.detail(lost))) == (set(), {team.shaky})
    tenant = History(recorded.database, Tenant(team.steady))
    assert unwatched(tenant.ask(WORKLOADS, WORKLOADS.query())) == set()
    assert team.shaky not in repr(tenant.ask(STATUS, STATUS.query()))

    team.allow(team.shaky)
    for make in (pod, event, workload):
        wait_until_recorded(recorded, plane.create(make("back", team.shaky)))
    wait_for(lambda: team.detail(lost).ended_at, "the deletion")
    # The API server remembers the other kinds for longer, so their watches resume.
    wait_for(lambda: gaps(recorded).keys() == {"Event"}, "the other gaps to close")
    assert [gap.namespace for gap in gaps(recorded)["Event"]] == [team.shaky]
    assert "unknown" not in {each.state for each in team.detail(kept).phases}


def unwatched(answer):
    return {gap.namespace for gap in answer.coverage.gaps if gap.reason == "unwatched"}


def test_what_lives_in_a_namespace_is_known_again_once_it_is_back_and_not_once_it_is_dropped(plane, team):
    recorded = team.recorded
    quiet = plane.create(running("quiet", team.shaky))
    plane.create(workload("other", team.steady))
    watching = team.watch()
    plane.delete(team.bindings[team.shaky])
    wait_for(lambda: team.detail(quiet).state == "unknown", "it to be missed")
    team.allow(team.shaky)
    wait_for(lambda: team.detail(quiet).state == "admitted", "it to be back")
    assert open_charges(recorded) == {"quiet"}
    team.wait_until_shaky_is("watching")
    watching.stop()

    watching = team.watch(team.steady)
    wait_for(lambda: team.states() == {(team.steady, "watching")}, "the namespace to be dropped")
    assert (team.detail(quiet).state, open_charges(recorded)) == ("unknown", set())
    assert unwatched(recorded.ask(WORKLOADS, namespace=team.steady)) == set()


@pytest.mark.parametrize("with_roles", [False, True])
def test_a_narrower_filter_ends_the_bill_of_what_it_leaves_out_until_it_is_widened(plane, team, with_roles):
    recorded, everywhere = team.recorded, team.allow(None)
    plane.create(running("kept", team.steady))
    left = plane.create(running("left", team.shaky))
    team.watch().stop()
    if with_roles:
        plane.delete(everywhere)
    watching = team.watch(team.steady)
    wait_for(lambda: open_charges(recorded) == {"kept"}, "the bill to end")
    wait_for(lambda: "excluded" in {gap.reason for gap in team.detail(left).coverage.gaps}, "the gap")
    assert team.detail(left).state == "unknown"
    watching.stop()
    team.watch()
    wait_for(lambda: open_charges(recorded) == {"kept", "left"}, "the bill to go on")


def test_a_kind_that_is_taken_off_the_list_keeps_its_coverage_and_has_no_lag(team, monkeypatch):
    team.watch().stop()
    only_kinds(monkeypatch, "Workload")
    team._watch(team.recorded, team._kubeconfig, Rules(only_namespaces=(team.steady,)), QUICK)
    wait_for(lambda: {kind for kind, _ in positions(team.recorded)} == {"Workload"}, "the others to go")
    pods = statuses(team.recorded)["Pod"]
    assert (pods.state, pods.lag_seconds, bool(pods.covered_to)) == ("stopped", None, True)


def test_a_quiet_namespace_beside_a_busy_one_outlasts_a_compaction(team):
    watching = team.watch()
    team.compact_behind(team.shaky)
    start = team.event_cursor(team.shaky)
    wait_for(lambda: team.event_cursor(team.shaky) > start, "its next watch")
    assert (watching.stats.relists, gaps(team.recorded)) == (0, {})


@pytest.mark.parametrize("former", ["whole cluster", "release 0.1"])
def test_namespaces_go_on_from_an_earlier_watch_with_no_gap(plane, team, former):
    recorded, namespaces = team.recorded, (team.steady, team.shaky)
    everywhere = team.allow(None)
    watching = team.watch()
    pods = [plane.create(pod("one", each)) for each in namespaces]
    wait_until_recorded(recorded, pods[-1])
    watching.stop()
    assert team.states() == set()
    if former == "release 0.1":
        with recorded.database.writing() as connection:
            for each in positions(recorded).values():
                row = update(tables.streams).where(tables.streams.c.kind == each.kind)
                cursors = dict.fromkeys(namespaces, each.cursors[""])
                connection.execute(row.values(cursors=cursors, epoch=None, witnesses=None))
    for each in (everywhere, *pods):
        plane.delete(each)
    team.watch()
    team.wait_until_shaky_is("watching")
    wait_for(lambda: all(sightings(recorded, each)[-1].type == "DELETED" for each in pods), "the deletions")
    assert gaps(recorded) == {}
