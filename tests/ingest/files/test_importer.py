"""Watch streams and dumps: their facts, and what they may claim to cover."""

import gzip
import io

import pytest

from history.contract.decisions.evictions import PREEMPTIONS
from history.contract.objects.workloads import WORKLOADS
from history.errors import HistoryError
from history.journal.observations import Presence, Span
from history.kubernetes.rules import Rules
from ingest.files import Import, RefusedFileError, batches
from store.postgres import schema
from tests.support.builders import Scene, exact_stamp, seconds
from tests.support.commands import run
from tests.support.files import as_lines, as_list, as_pretty, as_yaml, feed
from tests.support.snapshots import observations_of, projections


def story():
    """One line a second, from 0 to 9."""
    scene = Scene()
    victim, preemptor = scene.workload(None, 0, name="victim"), scene.workload(None, 1, name="urgent")
    victim.admit(2).preempt(3, by=preemptor).release(4)
    preemptor.admit(5).finish(6)
    victim.admit(7).finish(8).delete(9)
    return scene


def spans(recorded):
    found = (each.object for each in observations_of(recorded) if isinstance(each.object, Span))
    return [(span.kinds, seconds(span.start), seconds(span.end)) for span in found if not span.missed]


def gaps(recorded):
    found = recorded.ask(WORKLOADS).coverage.gaps
    return [gap for gap in found if "Workload" in gap.kinds and gap.reason == "unwatched"]


def test_a_file_covers_from_its_first_line_to_its_last_bookmark(new_history):
    recorded = new_history()
    bookmark = {"kind": "Pod", "apiVersion": "v1", "metadata": {"resourceVersion": "99"}}
    lines = [*story().lines(), {"observedAt": exact_stamp(20), "type": "BOOKMARK", "object": bookmark}]
    job = feed(recorded, as_lines(lines))
    assert (job.new, job.known, job.skipped, job.damaged) == (10, 0, 1, 0)
    assert spans(recorded) == [(["Pod", "Workload"], 0, 20)]
    assert gaps(recorded) == []


@pytest.mark.parametrize(
    "spoil",
    [
        lambda line: line[:-40] + b"\n",
        lambda line: line.replace(b'"priority": 0', b'"priority": "secret"'),
        lambda line: line.replace(b'"MODIFIED"', b'"secret"'),
        lambda line: line.replace(b'"kind": "Workload", ', b""),
        lambda line: line.replace(b'"observedAt": "2026', b'"observedAt": "1960'),
    ],
)
def test_a_damaged_line_leaves_a_gap_that_a_sound_copy_closes(new_history, spoil):
    recorded, sound = new_history(), as_lines(story().lines())
    lines = sound.splitlines(keepends=True)
    lines[5] = spoil(lines[5])
    job = feed(recorded, b"".join(lines))
    assert (job.new, [each.line for each in job.damage]) == (9, [6])
    assert "secret" not in job.damage[0].reason
    assert spans(recorded) == [(["Workload"], 0, 4), (["Workload"], 6, 9)]
    assert len(gaps(recorded)) == 1
    assert feed(recorded, sound).new == 1
    assert gaps(recorded) == []


def test_a_loss_is_a_gap_however_close_its_neighbours_are(new_history):
    recorded, scene = new_history(), Scene()
    scene.workload(None, 0, name="a").admit(1).evict(1.001).finish(5)
    expired = {"type": "ERROR", "object": {"kind": "Status", "apiVersion": "v1", "code": 410}}
    feed(recorded, as_lines([*scene.lines()[:2], expired, *scene.lines()[2:]]))
    assert len(gaps(recorded)) == 1


def test_a_list_shows_that_an_object_on_record_was_still_there(new_history):
    recorded, scene = new_history(), Scene()
    survivor = scene.workload(None, 0, name="survivor").admit(1)
    listed = {"observedAt": exact_stamp(600), "type": "ADDED", "object": survivor.body}
    feed(recorded, as_lines([*scene.lines(), listed]))
    assert feed(recorded, as_lines([listed, listed | {"observedAt": exact_stamp(900)}])).new == 1
    found = [each for each in observations_of(recorded) if isinstance(each.object, Presence)]
    assert [(each.object.target.name, seconds(each.observed_at)) for each in found] == [
        ("survivor", 600),
        ("survivor", 900),
    ]


def test_a_compressed_file_that_is_cut_short_covers_what_could_be_read(new_history):
    recorded, lines = new_history(), story().lines()
    job = feed(recorded, gzip.compress(as_lines(lines[:6])) + gzip.compress(as_lines(lines[6:]))[:15])
    assert job.damage == [(7, "the compressed file is cut short here")]
    assert spans(recorded) == [(["Workload"], 0, 5)]


@pytest.mark.parametrize("write", [as_pretty, as_yaml])
def test_kubectls_watch_adds_facts_but_no_coverage(new_history, write):
    recorded = new_history()
    feed(recorded, write(*({"type": each["type"], "object": each["object"]} for each in story().lines())))
    (preemption,) = recorded.items(PREEMPTIONS)
    assert (preemption.preemptor.name, seconds(preemption.at)) == ("urgent", 3)
    assert [each.type for each in recorded.timeline("victim")][-2:] == ["finished", "deleted"]
    assert spans(recorded) == []


def revisions(recorded):
    with recorded.database.reading() as connection:
        rows = connection.execute(schema.revisions.select().order_by("number"))
        return [(seconds(row.started_at), row.spec.get("stopPolicy"), row.inferred) for row in rows]


def test_an_edit_found_in_a_later_dump_does_not_rewrite_the_time_that_was_watched(new_history):
    recorded, scene = new_history(), story()
    queue = scene.cluster_queue(at=0)
    recorded.load_lines(scene.lines())
    later = scene.workload(None, 500, name="later")
    feed(recorded, as_yaml(as_list([queue.edit(400, stopPolicy="Hold").body, later.body])))
    assert revisions(recorded) == [(0, None, False), (500, "Hold", True)]


def test_a_dump_is_not_older_than_the_version_that_it_follows(new_history):
    recorded, scene = new_history(), Scene()
    workload = scene.workload(None, 0, name="a").edit(50, queueName="second")
    recorded.load_lines(scene.lines())
    feed(recorded, as_pretty(workload.edit(70, queueName="third").body))
    moves = [seconds(each.at) for each in recorded.timeline("a") if each.reason == "QueueChanged"]
    assert moves == [50, 50]


def test_a_manifest_is_told_from_a_dump(new_history):
    job = feed(new_history(), as_yaml({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "a"}}))
    assert "kubectl get -f FILE -o json" in job.damage[0].reason


def test_json_of_another_sort_is_refused_but_a_stray_record_is_only_damage(new_history):
    recorded, stray = new_history(), {"name": "left-pad"}
    for count in (1, 1000):
        with pytest.raises(RefusedFileError, match="kubectl get"):
            feed(recorded, as_lines([stray] * count))
    job = feed(recorded, as_lines([stray, *story().lines(), stray]))
    assert (job.new, [each.line for each in job.damage]) == (10, [1, 12])


def test_small_batches_give_the_same_history(new_history, monkeypatch):
    whole = new_history().load_lines(story().lines())
    monkeypatch.setattr(batches, "_BATCH_OBSERVATIONS", 3)
    assert projections(new_history().load_lines(story().lines())) == projections(whole)


def refuse(recorded, condition):
    with recorded.database.writing() as connection:
        connection.exec_driver_sql(f"ALTER TABLE journal ADD CHECK (NOT ({condition}))")


def test_a_record_that_postgres_refuses_costs_only_itself(new_history):
    recorded, scene = new_history(), story()
    scene.pod("unwelcome", 4.5)
    refuse(recorded, f"seq = 6 AND observed_at = '{exact_stamp(4.5)}'")
    job = feed(recorded, as_lines(scene.lines()))
    assert (job.new, [each.line for each in job.damage]) == (10, [6])
    assert "unwelcome" not in job.damage[0].reason
    assert len(gaps(recorded)) == 1


def test_an_export_that_loses_an_entry_covers_nothing(new_history, tmp_path):
    recorded = new_history()
    run("export", tmp_path / "all.jsonl", "--database-url", new_history().load_lines(story().lines()).url)
    refuse(recorded, f"observed_at = '{exact_stamp(4)}'")
    job = feed(recorded, (tmp_path / "all.jsonl").read_bytes())
    assert (job.new, job.damaged, spans(recorded)) == (9, 1, [])


def test_an_import_stops_if_postgres_refuses_everything(new_history, monkeypatch):
    monkeypatch.setattr(batches, "_MOST_REJECTIONS", 2)
    recorded, scene = new_history(), Scene()
    for number in range(3):
        scene.pod(f"pod-{number}", number)
    refuse(recorded, "true")
    with pytest.raises(HistoryError, match="too many records"):
        feed(recorded, as_lines(scene.lines()))
    assert spans(recorded) == []


def test_ctrl_c_keeps_what_was_read(new_history):
    class Interrupted(io.BytesIO):
        def read1(self, size=-1):
            if data := super().read1(size):
                return data
            raise KeyboardInterrupt

    recorded = new_history()
    job = Import(recorded.database, "default", Rules(), pytest.fail)
    with pytest.raises(KeyboardInterrupt):
        job.read(Interrupted(as_lines(story().lines(until=6))))
    assert (job.new, spans(recorded)) == (6, [(["Workload"], 0, 5)])


def test_a_misspelt_kind_is_damage_and_another_groups_kind_is_not(new_history):
    scene = Scene()
    scene.workload(None, name="a")
    [line] = scene.lines()
    misspelt, foreign = (
        line["object"] | each for each in ({"kind": "workload"}, {"apiVersion": "other.io/v1"})
    )
    job = feed(new_history(), as_lines([line, line | {"object": misspelt}, misspelt, foreign]))
    assert [tuple(each) for each in job.damage] == [
        (n, "its kind is misspelt, and should be Workload") for n in (2, 3)
    ]
