"""What a loop of cycles passes over, `nominate` would have refused."""

from collections import Counter

from history.admission.scheduling import loop
from history.admission.scheduling.loop import LiveSnapshot
from history.admission.scheduling.nomination import nominate
from history.admission.scheduling.reach import Reach
from tests.support.arrivals import Month, ran, random_month


def test_nothing_that_could_get_quota_is_out_of_reach(monkeypatch):
    seen, settle = Counter(), LiveSnapshot.settle

    def checked(snapshot, *when):
        for name, waiting in snapshot.lines.items():
            queue = snapshot.tree.queues[name]
            reach = Reach(snapshot, queue, snapshot.held_by_priority[name])
            for members in list(waiting.groups.values())[-2:]:
                info = snapshot.workloads[members[0][1]]
                found = nominate(snapshot, info, queue)
                seen[reach.lacking(info) is None, found.can_go, bool(found.victims)] += 1
        return settle(snapshot, *when)

    monkeypatch.setattr(LiveSnapshot, "settle", checked)
    for seed in range(25):
        random_month(seed).replay(until=150)
    assert not seen[False, True, False] + seen[False, True, True]
    assert seen[True, True, True] > 100
    # Or else it would save no work.
    assert seen[False, False, False] > 2 * seen[True, False, False]


def test_a_long_line_of_different_shapes_costs_about_one_look_at_each(monkeypatch):
    month = Month().queue(flavors={"a": 1000})
    for number in range(300):
        month.job(0, ran(0, 1), cpu=600, memory=number)
    calls, lacking = Counter(), Reach.lacking
    monkeypatch.setattr(loop, "nominate", lambda *given: calls.update(["nominate"]) or nominate(*given))
    monkeypatch.setattr(Reach, "lacking", lambda *given: calls.update(["lacking"]) or lacking(*given))
    assert month.replay()["main", "finished"] == 300
    assert calls["nominate"] == 300
    assert calls["lacking"] <= 2 * 300
