import re

import pytest
import yaml

from history.contract.access import Access
from history.contract.decisions.what_if import WHAT_IF
from history.contract.reports.fairness import FAIRNESS
from history.errors import ForbiddenError
from history.reports.wording.what_if import HEADERS
from store.queries.catalog import History
from tests.support.arrivals import manifest
from tests.support.commands import run, run_json
from tests.support.histories import Recorded
from tests.support.model import Cluster
from tests.support.pages import Html, read, reader_of
from tests.support.postgres import scratch_database


@pytest.fixture(scope="module")
def history(postgres_url, tmp_path_factory):
    """`main` waits 80 s for its own quota, while `other` borrows nothing and lends nothing."""
    cluster = Cluster()
    cluster.queue(namespaceSelector={}), cluster.queue("other")
    cluster.workload(None, 10, name="first", requests={"cpu": 4}).admit(10).finish(100)
    cluster.workload(None, 20, name="second", requests={"cpu": 4}).wait(20).admit(100).finish(150)
    cluster.workload(None, 30, name="third", queue="other").admit(30, "other").finish(50).delete(400)
    with scratch_database(postgres_url) as url:
        recorded = Recorded(url, tmp_path_factory.mktemp("what-if")).load_lines(cluster.lines())
        yield recorded
        recorded.database.close()


@pytest.fixture
def plan(tmp_path):
    quota = [{"name": "default", "resources": [{"name": "cpu", "nominalQuota": 8}]}]
    spec = {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": ["cpu"], "flavors": quota}]}
    path = tmp_path / "<b>plan.yaml"
    path.write_text(yaml.safe_dump(manifest("ClusterQueue", "main", spec)), "utf-16")
    return path


def what_if(history, *arguments, **options):
    return run("what-if", *arguments, "--database-url", history.url, "--timezone", "UTC", **options)


def test_the_table_ends_with_who_gains_and_who_loses(history, plan):
    lines = [
        " ".join(line.split())
        for line in what_if(history, "--apply", plan, "--set", "other:cpu=0").stdout.splitlines()
    ]
    first = lines.index("Time spent pending:")
    assert lines[first + 1] == "CLUSTER QUEUE RECORDED REPLAYED PROPOSED ERROR BAR CHANGE"
    assert re.fullmatch(r"main 1m 20s 1m 20s 0s ±\S+ down by 1m 20s", lines[first + 2])
    assert (
        lines[-1]
        == "main (1m 20s less pending) gains, and other (6m 10s more pending, 1 fewer finished job) loses."
    )
    assert sum("would submit differently" in line for line in lines) == 1


def test_json_a_document_and_the_page_carry_the_same_figures(history, plan):
    answer = run_json("what-if", "--apply", plan.parent, "--database-url", history.url)
    figures = {side: answer["items"][0][side] for side in ("recorded", "replayed", "proposed")}
    assert [(each["pendingSeconds"], each["preemptions"], each["finished"]) for each in figures.values()] == [
        (80, 0, 2),
        (80, 0, 2),
        (0, 0, 2),
    ]
    document = Html(what_if(history, "-f", plan, "-o", "html").stdout)
    assert not document.all("script") + document.all("link") + document.all("b")
    with reader_of(history) as client:
        page = read(client, "/what-if?set=main:cpu=8")
        # One process or two, the answer is the same.
        assert client.get("/api/v1/what-if?set=main:cpu=8").json()["items"] == answer["items"]
        assert "is not a quantity" in read(client, "/what-if?set=main:cpu=x", 400).text
    for each in (document, page):
        assert re.search(f"Change {' '.join(HEADERS)} main \\w+ by 1m 20s 1m 20s 1m 20s 0s", each.text)
        assert answer["summary"] in each.text
        assert len(each.all("path", "replayed")) == len(each.all("path", "proposed")) == 3 * 2
    assert "main,pendingSeconds,,80.0,80.0,0.0," in what_if(history, "-f", plan, "-o", "csv").stdout


def test_an_unknown_flavor_is_named_with_its_file(history, plan):
    text = plan.read_text("utf-16").replace("default", "spot")
    error = what_if(history, "--apply", "-", input=text, exit_code=2).stderr
    assert error.startswith(
        "Error: standard input: ClusterQueue main: spec.resourceGroups[0].flavors[0].name: no "
    )
    assert what_if(history, "--set", "mian:cpu=1", exit_code=4).stderr.startswith(
        "Error: --set: no ClusterQueue"
    )


@pytest.mark.parametrize("lacking", ["Workload", "ClusterQueue"])
def test_it_needs_the_rights_of_the_fairness_report(history, lacking):
    class Limited(Access):
        def everywhere(self, cluster, kind):
            return kind != lacking

    for question in (FAIRNESS, WHAT_IF):
        with pytest.raises(ForbiddenError, match="list Workload, ClusterQueue in the whole cluster"):
            History(history.database, Limited()).ask(question, question.query())
