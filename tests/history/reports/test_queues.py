from history.admission.setup.tree import QuotaTree
from history.lifecycle.revisions import Revision
from history.reports.queues import HeldAmount, QueuesAt, WorkloadCount, last_moments
from history.times import TICK
from tests.support.accounts import GPU, groups
from tests.support.builders import moment


def queue(uid, since, until=None, **spec):
    until = until and moment(until)
    return Revision(uid, "ClusterQueue", "", "a", 1, moment(since), until, False, "", None, spec, {}, {}, {})


def test_a_queue_whose_deletion_was_missed_lasts_until_another_has_its_name():
    revisions = [queue("first", 0, cohortName="old"), queue("second", 50)]
    [last] = last_moments("ClusterQueue", revisions, moment(0), moment(100)).values()
    assert (last.at, last.revision.uid) == (moment(100), "second")
    assert last_moments("Cohort", revisions, moment(0), moment(100)) == {
        ("", "old"): (moment(50) - TICK, None)
    }
    assert last_moments("Cohort", revisions, moment(50), moment(100)) == {}


def test_quota_that_a_lending_limit_keeps_back_is_in_a_cohorts_total():
    kept = {
        "cohortName": "all",
        "resourceGroups": groups(default={GPU: {"nominalQuota": 8, "lendingLimit": 2}}),
    }
    held = [HeldAmount("team", "main", "a", "default", GPU, 7)]
    counts = [
        WorkloadCount("team", "main", "a", state, 1) for state in ("pending", "on-hold", "unknown", "evicted")
    ]
    cohort = QueuesAt("c", moment(0), QuotaTree({"a": kept}, {}), counts, held, sees_queues=True).cohort(
        "all", None
    )
    [use] = cohort.quotas
    assert (use.used, use.total_quota, use.subtree_quota, use.borrowed) == (7, 8, 2, 0)
    assert (cohort.pending_workloads, cohort.reserving_workloads) == (1, 1)
