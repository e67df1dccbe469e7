"""What is left after a prune, or put in an export, verifies and gives the answers that the whole did."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from history.contract.decisions.evictions import EVICTIONS, PREEMPTIONS
from history.contract.objects.events import EVENTS
from history.contract.objects.workloads import WORKLOADS
from store.maintenance.prune import prune
from tests.support.builders import Scene, moment
from tests.support.commands import run
from tests.support.histories import RECORDINGS
from tests.support.snapshots import observations_of, projections, timelines

STORIES = RECORDINGS / "stories-0.19"
# prod/hotfix is gone, and research/train, which it preempted, is not.
BETWEEN = datetime(2026, 12, 25, 10, 54, 35, tzinfo=UTC)
LATER = datetime(2026, 12, 25, 10, 55, 21, 500_000, tzinfo=UTC)


def names(recorded):
    return {f"{each.namespace}/{(each.owner or each).name}" for each in recorded.items(WORKLOADS)}


def journal_length(recorded):
    return len(observations_of(recorded))


def own_entries(timeline):
    """A preemptor's timeline rightly loses the victims that were pruned."""
    return [entry for entry in timeline if not entry.victim]


@pytest.mark.parametrize("files", ["watch.*", "*.xz", "kueue-log.*"])
@pytest.mark.thorough("*.xz", "kueue-log")
def test_what_remains_verifies_and_answers_as_before(new_history, files):
    recorded = new_history().load(*sorted(STORIES.glob(files)))
    whole, database = timelines(recorded), ("--database-url", recorded.url)
    checkpoint = recorded.folder / "checkpoint"
    run("checkpoint", checkpoint, *database)
    live = {
        each.uid for each in recorded.items(WORKLOADS) if each.resolution == "resolved" and not each.ended_at
    }
    for before in (BETWEEN, LATER):
        length = journal_length(recorded)
        foreseen = run("prune", "--before", before.isoformat(), "--dry-run", *database).stdout
        assert journal_length(recorded) == length
        assert run("prune", "--before", before.isoformat(), *database).stdout == foreseen.replace(
            "Would remove", "Removed"
        )
        assert journal_length(recorded) < length
        left = timelines(recorded)
        assert live <= left.keys()
        assert {uid: own_entries(left[uid]) for uid in left} == {uid: own_entries(whole[uid]) for uid in left}
    assert "were pruned" in run("verify", "--checkpoint", checkpoint, *database).stdout
    assert len(left) < len(whole)


def test_a_preemptor_stays_as_long_as_its_victim(new_history):
    recorded = new_history().load(STORIES / "watch.jsonl.xz")
    prune(recorded.database, "default", BETWEEN)
    [eviction] = recorded.items(PREEMPTIONS, victim="research/train")
    assert (eviction.preemptor.label, eviction.preemptor.resolution) == ("prod/hotfix", "resolved")
    prune(recorded.database, "default", LATER)
    assert not names(recorded) & {"research/train", "prod/hotfix"}
    end = recorded.ask(WORKLOADS).coverage.recorded_until
    [gap] = recorded.ask(WORKLOADS, until=end).coverage.gaps
    assert (gap.reason, gap.end) == ("pruned", LATER)
    assert recorded.ask(WORKLOADS, since=LATER, until=end).coverage.complete


def test_the_quota_in_force_and_live_nodes_stay_but_not_their_old_events(new_history):
    scene = Scene()
    scene.cluster_queue(at=0)
    node = scene.node("gpu-1", at=0)
    scene.event(node, 5, "Rebooted", "old")
    scene.event(node, 500, "Rebooted", "new")
    scene.node("retired", at=0).delete(10)
    recorded = new_history().load_lines(scene.lines())
    assert prune(recorded.database, "default", moment(100)) == (3, 1)
    assert [each.message for each in recorded.items(EVENTS)] == ["new"]
    assert sorted(json.loads(row)["name"] for row in projections(recorded)["revisions"]) == ["gpu-1", "main"]
    run("verify", "--database-url", recorded.url)


def test_the_future_cannot_be_pruned(new_history):
    tomorrow = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    url = new_history().load_lines(Scene().node("one").scene.lines()).url
    assert "future" in run("prune", "--before", tomorrow, "--database-url", url, exit_code=2).stderr


@pytest.fixture(scope="module")
def exported(recording, tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "window.jsonl"
    window = "--since", BETWEEN.isoformat(), "--until", LATER.isoformat()
    run("export", path, *window, "--database-url", recording("stories-0.19").url)
    return path


def test_a_whole_export_imports_as_the_same_history(recording, new_history, tmp_path):
    source = recording("stories-0.19")
    run("export", tmp_path / "all.jsonl.gz", "--database-url", source.url)
    assert projections(new_history().load(tmp_path / "all.jsonl.gz")) == projections(source)


def test_a_window_verifies_with_no_database_and_claims_only_itself(
    recording, new_history, exported, tmp_path
):
    source = recording("stories-0.19")
    run("checkpoint", tmp_path / "checkpoint", "--database-url", source.url)
    assert (
        "is intact"
        in run("verify", exported, "--checkpoint", tmp_path / "checkpoint", "--database-url", "none").stdout
    )
    copy, window = new_history().load(exported), {"since": BETWEEN, "until": LATER}
    assert journal_length(copy) < journal_length(source)

    def told(recorded):
        return [
            (each.id, each.at, each.preemptor and each.preemptor.label)
            for each in recorded.items(EVICTIONS, **window)
        ]

    assert told(copy) == told(source) != []
    assert copy.ask(EVICTIONS, **window).coverage.complete
    assert not copy.ask(EVICTIONS, since=BETWEEN - timedelta(seconds=5), until=LATER).coverage.complete


def test_an_export_of_a_pruned_journal_verifies_and_imports(new_history, tmp_path):
    recorded = new_history().load(STORIES / "watch.jsonl.xz")
    prune(recorded.database, "default", LATER)
    lines = run("export", "--database-url", recorded.url).stdout_bytes
    assert "were pruned" in run("verify", "-", input=lines).stdout
    copy = new_history().load_lines([lines])
    assert names(copy) == names(recorded)
    assert copy.ask(WORKLOADS).coverage.gaps[0].end == LATER
    run("verify", "--database-url", copy.url)


@pytest.mark.parametrize(
    ("forge", "fault"),
    [
        (lambda lines: [line.replace(b"lender", b"nobody") for line in lines], "was altered"),
        (lambda lines: lines[:40] + lines[41:], "missing"),
        (lambda lines: lines[:-1], "missing"),
        (lambda lines: [*lines[:40], lines[40][:30] + b"\n", *lines[41:]], "line 41"),
        (lambda lines: [lines[0].replace(b"10:55:21", b"10:55:40"), *lines[1:]], "in the window"),
    ],
)
def test_a_forged_export_neither_verifies_nor_imports(exported, forge, fault, database_url, tmp_path):
    forged = tmp_path / "forged.jsonl"
    forged.write_bytes(b"".join(forge(exported.read_bytes().splitlines(keepends=True))))
    assert fault in run("verify", forged, exit_code=3).stdout
    assert fault in run("import", forged, "--database-url", database_url, exit_code=3).stderr
