"""A cohort's row is its own account."""

import numpy as np
import pytest

from history.contract.reports.fairness import FairnessQuery
from history.lifecycle.revisions import Revision
from history.reports.fairness import fairness_cells
from history.reports.ledger.accounts import ChargeColumns
from history.reports.ledger.cluster import Ledger
from history.reports.step_functions import times_of
from tests.support.accounts import GPU, groups
from tests.support.builders import moment


def revision(kind, name, spec, since=0, until=None):
    return Revision(
        name, kind, "", name, 1, moment(since), until and moment(until), False, "", None, spec, {}, {}, {}
    )


def queue(name, cohort, gpus, since=0, until=None):
    spec = {"cohortName": cohort, "resourceGroups": groups(default={GPU: gpus})}
    return revision("ClusterQueue", name, spec, since, until)


def rows(queues, held, window=(0, 100)):
    revisions = [revision("Cohort", name, {"parentName": "org"}) for name in ("left", "right")] + queues
    charges = {
        (name, ("default", GPU)): ChargeColumns(
            times_of([moment(10)]), times_of([moment(20)]), np.array([gpus])
        )
        for name, gpus in held.items()
    }
    edges = list(map(moment, window))
    ledger = Ledger("default", edges, moment(100), FairnessQuery(), revisions, charges)
    cells = fairness_cells([(ledger, [])], ["cohort"], times_of(edges), whole_cohorts=True)
    return {key[0]: figures for _, key, figures in cells}


@pytest.mark.parametrize(("gpus", "borrowed"), [(7, 0), (10, 20)])
def test_a_cohort_borrows_only_what_it_takes_from_its_parent(gpus, borrowed):
    found = rows([queue("a", "left", 4), queue("b", "left", 4), queue("c", "right", 8)], {"a": gpus})
    assert (found["left"]["nominalSeconds"], found["left"]["usedSeconds"]) == (800, 10 * gpus)
    assert (found["left"]["borrowedSeconds"], found["right"]["lentSeconds"]) == (borrowed, borrowed)


@pytest.mark.parametrize(("second_made_at", "lowest"), [(0.3, 10), (50, 4)])
def test_creating_queues_together_is_no_change_of_their_cohorts_quota(second_made_at, lowest):
    row = rows([queue("a", "left", 4), queue("b", "left", 6, second_made_at)], {})["left"]
    assert (row["nominalMin"], row["nominalMax"]) == (lowest, 10)


def test_moving_quota_between_its_queues_leaves_a_cohorts_as_it_was():
    before = [queue("a", "left", 4, 0, 50), queue("b", "left", 6, 0, 51)]
    row = rows([*before, queue("a", "left", 7, 50), queue("b", "left", 3, 51)], {})["left"]
    assert (row["nominalMin"], row["nominalMax"]) == (10, 10)


def test_a_quota_that_the_window_cuts_short_still_counts():
    queues = [queue("a", "left", 4, 0, 50), queue("b", "left", 6), queue("a", "left", 1, 50)]
    row = rows(queues, {}, window=(49, 100))["left"]
    assert (row["nominalMin"], row["nominalMax"]) == (7, 10)
