"""The arithmetic on arrays, against the plain arithmetic of one moment."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from history.admission.setup.tree import QuotaTree
from history.admission.state.balance import Balance
from history.lifecycle.revisions import Revision
from history.reports.ledger.accounts import ChargeColumns, open_accounts
from history.reports.ledger.places import COHORT, QUEUE, place_all
from history.reports.step_functions import PER_SECOND, moment_of
from tests.support.accounts import GPU, groups

END, SLOT, QUEUES = 12, ("default", GPU), "abcd"
PARENTS = {"root": [""], "left": ["", "root"], "right": ["root", "left"]}

amounts = st.integers(0, 6)
quotas = st.fixed_dictionaries(
    {"nominalQuota": amounts}, optional={"borrowingLimit": amounts, "lendingLimit": amounts}
)
periods = st.lists(st.integers(0, END), min_size=2, max_size=2, unique=True).map(sorted)


def revision(kind, name, start, end, spec):
    return Revision(
        name, kind, "", name, 1, moment_of(start), moment_of(end), False, "", None, spec, {}, {}, {}
    )


@st.composite
def edits(draw):
    found = []
    for name in (*PARENTS, *QUEUES):
        turn = draw(st.integers(1, END - 1))
        for start, end in ((0, turn), (turn, END)):
            parent = draw(st.sampled_from(PARENTS.get(name, list(PARENTS))))
            spec = {"parentName": parent, "resourceGroups": groups(default={GPU: draw(quotas)})}
            found.append(revision(COHORT if name in PARENTS else QUEUE, name, start, end, spec))
    return found


def accounts_of(edits, charges):
    held = {
        (queue, SLOT): ChargeColumns(
            *np.array([(*period, units) for who, period, units in charges if who == queue]).T
        )
        for queue, _, _ in charges
    }
    return open_accounts(place_all(edits, [], 0, END), held, np.arange(END + 1))


@settings(max_examples=40)
@given(edits(), st.lists(st.tuples(st.sampled_from(QUEUES), periods, st.integers(1, 6)), max_size=10))
def test_accounts_agree_with_the_tree_of_each_moment(edits, charges):
    accounts = accounts_of(edits, charges)
    for now in range(END):
        specs = [
            {each.name: each.spec for each in edits if each.kind == kind and each.holds_at(moment_of(now))}
            for kind in (QUEUE, COHORT)
        ]
        tree = QuotaTree(*specs)
        balance = Balance(tree)
        for queue, (start, end), units in charges:
            balance.add(queue, SLOT, units * (start <= now < end))
        present = [each for each in accounts if each.declared[now]]
        assert sorted(each.place.name for each in present) == sorted([*PARENTS, *QUEUES])
        for account in present:
            node = (tree.queues | tree.cohorts)[account.place.name]
            assert "/".join(("", *account.place.cohorts, node.name)) == node.path
            assert account.used[now] == balance.used(node, SLOT)
            assert account.borrowed[now] == (balance.borrowed(node, SLOT) if node.parent else 0)
            assert account.available(np.array([now]))[0] == balance.available(node, SLOT)
            offered = min(balance.unused(node, SLOT), tree.subtree_quota(node, SLOT) - tree.kept(node, SLOT))
            assert 0 <= account.lent_by_step()[now] * PER_SECOND <= offered + 1e-9


def test_the_nearest_lenders_lend_first_and_in_proportion():
    def queue(name, cohort, **quota):
        return revision(
            QUEUE, name, 0, END, {"cohortName": cohort, "resourceGroups": groups(default={GPU: quota})}
        )

    tree = [
        revision(COHORT, "left", 0, END, {"parentName": "root"}),
        queue("a", "left", nominalQuota=0),
        queue("b", "left", nominalQuota=2),
        queue("c", "root", nominalQuota=9),
        queue("d", "root", nominalQuota=9, lendingLimit=3),
    ]
    accounts = accounts_of(tree, [("a", (0, 2), 1), ("a", (1, 2), 5)])
    lent = {each.place.name: list(each.lent_by_step()[:2] * PER_SECOND) for each in accounts}
    assert [lent[name] for name in QUEUES] == [
        pytest.approx(each) for each in ([0, 0], [1, 2], [0, 3], [0, 1])
    ]


def test_a_queue_below_a_cycle_of_cohorts_stands_alone():
    parents = [(COHORT, "left", "right"), (COHORT, "right", "left"), (QUEUE, "a", "left")]
    places = place_all(
        [revision(kind, name, 0, END, {"parentName": parent}) for kind, name, parent in parents], [], 0, END
    )
    assert [place.cohorts for place in places] == [(), (), ()]
