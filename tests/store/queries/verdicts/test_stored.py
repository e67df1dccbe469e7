"""A stored verdict gives way to later evidence."""

from history.journal.observations import Observation, Span
from store.queries.verdicts import decisions
from store.queries.verdicts.storing import check_verdicts, store_verdicts
from store.recording.recorder import record
from tests.support.builders import Scene, moment
from tests.support.contests import AT, Contest, policy
from tests.support.lives import observed


def watched(namespace, kinds, since, until):
    return Observation("self", moment(1000), Span(kinds, moment(since), moment(until), True, namespace))


def test_a_gap_of_one_namespace_that_is_filled_later_outdates_its_verdicts(new_history, monkeypatch):
    monkeypatch.setattr(decisions, "_AT_A_TIME", 1)
    scene, recorded = Scene(), new_history()
    contest = Contest(scene, "team", policy()).preempt()
    contest.preemptor.admit(AT + 200, contest.ours.name)
    spans = [
        watched("", ["ClusterQueue"], 0, 1000),
        watched("other", ["Workload"], 0, 1000),
        watched("team", ["Workload"], 0, AT - 8),
        watched("team", ["Workload"], AT - 4, 1000),
    ]

    def stored_after(observations):
        record(recorded.database, "default", observations)
        store_verdicts(recorded.database, "default")
        with recorded.database.reading() as connection:
            return connection.exec_driver_sql("SELECT verdict FROM verdicts WHERE preemption").scalar_one()

    assert stored_after([*map(observed, scene.lines()), *spans]) == "undetermined"
    assert stored_after([watched("team", ["Workload"], AT - 8, AT - 4)]) == "violation"
    check_verdicts(recorded.database, "default")
