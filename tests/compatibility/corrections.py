"""Each way in which a released answer on the recordings was wrong. CHANGELOG.md tells users of them."""

from datetime import datetime


def the_record_has_ended(difference):
    """An answer that reaches up to now did not say so."""
    if difference.path[1] != "coverage" or difference.path[2] not in ("complete", "gaps"):
        return False
    told = [(gap["reason"], gap["from"]) for gap in difference.new["gaps"]]
    return not difference.old["gaps"] and told == [("after-recording", difference.old["recordedUntil"])]


def usage_has_columns_for_unknown_and_borrowed_time(difference):
    return difference.path[1:] == ("columns",) and difference.after == [
        *difference.before,
        *("unknownResourceSeconds", "ownResourceSeconds", "borrowedResourceSeconds"),
    ]


def preemptions_have_a_column_for_lost_time(difference):
    return difference.path[-1] == "columns" and difference.after == [
        *difference.before,
        "lostResourceSeconds",
    ]


def a_cohort_is_not_the_sum_of_its_queues(difference):
    """It borrows from its parent, has its own weight, and is not edited by creating its queues."""
    figures = "nominalMin", "borrowedSeconds", "lentSeconds", "weight", "weightShare", "borrowingShare"
    return difference.path[0] == "/reports/fairness?groupBy=cohort" and difference.path[-1] in figures


def a_workloads_evictions_include_those_of_its_pods(difference):
    return (
        difference.path[-1] == "evictionCount"
        and difference.new["namespace"] in ("trouble", "node-level")
        and (difference.before, difference.after) == (0, 1)
    )


def a_lost_reservation_does_not_end_a_wait(difference):
    """`checked/retried` and `checked/rejected`."""
    return (
        difference.path[1] == "attempts"
        and difference.path[-1] in ("waitSeconds", "queuedAt")
        and difference.new["clusterQueue"] == "checked"
    )


def a_workload_is_in_no_queue_before_its_local_queue_exists(difference):
    """`late/lost`."""
    if difference.path[:2] == ("/cluster-queues/late/usage?points=20", "times"):
        return datetime.fromisoformat(difference.after) > datetime.fromisoformat(difference.before)
    if difference.path[1:] != ("phases",) or difference.new["namespace"] != "late":
        return False
    return difference.after[0]["clusterQueue"] is None and difference.after[2:] == difference.before[1:]


CORRECTIONS = {
    "0.1": [
        the_record_has_ended,
        usage_has_columns_for_unknown_and_borrowed_time,
        preemptions_have_a_column_for_lost_time,
        a_cohort_is_not_the_sum_of_its_queues,
        a_workloads_evictions_include_those_of_its_pods,
        a_lost_reservation_does_not_end_a_wait,
        a_workload_is_in_no_queue_before_its_local_queue_exists,
    ]
}


def corrected(release, difference):
    return any(explains(difference) for explains in CORRECTIONS.get(release, ()))
