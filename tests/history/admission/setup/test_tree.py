"""Kueue's arithmetic on a tree of queues and cohorts."""

from math import inf

import pytest
from hypothesis import given
from hypothesis import strategies as st

from history.admission.setup.tree import QuotaTree
from history.admission.state.balance import Balance
from history.kubernetes.specs import Policy

CPU = "default", "cpu"


def spec(nominal=None, borrow=None, lend=None, **fields):
    limits = {"nominalQuota": nominal, "borrowingLimit": borrow, "lendingLimit": lend}
    resource = {"name": "cpu"} | {key: str(value) for key, value in limits.items() if value is not None}
    return {"resourceGroups": [{"flavors": [{"name": "default", "resources": [resource]}]}], **fields}


def using(tree, **amounts):
    balance = Balance(tree)
    for queue, amount in amounts.items():
        balance.add(queue, CPU, amount)
    return balance


@pytest.fixture
def tree():
    queues = {
        "a": spec(4, borrow=3, cohortName="left"),
        "b": spec(6, lend=2, cohortName="left", fairSharing={"weight": "500m"}),
        "c": spec(5, cohortName="top", fairSharing={"weight": 0}),
    }
    return QuotaTree(queues, {"left": spec(1, parentName="top")})


@pytest.mark.parametrize(("cohort", "parent"), [("cohort", "parent"), ("cohortName", "parentName")])
def test_every_api_version_gives_the_same_path(cohort, parent):
    tree = QuotaTree({"q": {cohort: "low"}}, {"low": {parent: "high"}})
    assert tree.queues["q"].path == "/high/low/q"
    assert [each.implicit for each in tree.queues["q"].lineage] == [False, False, True]


def test_a_cycle_of_cohorts_is_cut_and_marked():
    tree = QuotaTree({"q": spec(2, cohortName="x")}, {"x": {"parentName": "y"}, "y": {"parentName": "x"}})
    assert tree.queues["q"].root.in_cycle
    assert tree.capacity(tree.queues["q"], CPU) == 2


def test_a_spec_of_the_wrong_shape_has_the_defaults():
    nonsense = {"resourceGroups": [1, {"flavors": "x"}], "preemption": [], "cohortName": 3, "fairSharing": 1}
    queue = QuotaTree({"q": nonsense}, {}).queues["q"]
    assert (queue.quotas, queue.policy, queue.parent, queue.weight) == ({}, Policy(), None, 1)


def test_a_cohort_has_its_own_quota_and_what_its_members_lend(tree):
    assert [tree.subtree_quota(tree.cohorts[name], CPU) for name in ("left", "top")] == [7, 12]
    assert [tree.capacity(tree.queues[name], CPU) for name in "abc"] == [7, 16, 12]


def test_use_of_what_is_kept_back_does_not_count_against_the_cohort(tree):
    balance = using(tree, a=5, b=5)
    assert (balance.used(tree.cohorts["left"], CPU), balance.held(tree.cohorts["left"], CPU)) == (6, 10)
    assert [balance.borrowed(tree.queues[name], CPU) for name in "ab"] == [1, 0]


def test_the_tighter_limit_binds(tree):
    a = tree.queues["a"]
    assert (using(tree, a=5).available(a, CPU), *using(tree, a=5).binding_limit(a, CPU)) == (
        2,
        "borrowing-limit",
        a,
    )
    crowded = using(tree, a=5, c=6)
    assert (crowded.available(a, CPU), *crowded.binding_limit(a, CPU)) == (1, "quota", tree.cohorts["top"])
    assert crowded.shortfall(a, CPU, 2.5) == 1.5


def test_a_share_is_thousandths_of_what_can_be_lent_by_weight(tree):
    balance = using(tree, a=7, b=9, c=5)
    assert [balance.share(tree.queues[name]) for name in "abc"] == [250, 500, 0]
    assert using(tree, c=6).share(tree.queues["c"]) == inf


def test_fractions_of_a_core_add_up_exactly():
    tree = QuotaTree({"q": spec("300m", cohortName="c")}, {})
    assert using(tree, q=0.1 + 0.1 + 0.1).borrowed(tree.queues["q"], CPU) == 0


limits = st.none() | st.integers(0, 8)
quotas = st.tuples(st.integers(0, 8), limits, limits)


@given(st.lists(quotas, min_size=4, max_size=4), st.lists(st.sampled_from("abc"), max_size=8))
def test_taking_what_is_available_never_breaks_a_limit(quotas, takers):
    a, b, c, left = quotas
    queues = {"a": spec(*a, cohort="left"), "b": spec(*b, cohort="left"), "c": spec(*c, cohort="top")}
    tree = QuotaTree(queues, {"left": spec(*left, parent="top")})
    balance = Balance(tree)
    for name in takers:
        before = balance.available(tree.queues[name], CPU)
        balance.add(name, CPU, before // 2 + before % 2)
        assert balance.available(tree.queues[name], CPU) == before // 2
        for node in tree.cohorts["top"].subtree:
            limit = node.quota(CPU).borrowing_limit if node.parent else 0
            assert limit is None or balance.borrowed(node, CPU) <= limit
