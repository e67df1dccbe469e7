"""A caller with no right to Nodes learns none of their taints and labels, by any way."""

import re

import pytest

from tests.support.access import guarded, listing
from tests.support.builders import Scene
from tests.support.commands import run
from tests.support.histories import Recorded
from tests.support.postgres import scratch_database
from tests.support.sweep import Sweep

HOST, RACK, ZONE = "kubernetes.io/hostname", "example.com/rack", "topology.kubernetes.io/zone"
# Each is named for the way by which an auditor comes to see it.
CANARIES = {"taint", "evicting", "selected", "rack", "volume", "flavor", "violated", "page"}
OWN = "Workload", "Pod", "Event", "LocalQueue", "PersistentVolumeClaim"
QUEUES = "ClusterQueue", "Cohort"
# The routes by which an auditor sees them.
TELLING = r"/((pods|workloads)/.*/why|(workloads|nodes)/.*/timeline|admissions|feed|journal)\?$"


def taint(name, effect="NoSchedule"):
    return {"key": f"canary-{name}", "value": "yes", "effect": effect}


def canaries_in(text):
    return set(re.findall(r"canary-([a-z]+)", text))


def pods_that_nodes_turn_away(scene):
    labels = {"pool": "canary-selected", ZONE: "canary-volume", "canary-page": "yes"}
    node = scene.node("node-1", taints=[taint("taint")], labels=labels)
    refused = "0/2 nodes are available: 2 node(s) "
    scene.pod("picky", 2).refuse(2, refused + "had untolerated taint(s).")
    selecting = scene.pod("selecting", 2, spec={"nodeSelector": {"pool": "none"}})
    selecting.refuse(2, refused + "didn't match Pod's node affinity/selector.")

    terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["canary-volume"]}]}]
    affinity = {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    scene.thing("PersistentVolume", "pv", 0, affinity, namespace="")
    scene.thing("PersistentVolumeClaim", "data", 0, {"volumeName": "pv"})
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    scene.pod("reader", 2, spec={"volumes": volumes}).refuse(
        2, refused + "had volume node affinity conflict."
    )

    evicted = scene.pod("evicted", 1).schedule(1).run(1)
    node.edit(20, taints=[taint("taint"), taint("evicting", "NoExecute")])
    evicted.disrupt(21, "DeletionByTaintManager", "Taint manager: deleting due to NoExecute taint").delete(22)


def workloads_that_flavors_turn_away(scene):
    for name in ("flavor", "violated"):
        scene.thing("ResourceFlavor", name, spec={"nodeTaints": [taint(name)]}, namespace="")
        scene.cluster_queue(name, flavor=name)
        scene.local_queue(name, cluster_queue=name)
    scene.workload(scene.job("unsuited", 2), 2, queue="flavor")
    scene.workload(scene.job("wrongful", 2), 2, queue="violated").admit(5, "violated", "violated")


def a_workload_in_a_rack(scene):
    scene.node("node-2", labels={HOST: "node-2", RACK: "canary-rack"})
    scene.thing("ResourceFlavor", "default", namespace="")
    scene.cluster_queue()
    scene.local_queue()
    placed = scene.workload(scene.job("placed", 2), 2)
    placed.spec["podSets"][0]["topologyRequest"] = {"required": RACK}
    placed.admit(3)
    domains = {"levels": [HOST], "domains": [{"values": ["node-2"], "count": 1}]}
    placed.status["admission"]["podSetAssignments"][0]["topologyAssignment"] = domains
    placed.write(4)


@pytest.fixture(scope="module")
def lines():
    scene = Scene()
    for part in (pods_that_nodes_turn_away, workloads_that_flavors_turn_away, a_workload_in_a_rack):
        part(scene)
    scene.job("last", 60)
    return scene.lines()


@pytest.fixture(scope="module")
def recorded(lines, postgres_url, tmp_path_factory):
    with scratch_database(postgres_url, prepared=True) as url:
        recorded = Recorded(url, tmp_path_factory.mktemp("nodes")).load_lines(lines)
        yield recorded
        recorded.database.close()


@pytest.fixture(scope="module")
def client(recorded, callers):
    with guarded(recorded.database, callers.kubeconfig) as client:
        yield client


def answers(client, lines, caller, routes=TELLING):
    for _, url in Sweep(lines, "team", "nobody/nothing").requests(options=False):
        if re.search(routes, url):
            yield url, client.get(url, headers=caller.headers)


@pytest.mark.parametrize(
    ("namespace", "wider", "routes"),
    [
        pytest.param("team", QUEUES, TELLING, id="telling"),
        pytest.param("team", (), "", id="every-route-for-a-tenant"),
        pytest.param("team", QUEUES, "", id="every-route-with-queues"),
        pytest.param(None, QUEUES, "", id="every-route-in-the-whole-cluster"),
    ],
)
@pytest.mark.thorough("every-route")
def test_no_answer_has_them(client, lines, callers, namespace, wider, routes):
    caller = callers.new(listing(*OWN), namespace)
    if wider:
        callers.plane.grant(caller.account, listing(*wider))
    found = dict(answers(client, lines, caller, routes))
    assert max(each.status_code for each in found.values()) < 500
    assert sum("picky" in each.text for each in found.values()) > 1
    assert {url: leaks for url, each in found.items() if (leaks := canaries_in(each.text))} == {}


@pytest.mark.thorough
def test_no_page_has_them(client, lines, callers):
    caller = callers.new(listing(*OWN), "team")
    callers.plane.grant(caller.account, listing(*QUEUES))
    sweep, headers = Sweep(lines, "team", "nobody/nothing"), caller.headers | {"Accept": "text/html"}
    pages = dict(sweep.crawl(lambda url: client.get(url, headers=headers)))
    own = [f"/{each['kind'].lower()}s/{each['uid']}" for each in sweep.own if each["kind"] in OWN[:2]]
    pages |= {url: client.get(url, headers=headers).raise_for_status() for url in (*own, "/nodes/node-1")}
    assert {url: leaks for url, each in pages.items() if (leaks := canaries_in(each.text))} == {}


def test_the_same_requests_show_an_auditor_each_of_them(client, lines, callers):
    found = {url: canaries_in(each.text) for url, each in answers(client, lines, callers.auditor)}

    def in_answers_to(route):
        return set().union(*(each for url, each in found.items() if route in url))

    assert in_answers_to("/why") >= {"taint", "evicting", "selected", "volume", "flavor"}
    assert "violated" in in_answers_to("/admissions")
    assert "rack" in in_answers_to("/feed") & in_answers_to("/workloads/")
    assert "page" in in_answers_to("/nodes/") & in_answers_to("/journal")


def test_a_tenants_export_has_none(recorded):
    whole, own = (
        run("export", *only, "--database-url", recorded.url).stdout for only in ((), ("-n", "team"))
    )
    assert (canaries_in(whole), canaries_in(own), "picky" in own) == (CANARIES, set(), True)
