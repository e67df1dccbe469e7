"""What an explanation decides for itself: loops, a preemptor's fate, and if Kueue's word is borne out."""

import pytest

from history.admission.results import NoRoom, OverCapacity, Shortfall
from history.contract.decisions.evictions import Eviction
from history.contract.wire import Reference
from history.kubernetes.messages.pending import parse_obstacles
from history.lifecycle.workload.rows import Attempt, Charge, Phase
from history.why.evictions.aftermath import Fate, attempt_after, fate_of_workload, fellow_victims
from history.why.evictions.repetition import find_loop, may_recur
from history.why.parts.phrases import as_text
from history.why.parts.records import EvictionLink, as_it_stood
from history.why.queue.hearing import bears_out
from history.why.subjects.endings import quota_shrunk
from tests.support.builders import moment


def link(victim, preemptor, at=0, attempt=1):
    return EvictionLink(victim, preemptor, moment(at), preemptor is not None, attempt, None)


def attempt(number, at, **times):
    return Attempt(
        number, "main", moment(0), moment(at), False, [], **{key: moment(each) for key, each in times.items()}
    )


@pytest.mark.parametrize(
    ("preemptions", "ring"),
    [
        ("ab ba ab ba ab", [("b", 3), ("a", 2)]),
        ("ab bc ca ab bc ca", [("b", 2), ("c", 2), ("a", 2)]),
        ("ab ab ab ba", []),
        ("ab ab bc bc cb cb", []),
    ],
)
def test_a_loop_leads_back_to_it_by_preemptions_that_each_recur(preemptions, ring):
    links = [link(*each) for each in preemptions.split()]
    assert find_loop("a", lambda victims: [each for each in links if each.victim in victims]) == ring


@pytest.mark.parametrize(
    ("attempts", "suffered", "outcome", "fate"),
    [
        ([attempt(1, 2)], [], None, Fate("waiting")),
        ([], [], "withdrawn", Fate("withdrawn")),
        ([attempt(1, 10, admitted_at=10)], [], None, Fate("admitted")),
        (
            [attempt(1, 2), attempt(2, 11, running_at=12)],
            [link("p", "x")],
            "succeeded",
            Fate("succeeded", True),
        ),
        ([attempt(1, 11, running_at=12)], [link("p", "x")], "succeeded", Fate("preempted", True, "x")),
        ([attempt(1, 11)], [link("p", None)], None, Fate("evicted")),
    ],
)
def test_a_preemptors_fate_is_that_of_the_reservation_that_followed(attempts, suffered, outcome, fate):
    assert fate_of_workload(attempt_after(attempts, moment(10.5)), suffered, outcome) == fate


def test_fellow_victims_are_those_evicted_for_the_same_reservation():
    victim = Reference(cluster="", uid="me", kind="Workload", resolution="resolved")
    unset = dict.fromkeys(Eviction.__struct_fields__)
    preemption = Eviction(**unset | {"at": moment(10), "victim": victim})
    caused = [link(name, "p", at) for name, at in [("old", 1), ("me", 10), ("fellow", 11), ("later", 30)]]
    assert fellow_victims(preemption, [attempt(1, 2), attempt(2, 12), attempt(3, 31)], caused) == ["fellow"]


SHORT = Shortfall("main", "a", "cpu", 3, 1, "quota", "ClusterQueue", "main", True)
TOO_BIG = OverCapacity("main", "a", "cpu", 6, 4)


@pytest.mark.parametrize(
    ("reason", "found", "borne_out"),
    [
        ("insufficient unused quota for cpu in flavor a, 1 more needed", [TOO_BIG, SHORT], True),
        ("insufficient unused quota for cpu in flavor a, 2 more needed", [SHORT], False),
        ("insufficient unused quota for cpu in flavor b, 1 more needed", [SHORT], False),
        ("insufficient quota for cpu in flavor a, request > maximum capacity (6 > 4)", [TOO_BIG], True),
        (
            "insufficient quota for cpu in flavor a, request > maximum capacity (6 > 5)",
            [TOO_BIG, SHORT],
            False,
        ),
        ("borrowing limit for cpu in flavor a exceeded", [TOO_BIG], True),
        ("no topology domains at level: rack", [NoRoom("main", "a", "hall", "rack", 2)], True),
        ("no topology domains at level: rack", [], False),
    ],
)
def test_kueues_word_is_borne_out_only_by_the_same_figures(reason, found, borne_out):
    [told] = parse_obstacles(f"couldn't assign flavors to pod set main: {reason}")
    assert bears_out(found, [told]) == borne_out


def test_a_phase_has_no_end_and_no_cause_before_they_came():
    phase = Phase("pending", "quota", "main", moment(0), moment(9), moment(1))
    assert as_it_stood(phase, moment(0.5)) == Phase("pending", "unevaluated", "main", moment(0))
    assert as_it_stood(phase, moment(9)) == phase


@pytest.mark.parametrize(
    ("charges", "told"),
    [
        ([("a", 8, 0, 5), ("b", 1, 0, 9), ("a", 4, 5, 9)], "from 9 CPUs down to 5"),
        ([("a", 8, 0, 9), ("b", 1, 0, 9)], ""),
    ],
)
def test_quota_that_was_given_back_is_counted_over_all_flavors(charges, told):
    rows = [
        Charge("main", flavor, "cpu", cpu, moment(start), moment(end), None, None)
        for flavor, cpu, start, end in charges
    ]
    assert as_text(quota_shrunk(rows)).partition(", ")[2].rstrip(".") == told


@pytest.mark.parametrize(
    ("moments", "now", "goes_on"),
    [((0, 10), 600, True), ((0, 10), 700, False), ((0, 3600), 14_000, True), ((0, 3600), 15_000, False)],
)
def test_a_loop_is_over_after_a_quiet_much_longer_than_its_rounds(moments, now, goes_on):
    assert may_recur([moment(each) for each in moments], moment(now)) == goes_on
