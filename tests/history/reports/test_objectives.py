"""What a gap could hide."""

import numpy as np
import pytest

from history.reports.audit.evidence import ClusterEvidence, Waits
from history.reports.audit.results import results_of
from history.reports.inputs.objectives import read_objectives
from history.reports.step_functions import micros
from tests.support.builders import moment


def conclusion(limit, gap=0, starved=0, admitted=(), waiting=(), lost=0, undetermined=0, violations=0):
    """Of 10,000 s in which a queue held 1 of its cohort's 2 GPUs."""
    cluster = ClusterEvidence("c", (moment(0), moment(10_000)), [(moment(5000), moment(5000 + gap))])
    queue = cluster.queues["q"]
    queue.starved = [(micros(moment(0)), micros(moment(starved)))]
    seconds = np.array([*admitted, *waiting], float)
    queue.waits = Waits(
        seconds.astype(np.int64), seconds, np.arange(len(seconds)) < len(admitted), seconds < 0
    )
    figures = {"resourceSeconds": 10_000, "openResourceSeconds": 0, "unknownResourceSeconds": 0}
    queue.goodput = [{"resource": "gpu", "lostByCause": {"Preempted": lost}, **figures}]
    queue.capacity["gpu"] = 2
    queue.admissions.undetermined, queue.preemptions.violations = undetermined, violations
    [result] = results_of(cluster, read_objectives(f"- {limit}"))
    return result.conclusion


@pytest.mark.parametrize(
    ("limit", "facts", "expected"),
    [
        ("maxStarved: 60s", {"starved": 60}, "met"),
        ("maxStarved: 60s", {"starved": 24, "gap": 5}, "met"),
        ("maxStarved: 60s", {"starved": 24, "gap": 40}, "inconclusive"),
        ("maxStarved: 60s", {"starved": 61, "gap": 4000}, "breached"),
        ("maxStarved: 1%", {"starved": 101}, "breached"),
        ("maxWaitP90: 60s", {"admitted": [1, 2, 3], "waiting": [50], "gap": 50}, "met"),
        ("maxWaitP90: 60s", {"admitted": [1, 2, 3], "gap": 70}, "inconclusive"),
        ("maxWaitP90: 60s", {"waiting": [9000]}, "breached"),
        ("maxWaitP50: 60s", {"admitted": [1, 2, 3], "waiting": [9000]}, "met"),
        ("maxWaitP90: 60s", {"admitted": [900], "gap": 4000}, "inconclusive"),
        ("maxLostToPreemption: 10%", {"lost": 950, "gap": 10}, "met"),
        ("maxLostToPreemption: 10%", {"lost": 950, "gap": 50}, "inconclusive"),
        ("maxLostToPreemption: 10%", {"lost": 1001}, "breached"),
        ("maxViolations: 0", {}, "met"),
        ("maxViolations: 0", {"undetermined": 1}, "inconclusive"),
        ("maxViolations: 0", {"gap": 1}, "inconclusive"),
        ("maxViolations: 0", {"violations": 1, "gap": 4000}, "breached"),
    ],
)
def test_a_limit_is_met_only_if_nothing_unknown_could_breach_it(limit, facts, expected):
    assert conclusion(limit, **facts) == expected
