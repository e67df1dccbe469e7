"""Adding up charges."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from history.reports.charges.sums import Cells, Group, GroupedCharges, Periods, QuotaKey, add_up
from history.reports.step_functions import PER_SECOND, StepFunction

END = 12

periods = st.lists(st.integers(0, END), min_size=2, max_size=2, unique=True).map(sorted)


@given(
    st.lists(st.tuples(st.integers(0, 2), periods, st.sampled_from([1, 3, 2**40])), min_size=1, max_size=12),
    st.sets(st.integers(1, END - 1)),
)
def test_each_step_gets_exactly_its_part_of_each_charge(charges, cuts):
    edges = np.array([0, *sorted(cuts), END]) * PER_SECOND
    expected = {}
    for group, (start, end), units in charges:
        for second in range(start, end):
            cell = group, sum(cut <= second for cut in cuts)
            expected[cell] = expected.get(cell, 0) + units
    columns = np.array(
        [(group, start * PER_SECOND, end * PER_SECOND, units) for group, (start, end), units in charges]
    )
    cells = Cells(edges, held := Periods(*columns.T))
    found = dict(zip(zip(cells.groups, cells.steps, strict=True), cells.unit_seconds(held), strict=True))
    assert found == pytest.approx(expected, rel=1e-12)


def test_the_order_of_the_charges_changes_no_digit():
    random, day = np.random.default_rng(1), 86400 * PER_SECOND
    quota = QuotaKey("east", "a", "default", "memory")
    edges, shares = (
        np.array([0, day, 2 * day]),
        {quota: StepFunction(np.array([0, 2 * day]), np.array([0.3]))},
    )
    # By time, group and charge: its start, its first and last Pod, and its end.
    start, first, last, end = np.sort(random.integers(0, 2 * day, (4, 20, 50)), axis=0)
    columns = np.array([start, end, first, last, random.integers(1, 2**36, (20, 50))])

    def sums():
        *times, amounts = columns[:, random.permutation(20)][:, :, random.permutation(50)].reshape(5, -1)
        charges = GroupedCharges([Group(quota, (), "", "")] * 20, np.full(20, 50), times, amounts)
        return add_up(charges, ["all"] * 20, edges, shares)

    assert sums() == sums() == sums() != {}
