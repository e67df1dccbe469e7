"""A watcher on a real API server: its lists, its cursors and its gaps."""

import secrets
import signal
import threading
from dataclasses import replace

import pytest
from sqlalchemy import select, update

from history.errors import HistoryError
from history.journal.observations import Absence, Span, name_identity
from history.kubernetes.kinds import KUEUE_GROUP, SETTINGS, owner_kind
from history.kubernetes.objects import Ref
from history.kubernetes.rules import Rules
from ingest.watch import listing
from store.journal import codec
from store.postgres import tables
from tests.support.control_plane import ControlPlane, free_port, ref, wait_for
from tests.support.histories import CANARY
from tests.support.proxy import Proxy
from tests.support.watching import (
    BRISK,
    event,
    gaps,
    observations,
    only_kinds,
    pod,
    positions,
    sightings,
    statuses,
    wait_until_recorded,
    workload,
)

READ = {"verbs": ["get", "list", "watch"], "apiGroups": [""]}
# The driver gives this error the same class as a lost connection.
REFUSE_POISON = """
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE program_limit_exceeded; END';
    CREATE TRIGGER refuse BEFORE INSERT ON journal FOR EACH ROW WHEN (NEW.subject = {subject})
    EXECUTE FUNCTION refuse()"""


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        yield plane


@pytest.fixture
def kubeconfig(plane, tmp_path):
    return plane.kubeconfig(tmp_path / "kubeconfig")


@pytest.fixture
def recorded(new_history, monkeypatch):
    only_kinds(monkeypatch, "Workload", "Pod", "Event")
    return new_history()


@pytest.fixture
def namespace(plane):
    name = f"n-{secrets.token_hex(4)}"
    plane.ensure_namespace(name)
    return name


def of_shape(recorded, shape):
    return [each.object for each in observations(recorded) if isinstance(each.object, shape)]


def stored(recorded, kind):
    return positions(recorded)[kind, ""]


@pytest.mark.thorough
def test_kinds_are_followed_as_they_are_installed_upgraded_and_removed(plane, new_history, watch, kubeconfig):
    recorded = new_history()
    rules = Rules(extra_kinds=(owner_kind("Job.batch.volcano.sh"),))
    watching = watch(recorded, kubeconfig, rules).started()
    assert (
        statuses(recorded)["Workload"].state == statuses(recorded)["Job.batch.volcano.sh"].state == "absent"
    )

    plane.install_crd(KUEUE_GROUP, "v1beta1", "Workload", "workloads")
    plane.install_crd(KUEUE_GROUP, "v1alpha1", "Cohort", "cohorts", namespaced=False)
    plane.install_crd("batch.volcano.sh", "v1alpha1", "Job", "volcanojobs")
    old = plane.create(workload("old", version="v1beta1"))
    wait_until_recorded(recorded, old)
    wait_until_recorded(recorded, plane.create(ref(f"{KUEUE_GROUP}/v1alpha1", "Cohort", "all")))
    wait_until_recorded(recorded, plane.create(ref("batch.volcano.sh/v1alpha1", "Job", "mpi", "default")))

    crd = plane.get(ref("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"workloads.{KUEUE_GROUP}"))
    (first,) = crd["spec"]["versions"]
    versions = [first | {"served": False, "storage": False}, first | {"name": "v1beta2"}]
    plane.patch(crd, {"spec": {"versions": versions}})
    wait_for(lambda: statuses(recorded)["Workload"].api_version == f"{KUEUE_GROUP}/v1beta2", "the upgrade")
    (seen,) = wait_until_recorded(recorded, plane.create(workload("new")))
    assert seen.object.api_version == f"{KUEUE_GROUP}/v1beta2"
    assert of_shape(recorded, Absence) == []

    watching.stop()
    plane.delete(crd)
    wait_for(lambda: not plane.exists(crd), "the kind to go")
    watch(recorded, kubeconfig, rules)
    wait_for(lambda: of_shape(recorded, Absence), "the deletions to be inferred")
    assert {each.target.name for each in of_shape(recorded, Absence)} == {"old", "new"}
    assert statuses(recorded)["Workload"].state == "absent"
    assert not {"Pod", "Event", "Job", "JobSet"} & gaps(recorded).keys()


def test_a_forbidden_kind_shows_in_status_and_is_recorded_once_allowed(
    plane, recorded, watch, namespace, tmp_path
):
    token = plane.service_account_token(namespace, "watcher")
    plane.grant(f"{namespace}/watcher", [READ | {"resources": ["events"]}])
    watching = watch(recorded, plane.kubeconfig(tmp_path / "limited", token)).started()
    hidden = plane.create(pod("hidden", namespace))
    wait_until_recorded(recorded, plane.create(event("seen", namespace)))
    pods = statuses(recorded)["Pod"]
    assert (pods.state, pods.covered_from) == ("forbidden", None)
    assert 'cannot list resource "pods"' in pods.detail
    assert watching.watcher.ready

    plane.grant(f"{namespace}/watcher", [READ | {"resources": ["pods"]}])
    wait_until_recorded(recorded, hidden)


def test_a_changed_namespace_filter_lists_again_and_infers_no_deletion(
    plane, recorded, watch, kubeconfig, namespace
):
    inside, outside = plane.create(pod("inside", namespace)), plane.create(pod(namespace))
    watching = watch(recorded, kubeconfig, Rules(only_namespaces=("n-*",))).started()
    assert (len(sightings(recorded, inside)), sightings(recorded, outside)) == (1, [])
    watching.stop()
    plane.delete(inside)
    watching = watch(recorded, kubeconfig, Rules(exclude_namespaces=("n-*",)))
    wait_until_recorded(recorded, outside)
    watching.started()
    assert of_shape(recorded, Absence) == []


def test_a_name_that_belongs_to_another_cluster_is_refused(plane, recorded, watch, kubeconfig):
    watch(recorded, kubeconfig).started().stop()
    with recorded.database.writing() as connection:
        identity = plane.get(ref("v1", "Namespace", "kube-system"))["metadata"]["uid"]
        assert connection.scalar(select(tables.clusters.c.identity)) == identity
        connection.execute(update(tables.clusters).values(identity="another"))
    before = observations(recorded)
    with pytest.raises(HistoryError, match=r"'default' belongs to a different cluster.*--cluster"):
        watch(recorded, kubeconfig).join()
    assert observations(recorded) == before


def test_an_api_server_that_is_down_is_retried_and_not_ready(plane, recorded, watch, tmp_path):
    watching = watch(recorded, plane.kubeconfig(tmp_path / "down", server=f"https://127.0.0.1:{free_port()}"))
    wait_for(lambda: watching.stats.errors["", "unreachable"] >= 2, "a retry")
    assert not watching.watcher.ready
    assert not watching.stats.leader


def test_a_nul_is_kept_and_what_cannot_be_kept_costs_only_itself(
    plane, recorded, watch, kubeconfig, namespace
):
    plane.install_crd(KUEUE_GROUP, "v1beta2", "Workload", "workloads")
    with recorded.database.writing() as connection:
        subject = codec.subject_key("default", name_identity(Ref("Pod", namespace, "poison")))
        connection.exec_driver_sql(REFUSE_POISON.format(subject=subject))
    watching = watch(recorded, kubeconfig, Rules(only_namespaces=(namespace,))).started()
    wait_for(lambda: stored(recorded, "Event").confirmed_at > stored(recorded, "Event").covered_from)
    with recorded.database.writing() as connection:
        # Held up, the writer takes all of these in at most two batches.
        connection.execute(select(tables.clusters).with_for_update())
        kept = [plane.create(event("before", namespace)), plane.create(event("nul", namespace, "a\0b"))]
        malformed = plane.create(workload("malformed", namespace, podSets=CANARY))
        poison = plane.create(event("poison", namespace, about="poison"))
        kept += [
            plane.create(event("after", namespace)),
            plane.create(workload("after", namespace)),
        ]
    for each in kept:
        wait_until_recorded(recorded, each)
    assert sightings(recorded, kept[1])[0].object.message == "a\0b"
    assert sightings(recorded, malformed) == []
    wait_for(lambda: "Event" in gaps(recorded), "the gap")
    assert sightings(recorded, poison) == []
    assert watching.stats.malformed_objects == 2
    assert statuses(recorded)["Workload"].detail.startswith("1 skipped")
    plane.delete(poison)
    plane.delete(malformed)


@pytest.mark.thorough
def test_kueues_settings_and_the_kubernetes_version_are_recorded_once(plane, new_history, watch, kubeconfig):
    recorded = new_history()
    plane.ensure_namespace("kueue-system")
    configuration = f"kind: Configuration\nfairSharing: {{enable: true}}\nsecret: {CANARY}"
    for name in ("kueue-manager-config", "other"):
        plane.create(ref("v1", "ConfigMap", name, "kueue-system") | {"data": {"config.yaml": configuration}})
    for _ in range(2):
        watch(recorded, kubeconfig).started().stop()
    settings = [
        each.object for each in observations(recorded) if getattr(each.object, "kind", "") == SETTINGS
    ]
    assert {each.metadata.name: each.spec for each in settings} == {
        "kubernetes": {"kubernetesVersion": plane.client.get("/version").json()["gitVersion"]},
        "kueue-manager-config": {"configVersion": "", "fairSharing": {"enable": True}},
    }
    assert len(settings) == 2


def test_a_list_outlasts_its_continue_token_and_holds_up_no_change(
    plane, recorded, watch, namespace, tmp_path, monkeypatch
):
    monkeypatch.setattr(listing, "_PAGE", 5)
    events = [plane.create(event(f"e{number}", namespace)) for number in range(30)]
    changes = []

    def compact_once(line):
        if "/events?" in line and "continue=" in line and not changes:
            changes.append(plane.create(event("a-meanwhile", namespace)))
            plane.compact()

    with Proxy(plane) as proxy:
        proxy.on_request = compact_once
        watching = watch(recorded, plane.kubeconfig(tmp_path / "proxied", server=proxy.url)).started()
        assert watching.stats.errors["Event", "410"]
        assert [len(sightings(recorded, each)) for each in events] == [1] * len(events)
        wait_until_recorded(recorded, changes[0])
        watching.stop()


@pytest.mark.thorough
def test_a_watch_that_is_quiet_because_etcd_stalls_skips_no_event(
    plane, recorded, watch, namespace, tmp_path, monkeypatch
):
    only_kinds(monkeypatch, "Event")
    made, stalls, etcd = [], [], plane._children["etcd"].process

    def stall_once(line):
        if "/events?limit=1 " in line and not made:
            made.append(plane.create(event("between-two-watches", namespace)))
        elif "/events?watch=" in line and made and not stalls:
            etcd.send_signal(signal.SIGSTOP)
            stalls.append(threading.Timer(2.5, etcd.send_signal, [signal.SIGCONT]))
            stalls[0].start()

    with Proxy(plane) as proxy:
        proxy.on_request = stall_once
        watching = watch(recorded, plane.kubeconfig(tmp_path / "proxied", server=proxy.url))
        wait_for(lambda: stalls, "the stall")[0].join()
        wait_until_recorded(recorded, made[0])
        watching.stop()


def test_a_list_that_was_cut_short_leaves_no_cursor(plane, recorded, watch, namespace, tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "_PAGE", 2)
    pods = [plane.create(pod(f"p{number}", namespace)) for number in range(9)]

    def refuse_later_pages(line):
        if "/pods?" in line and "continue=" in line:
            proxy.refuse(503)

    with Proxy(plane) as proxy:
        proxy.on_request = refuse_later_pages
        watching = watch(recorded, plane.kubeconfig(tmp_path / "proxied", server=proxy.url))
        wait_for(lambda: watching.stats.errors["Pod", "503"], "the list to fail")
        watching.stop()
    assert stored(recorded, "Pod").cursors == {}
    watch(recorded, plane.kubeconfig(tmp_path / "direct")).started("Pod")
    assert [len(sightings(recorded, each)) for each in pods] == [1] * len(pods)


@pytest.mark.parametrize("fault", ["refused", "silent"])
@pytest.mark.thorough("silent")
def test_a_relist_that_fails_halfway_infers_only_the_true_deletions(
    plane, recorded, watch, kubeconfig, namespace, tmp_path, monkeypatch, fault
):
    rules = Rules(only_namespaces=(namespace,))
    pods = [plane.create(pod(f"p{number}", namespace)) for number in range(9)]
    watch(recorded, kubeconfig, rules).started().stop()
    with recorded.database.writing() as connection:
        connection.execute(
            update(tables.streams).where(tables.streams.c.kind == "Pod").values(cursors={"": "999999999"})
        )
    for gone in (pods[0], pods[-1]):
        plane.delete(gone)
    monkeypatch.setattr(listing, "_PAGE", 3)
    monkeypatch.setattr(listing, "_PAGE_SECONDS", 2)
    struck = []

    def strike_a_later_page(line):
        if "/pods?" in line and "continue=" in line and not struck:
            struck.append(line)
            proxy.refuse(503) if fault == "refused" else proxy.go_silent()

    with Proxy(plane) as proxy:
        proxy.on_request = strike_a_later_page
        watching = watch(recorded, plane.kubeconfig(tmp_path / "proxied", server=proxy.url), rules)
        wait_for(lambda: struck and watching.stats.errors["Pod", "unreachable"], "the list to fail")
        assert (watching.stats.relists, of_shape(recorded, Absence)) == (1, [])
        proxy.heal()
        watching.started("Pod").stop()
    assert sorted(each.target.name for each in of_shape(recorded, Absence)) == ["p0", "p8"]
    assert [len(sightings(recorded, each)) for each in pods] == [1] * len(pods)
    assert len(gaps(recorded)["Pod"]) == 1


def test_the_cursor_of_a_quiet_kind_stays_young_and_its_span_is_journalled(
    plane, recorded, watch, kubeconfig, namespace
):
    watching = watch(recorded, kubeconfig, pace=replace(BRISK, request_seconds=1, span=1)).started()
    newer = int(plane.create(pod("noise", namespace))["metadata"]["resourceVersion"])
    wait_for(lambda: int(stored(recorded, "Event").cursors[""]) >= newer, "the cursor to move")
    wait_for(lambda: any(span.kinds == ["Event"] for span in of_shape(recorded, Span)), "a span")
    assert (watching.stats.relists, gaps(recorded)) == (0, {})


def test_a_cursor_from_before_a_restore_of_etcd_is_given_up(plane, recorded, watch, kubeconfig, namespace):
    watch(recorded, kubeconfig).started().stop()
    with recorded.database.writing() as connection:
        pods = update(tables.streams).where(tables.streams.c.kind == "Pod")
        connection.execute(pods.values(cursors={"": "999999999"}))
    created = plane.create(pod("later", namespace))
    watch(recorded, kubeconfig)
    wait_until_recorded(recorded, created)
    assert wait_for(lambda: gaps(recorded), "the gap").keys() == {"Pod"}
