"""Ways to name another tenant that the recordings lack."""

import msgspec
import pytest

from history.contract.access import Access
from history.contract.decisions.evictions import EVICTIONS, PREEMPTIONS
from history.contract.objects.events import EVENTS
from history.contract.objects.lookup import LOOKUP
from history.contract.objects.pods import PODS
from history.contract.objects.workloads import WORKLOAD, WORKLOADS
from history.contract.question import Query, Question
from history.contract.wire import Reference, Wire
from history.errors import ForbiddenError, NotFoundError
from store.queries.catalog import ANSWERERS, History
from tests.support.builders import Scene


class Tenant(Access):
    def __init__(self, *namespaces):
        self._namespaces = frozenset(namespaces)

    def namespaces(self, cluster, kind):
        return self._namespaces


def ask(recorded, question, *namespaces, **parameters):
    return History(recorded.database, Tenant(*namespaces)).ask(question, question.query(**parameters))


def test_a_message_keeps_all_but_what_names_another_tenant(new_history):
    scene = Scene()
    mine = scene.pod("mine")
    sibling = scene.workload(scene.job("sibling"))
    job = scene.job("secret", namespace="rival")
    theirs = scene.workload(job)
    scene.thing("Namespace", "kubeflow", namespace="")
    changed = {
        "Preempted by rival/secret on node n1": "Preempted by hidden on node n1",
        "Preempted by unrecorded/secret on node n1": "Preempted by hidden on node n1",
        "Preempted by podgroup unrecorded on node cluster": "Preempted by podgroup hidden on node cluster",
        f"Previously: Evicted to accommodate a workload (UID: {theirs.uid}, JobUID: {job.uid}) due to x": (
            "Previously: Evicted to accommodate a workload (UID: hidden, JobUID: hidden) due to x"
        ),
        f"Preempted to accommodate a workload (UID: {theirs.uid[:20]} ...": (
            "Preempted to accommodate a workload (UID: hidden ..."
        ),
        f"(combined from similar events): Preempted workload rival/secret (UID: {theirs.uid}) in q": (
            "(combined from similar events): Preempted workload hidden (UID: hidden) in q"
        ),
        "Preempted workload unrecorded/secr ...": "Preempted workload hidden ...",
        f"made room for 'rival/secret-0' ({job.uid}).": "made room for 'hidden' (hidden).",
    }
    kept = [
        "Preempted by team/other on node n1",
        f"Preempted workload team/{sibling.name} (UID: {sibling.uid}) in ClusterQueue rival",
        f"Preempted to accommodate a workload (UID: {sibling.uid}, JobUID: UNKNOWN); path: /rival/main",
        'Pulling image "kubeflow/trainer", then kubeflow/trainer:v1, for 2 nvidia.com/gpu and/or more',
        "Successfully assigned team/mine to node-00000000-1111-2222-3333-444444444444",
    ]
    for at, message in enumerate([*changed, *kept], 1):
        scene.event(mine, at, "Noted", message)
    events = ask(new_history().load_lines(scene.lines()), EVENTS, "team").items[::-1]
    assert [each.message.partition(" [")[0] for each in events] == [*changed.values(), *kept]


def test_a_question_that_forgets_to_hide_is_still_covered(new_history, monkeypatch):
    class Careless(Wire):
        anything: object

    class Row(Wire):
        namespace: str

    scene = Scene()
    scene.workload(None, name="secret", namespace="rival")
    recorded = new_history().load_lines(scene.lines())
    question = Question("careless", "/careless", "", Query, Careless)
    theirs = Reference(
        cluster="default",
        kind="Workload",
        namespace="rival",
        name="secret",
        priority=7,
        resolution="resolved",
    )
    monkeypatch.setitem(
        ANSWERERS, question, lambda *_: Careless({"deep": [(theirs, "held by rival/secret")]})
    )
    text = msgspec.json.encode(ask(recorded, question, "team")).decode()
    assert "rival" not in text
    assert "secret" not in text
    assert '"priority":7' in text
    monkeypatch.setitem(ANSWERERS, question, lambda *_: Careless([Row("rival")]))
    with pytest.raises(ForbiddenError):
        ask(recorded, question, "team")


def test_rights_in_a_namespace_do_not_open_an_earlier_one_of_that_name(new_history):
    scene = Scene()
    first = scene.thing("Namespace", "team", namespace="")
    former = scene.workload(scene.job("former", at=1), at=1)
    victim = scene.workload(scene.job("victim", namespace="other")).admit(1).preempt(2, by=former).release(3)
    scene.event(scene.pod("former-0", at=2), 3, "Noted", "text")
    former.admit(4).evict(5).delete(6)
    first.delete(10)
    scene.thing("Namespace", "team", at=20, namespace="")
    present = scene.workload(scene.job("present", at=20), at=20)
    recorded = new_history()
    for until, expected in ((15, []), (30, [present.uid])):
        recorded.load_lines(scene.lines(until=until))
        assert [each.uid for each in ask(recorded, WORKLOADS, "team").items] == expected
    for question in (PODS, EVENTS, EVICTIONS):
        assert recorded.items(question, namespace="team")
        assert not ask(recorded, question, "team").items
    for question, parameters in ((WORKLOAD, {"uid": former.uid}), (LOOKUP, {"name": "former"})):
        with pytest.raises(NotFoundError):
            ask(recorded, question, "team", **parameters)
    [preemption] = ask(recorded, PREEMPTIONS, "team", "other").items
    assert (preemption.victim.uid, preemption.preemptor.resolution) == (victim.uid, "hidden")
    assert former.uid not in preemption.message
