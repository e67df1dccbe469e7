"""A time that is still to come dates nothing else."""

import json
from datetime import UTC, datetime, timedelta

from history.kubernetes.objects import Config
from history.times import is_misdated
from tests.support.builders import Scene, seconds, stamp
from tests.support.files import as_lines, as_list, as_pretty, feed, interpret
from tests.support.snapshots import observations_of

FUTURE = "2262-03-01T12:00:00Z"
AHEAD = datetime.fromisoformat(FUTURE)


def event(first, last):
    metadata = {"name": "e", "uid": f"{first}-{last}", "namespace": "team"}
    times = {"firstTimestamp": first, "lastTimestamp": last}
    return {"apiVersion": "v1", "kind": "Event", "metadata": metadata, "reason": "Pulled"} | times


def test_five_minutes_of_skew_are_allowed():
    now = datetime(2026, 3, 1, tzinfo=UTC)
    assert [is_misdated(now + timedelta(seconds=ahead), now) for ahead in (-9, 300, 301)] == [0, 0, 1]


def test_an_object_in_a_dump_is_dated_by_its_other_times():
    workload = Scene().workload(None, 0, name="a").admit(7).finish(9)
    workload.condition("Finished")["lastTransitionTime"] = FUTURE
    read = interpret(as_lines([workload.body, event(stamp(3), FUTURE), event(FUTURE, FUTURE)]))
    assert [seconds(each.observed_at) for each in read.observations] == [7, 3, seconds(AHEAD)]
    assert read.clock.first == [(1, AHEAD, "redated"), (2, AHEAD, "redated"), (3, AHEAD, "set aside")]


def test_a_list_is_not_dated_by_it(new_history):
    recorded, scene = new_history(), Scene()
    items = [scene.cluster_queue(at=0).body, event(FUTURE, FUTURE), event(stamp(30), stamp(30))]
    feed(recorded, as_pretty(as_list(items)))
    [queue] = [each for each in observations_of(recorded) if isinstance(each.object, Config)]
    assert seconds(queue.observed_at) == 30


def test_a_watch_line_takes_the_time_of_the_line_before_it():
    scene = Scene()
    scene.workload(None, 0, name="a").wait(2).admit(40).finish(50).delete(60)
    lines = json.loads(json.dumps(scene.lines()))
    lines[2]["observedAt"] = lines[4]["observedAt"] = FUTURE
    read = interpret(as_lines(lines))
    assert [seconds(each.observed_at) for each in read.observations] == [0, 2, 2, 50, 50]
    assert [(seconds(span.start), seconds(span.end)) for span in read.spans] == [(0, 50)]
    assert read.clock.counts == {"redated": 2, "set aside": 0}
