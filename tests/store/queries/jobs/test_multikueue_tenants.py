"""No question about a MultiKueue job tells a tenant of another, or of a side that is not the tenant's."""

import json
import lzma

import pytest

from history.contract.access import Access
from history.errors import ForbiddenError, NotFoundError, UsageError
from store.queries.catalog import ANSWERERS, History
from tests.support.explaining import as_text
from tests.support.histories import FLEET, RECORDINGS, _recorded
from tests.support.sweep import Sweep

SHARED_KINDS = ("ClusterQueue", "Cohort", "ResourceFlavor", "Node")


class Tenant(Access):
    """Has a namespace in some clusters, and may list the queues and Nodes of all."""

    def __init__(self, namespace, clusters):
        self.namespace, self.clusters = namespace, clusters

    def namespaces(self, cluster, kind):
        if kind in SHARED_KINDS:
            return None
        return frozenset([self.namespace] if cluster in self.clusters else [])


def with_rivals_apart(file):
    """The recording has the jobs that got in the way in their victim's own namespace."""
    for text in lzma.decompress(
        (RECORDINGS / "multikueue-0.19" / f"{file}.jsonl.xz").read_bytes()
    ).splitlines():
        line = json.loads(text)
        own = line["object"]
        about = own.get("involvedObject") or own.get("regarding") or own["metadata"]
        if "urgent" in about["name"] or "squatter" in about["name"]:
            about["namespace"] = own["metadata"]["namespace"] = "rival"
        yield line


@pytest.fixture(scope="module")
def sides():
    return {cluster: list(with_rivals_apart(file)) for cluster, file in FLEET.items()}


@pytest.fixture(scope="module")
def database(postgres_url, tmp_path_factory, sides):
    with _recorded(postgres_url, tmp_path_factory.mktemp("rivals")) as recorded:
        for cluster, lines in sides.items():
            recorded.load_lines(lines, cluster=cluster)
        yield recorded.database


def answers(history, sweep):
    for question in ANSWERERS:
        for parameters in sweep.bases(question):
            for cluster in ({}, {"cluster": "oslo"}):
                try:
                    yield question.path, as_text(history.ask(question, question.parse(parameters | cluster)))
                except (ForbiddenError, NotFoundError, UsageError) as error:
                    yield question.path, str(error).replace(parameters.get("uid", "\0"), "")


@pytest.mark.parametrize(
    ("namespace", "rival", "clusters"),
    [
        ("bumped", "local-urgent", "hub,oslo,porto"),
        ("full", "squatter", "hub,oslo"),
        ("recalled", "urgent", "porto"),
    ],
)
@pytest.mark.thorough
def test_no_answer_has_a_trace_of_another_tenant_or_side(database, sides, namespace, rival, clusters):
    sweep = Sweep([line for lines in sides.values() for line in lines], namespace, f"rival/{rival}")
    closed = {
        line["object"]["metadata"]["uid"]
        for cluster in sides.keys() - clusters.split(",")
        for line in sides[cluster]
        if line["object"]["metadata"].get("namespace")
    }
    own = 0
    for path, text in answers(History(database, Tenant(namespace, clusters.split(","))), sweep):
        assert not sweep.leaks(text), (path, text)
        assert not [uid for uid in closed if uid in text], (path, text)
        own += f'"namespace":"{namespace}"' in text
    assert own > 5
    assert any(rival in sweep.leaks(text) for _, text in answers(History(database), sweep))
