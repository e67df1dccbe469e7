import numpy as np
import pytest

from history.contract.decisions.what_if import Counts
from history.replay import wording
from history.replay.comparison import compare

EDGES = np.arange(11.0)


def curves(figure="pendingSeconds", **totals):
    return {(queue, figure, ""): np.linspace(0, total, 11) for queue, total in totals.items()}


def outcome(recorded, replays, proposals, figure="pendingSeconds"):
    runs = ([curves(figure, main=each) for each in side] for side in (replays, proposals))
    return compare(EDGES, ["main"], curves(figure, main=recorded), *runs)[0][0]


@pytest.mark.parametrize(
    ("recorded", "replays", "proposals", "change"),
    [
        (100, [100] * 3, [80] * 3, "down"),
        (100, [100] * 3, [120] * 3, "up"),
        (100, [100] * 3, [100] * 3, "no-clear-change"),
        # The replay is further from the record than from the proposal.
        (130, [100] * 3, [80] * 3, "no-clear-change"),
        # It agrees with the record only by luck.
        (100, [80, 100, 120], [80] * 3, "no-clear-change"),
        (100, [100] * 3, [60, 80, 100], "no-clear-change"),
        (100, [80, 100, 120], [5, 10, 15], "down"),
    ],
)
def test_a_change_is_clear_only_beyond_the_misfit_and_the_spread(recorded, replays, proposals, change):
    found = outcome(recorded, replays, proposals)
    assert (found.replayed.pending_seconds, found.proposed.pending_seconds) == (replays[1], proposals[1])
    assert found.change.pending_seconds == change
    assert found.margin.pending_seconds >= abs(recorded - replays[1])


def test_the_errors_of_a_single_run_do_not_cancel_out():
    early = {("main", "pendingSeconds", ""): np.minimum(EDGES * 20, 100)}
    [same], _ = compare(EDGES, ["main"], curves(main=100), [curves(main=100)], [curves(main=70)])
    [lucky], _ = compare(EDGES, ["main"], early, [curves(main=100)], [curves(main=70)])
    assert (same.change.pending_seconds, lucky.change.pending_seconds) == ("down", "no-clear-change")


def test_one_preemption_fewer_is_clear_where_every_run_agrees():
    found = outcome(1, [1] * 3, [0] * 3, "preemptions")
    assert (found.margin.preemptions, found.change.preemptions, found.effect) == (0, "down", "gains")


def test_the_summary_names_who_gains_and_who_loses():
    before = curves(vision=600, speech=60, idle=0, both=100) | curves("preemptions", both=0)
    after = curves(vision=60, speech=120, idle=0, both=50) | curves("preemptions", both=2)
    items, total = compare(EDGES, ["both", "idle", "speech", "vision"], before, [before] * 3, [after] * 3)
    assert wording.summary(items, proposed=True) == (
        "vision (9m less pending) gains, and speech (1m more pending) loses. "
        "both (50s less pending, 2 more preemptions) gains in one way but not in another."
    )
    assert wording.summary(items[1:2], proposed=True) == "No queue clearly gains or loses."
    assert total.proposed.pending_seconds == 230 == sum(total.series.proposed.pending)


@pytest.mark.parametrize(("replayed", "bad"), [(860, False), (840, True), (1160, True)])
def test_a_bad_fit_is_named(replayed, bad):
    assert bool(wording.misfit(outcome(1000, [replayed] * 3, [0] * 3), Counts(10, 0, 0))) == bad
