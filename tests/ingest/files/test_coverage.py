"""What a watch file vouches for: its holes, and whether it has every namespace."""

import io
from bisect import bisect_left
from datetime import datetime, timedelta
from functools import cache
from itertools import pairwise
from typing import NotRequired, TypedDict

import msgspec
import pytest

from history.contract.decisions.evictions import PREEMPTIONS
from history.kubernetes.rules import Rules
from tests.support.builders import Scene, Thing, exact_stamp, seconds
from tests.support.files import as_lines, feed, interpret, story_file


def periods(lines, kind="Workload"):
    spans = interpret(as_lines(lines)).spans
    return [(seconds(span.start), seconds(span.end)) for span in spans if kind in span.kinds]


def bookmark(at, kind="Workload", api_version="kueue.x-k8s.io/v1beta2"):
    body = {"kind": kind, "apiVersion": api_version, "metadata": {"resourceVersion": "9"}}
    return {"observedAt": exact_stamp(at), "type": "BOOKMARK", "object": body}


def listed(thing, at):
    return {"observedAt": exact_stamp(at), "type": "ADDED", "object": thing.body}


class Line(TypedDict):
    """All that these tests read of one."""

    observedAt: str
    object: TypedDict(
        "Object", {"kind": str, "metadata": TypedDict("Metadata", {"namespace": NotRequired[str]})}
    )


@cache
def recorded_lines(recording):
    decode = msgspec.json.Decoder(Line).decode
    return [(decode(line), line) for line in io.BytesIO(story_file(recording, "watch"))]


def joined(lines):
    return b"".join(line for _, line in lines)


@pytest.mark.parametrize("recording", ["stories-0.10", "stories-0.19", "busy-0.19", "fair-0.19"])
def test_a_whole_recording_has_no_hole_and_no_filter(recording):
    [span] = interpret(joined(recorded_lines(recording))).spans
    assert ("Workload" in span.kinds, span.filtered) == (True, False)


@pytest.mark.parametrize("code", [410, 500])
def test_an_error_line_is_a_hole(code):
    error = {"type": "ERROR", "object": {"kind": "Status", "apiVersion": "v1", "code": code}}
    assert periods([bookmark(0), bookmark(5), error, bookmark(9), bookmark(10)]) == [(0, 5), (9, 10)]


def test_a_renewed_list_ends_a_hole_that_began_at_the_last_line():
    scene = Scene()
    flavor = Thing(scene, "ResourceFlavor", "default", 0, {}, namespace="")
    workload = scene.workload(None, 0, name="a").admit(1)
    scene.pod("p", 40)
    lines = [*scene.lines(), listed(flavor, 600), bookmark(700)]
    assert periods(lines, "Pod") == [(0, 40), (600, 700)]
    assert periods(lines, "ResourceFlavor") == [(600, 700)]
    assert periods([*scene.lines(), listed(workload, 600), bookmark(700)]) == [(0, 1), (600, 700)]


def test_a_renewed_list_of_one_minor_kind_is_no_hole_in_those_that_flowed_meanwhile():
    scene = Scene()
    flavor = Thing(scene, "ResourceFlavor", "default", 0, {}, namespace="")
    lines = [*scene.lines(), *map(bookmark, range(100)), listed(flavor, 100), bookmark(101)]
    assert (periods(lines), periods(lines, "ResourceFlavor")) == ([(0, 101)], [(100, 101)])


def test_the_first_list_is_no_hole():
    scene = Scene()
    first, second = scene.workload(None, 0, name="a"), scene.workload(None, 90, name="b")
    assert periods([listed(first, 100), listed(second, 110), bookmark(900)]) == [(100, 900)]


def test_a_silence_is_a_hole_if_an_object_was_made_in_it():
    scene = Scene()
    scene.workload(None, 0, name="a").admit(10)
    scene.workload(None, 10, name="prompt")
    made = scene.workload(None, 50, name="b").admit(100)
    cut = [each for each in scene.lines() if each["observedAt"] != exact_stamp(50)]
    assert periods(scene.lines()) == [(0, 100)]
    assert periods(cut) == periods([*cut[:-1], listed(made, 100)]) == [(0, 10), (100, 100)]


def test_a_recorder_whose_clock_is_ahead_makes_no_hole():
    scene = Scene()
    lines = [listed(scene.workload(None, at, name=f"w{at}"), at + 20) for at in range(0, 300, 60)]
    assert periods(lines) == [(20, 260)]


def test_a_silence_is_a_hole_if_regular_bookmarks_stopped():
    assert periods(map(bookmark, [0, 60, 120, 180, 300, 900, 960])) == [(0, 300), (900, 960)]
    assert periods(map(bookmark, [0, 60, 900])) == [(0, 900)]


def test_lines_cut_out_of_a_busy_file_leave_a_hole_of_that_size():
    lines = recorded_lines("stories-0.19")
    before, after = (datetime.fromisoformat(lines[index][0]["observedAt"]) for index in (700, 1500))
    spans = interpret(joined(lines[:701] + lines[1500:])).spans
    found = [(span.start, span.end) for span in spans if "Workload" in span.kinds]
    assert after - before > timedelta(seconds=5)
    assert [found[0][1], found[1][0], len(found)] == [before, after, 2]


def gaps_in(lines):
    spans = [span for span in interpret(joined(lines)).spans if "Workload" in span.kinds]
    return [(earlier.end, later.start) for earlier, later in pairwise(spans)]


@pytest.mark.parametrize(
    ("recording", "length", "before_the_end"),
    [("stories-0.19", 40, 0.01), ("features-0.19", 20, 30), ("features-0.19", 90, 2)],
)
def test_a_cut_is_found_though_no_workload_or_pod_that_was_made_in_it_shows_again(
    recording, length, before_the_end
):
    lines = recorded_lines(recording)
    times = [datetime.fromisoformat(each["observedAt"]) for each, _ in lines]
    end = times[-1] - timedelta(seconds=before_the_end)
    first, last = bisect_left(times, end - timedelta(seconds=length)), bisect_left(times, end)
    assert gaps_in(lines[:first] + lines[last:]) == [(times[first - 1], times[last])]


@pytest.mark.parametrize("left_out", [(), ("Event",), ("Pod", "Node"), ("Event", "Job", "Pod", "Node")])
def test_the_versions_of_kinds_that_a_file_leaves_out_are_no_hole(left_out):
    lines = [each for each in recorded_lines("features-0.19") if each[0]["object"]["kind"] not in left_out]
    assert gaps_in(lines) == []


@pytest.mark.parametrize(("others_a_second", "expected"), [(0, [(0, 99), (699, 699)]), (0.4, [(0, 699)])])
def test_a_leap_of_the_version_is_a_hole_unless_other_writes_keep_that_pace(others_a_second, expected):
    scene = Scene()
    flavor = Thing(scene, "ResourceFlavor", "default", 0, {}, namespace="")
    for at in [*range(1, 100), 699]:
        flavor.write(at)
    lines = scene.lines()
    for at, line in enumerate(lines):
        version = 1 + at + int(at * others_a_second) if at < 100 else 400
        line["object"]["metadata"]["resourceVersion"] = str(version)
    assert periods(lines, "ResourceFlavor") == expected


def test_a_silence_is_a_hole_if_a_condition_changed_in_it():
    scene = Scene()
    scene.workload(None, 0, name="a").wait(10, "no quota").admit(50).finish(100)
    scene.workload(None, 10, name="prompt")
    cut = [line for line in scene.lines() if line["observedAt"] != exact_stamp(50)]
    assert (periods(scene.lines()), periods(cut)) == ([(0, 100)], [(0, 10), (100, 100)])


def test_a_silence_is_a_hole_if_an_event_began_in_it():
    scene = Scene()
    scene.event(scene.workload(None, 0, name="a"), 50, "Pending", "no quota")
    *earlier, added = scene.lines()
    repeated = added | {"type": "MODIFIED", "observedAt": exact_stamp(100)}
    assert periods([*earlier, added, repeated]) == [(0, 100)]
    assert periods([*earlier, bookmark(10), repeated]) == [(0, 10), (100, 100)]


def filtered_kinds(data, rules=None):
    return [kind for span in interpret(data, rules).spans if span.filtered for kind in span.kinds]


def cut_to(recording, *namespaces):
    kept = ("", *namespaces)
    return [
        each
        for each in recorded_lines(recording)
        if each[0]["object"]["metadata"].get("namespace", "") in kept
    ]


@pytest.mark.parametrize(
    ("recording", "namespaces"),
    [("stories-0.19", ("borrower", "best-effort", "standard")), ("busy-0.19", ("ads", "speech"))],
)
@pytest.mark.thorough("busy")
def test_a_file_of_some_namespaces_accuses_nobody(new_history, recording, namespaces):
    recorded = new_history()
    assert feed(recorded, joined(cut_to(recording, *namespaces))).filtered_kinds == ["Pod", "Workload"]
    verdicts = [each.verdict for each in recorded.items(PREEMPTIONS)]
    assert verdicts
    assert "violation" not in verdicts


def test_a_missing_namespace_is_noticed_though_it_held_quota_for_only_five_seconds():
    namespaces = {each["object"]["metadata"].get("namespace") for each, _ in recorded_lines("stories-0.19")}
    assert filtered_kinds(joined(cut_to("stories-0.19", *(namespaces - {"starved"})))) == ["Pod", "Workload"]


@pytest.mark.parametrize("recording", ["busy-0.19", "fair-0.19"])
def test_a_piece_from_the_middle_lacks_no_namespace_unless_the_whole_does(recording):
    def middle(lines):
        return joined(lines[len(lines) * 2 // 5 : len(lines) * 3 // 5])

    assert filtered_kinds(middle(recorded_lines(recording))) == []
    assert "Workload" in filtered_kinds(middle(cut_to(recording, "ads", "speech")))


def test_a_count_that_kueue_has_not_renewed_shows_no_lack():
    scene = Scene()
    queue, workload = scene.cluster_queue(), scene.workload(None, 0, name="a").admit(1)
    queue.status["reservingWorkloads"] = 1
    queue.write(2)
    workload.delete(10)
    queue.status["reservingWorkloads"] = 0
    queue.write(5000)
    assert filtered_kinds(as_lines(scene.lines())) == []


def test_one_namespace_is_the_whole_cluster_only_beside_its_cluster_queues():
    scene = Scene()
    scene.workload(None, 0, name="a").admit(1).finish(60)
    assert filtered_kinds(as_lines(scene.lines())) == ["Workload"]
    queue = scene.cluster_queue(at=0)
    for at, count in ((0.9, 1), (61, 0)):
        queue.status["reservingWorkloads"] = count
        queue.write(at)
    assert filtered_kinds(as_lines(scene.lines())) == []
    queue.status["reservingWorkloads"] = 1
    queue.write(70)
    assert filtered_kinds(as_lines([*scene.lines(), bookmark(90)])) == ["Workload"]


def test_kinds_of_which_the_rules_left_a_namespace_out_are_filtered():
    scene = Scene()
    scene.cluster_queue(at=0)
    scene.workload(None, 1, name="a")
    scene.pod("hidden", 2, namespace="private")
    assert filtered_kinds(as_lines(scene.lines()), Rules(exclude_namespaces=("private",))) == ["Pod"]
