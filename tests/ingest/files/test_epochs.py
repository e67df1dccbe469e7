"""A watch file that spans a restore of etcd, and one that only seems to."""

import copy

import pytest

from history.contract.decisions.why import WORKLOAD_WHY
from history.contract.objects.changes import CONFIG_CHANGES
from history.journal.epochs import Restore
from history.kubernetes.objects import Workload
from ingest.files.interpreting.epochs import FileEpochs
from store.journal.codec import to_json
from tests.support.builders import Scene, exact_stamp, moment, seconds
from tests.support.lives import observed

EPOCH = int(moment(100).timestamp())


def again(line, at, type_="ADDED", version=None, **spec):
    line = copy.deepcopy(line) | {"observedAt": exact_stamp(at), "type": type_}
    line["object"]["spec"].update(spec)
    if version:
        line["object"]["metadata"]["resourceVersion"] = str(version)
    return line


def epochs(lines, restores=(), covered_until=None):
    added, found = [], []

    def add(line, observation):
        added.append(observation)
        return to_json(observation)

    files = FileEpochs(add, restores, covered_until or {}, lambda _, each: found.append(each))
    for number, line in enumerate(lines):
        files.add(number, observed(line))
    files.finish()
    return [each.epoch for each in added if isinstance(each.object, Workload)], found


@pytest.fixture
def lines():
    """Queued, admitted and finished."""
    return Scene().workload(None, 0, name="train").admit(1).finish(50).scene.lines()


@pytest.mark.parametrize("version", [3, 1000], ids=["reused", "bumped"])
def test_a_state_that_cannot_follow_proves_a_restore(lines, version):
    found, [restore] = epochs(
        [*lines, again(lines[1], 100), again(lines[1], 101, "MODIFIED", version, priority=9)]
    )
    assert found == [0, 0, 0, EPOCH, EPOCH]
    assert (seconds(restore.not_before), seconds(restore.at)) == (50, 100)


def test_a_list_that_never_catches_up_shows_a_restore(lines):
    other = Scene().workload(None, 120, name="other").scene.lines()
    assert epochs([*lines, again(lines[1], 100), *other])[0] == [0, 0, 0, EPOCH, EPOCH]


@pytest.mark.parametrize(
    "rest",
    [
        lambda lines: [
            again(lines[0], 100),
            again(lines[1], 101, "MODIFIED"),
            again(lines[2], 101, "MODIFIED"),
        ],
        lambda lines: [again(lines[1], 100), again(lines[2], 101, "DELETED", 4)],
        lambda lines: [again(lines[1], 100)],
        lambda lines: [
            again(lines[1], 100, "MODIFIED"),
            *Scene().workload(None, 200, name="x").scene.lines(),
        ],
        lambda lines: [*lines, again(lines[2], 200)],
    ],
    ids=["stale list", "stale list, then on", "cut short", "delivered twice", "overlapping files"],
)
def test_old_versions_alone_show_none(lines, rest):
    found, restores = epochs([*lines, *rest(lines)])
    assert (set(found), restores) == ({0}, [])


@pytest.mark.parametrize("noticed_at", [99, 150])
def test_a_restore_that_a_watcher_noticed_keeps_its_epoch(lines, noticed_at):
    known = Restore(7, moment(60), moment(noticed_at))
    rest = [
        again(lines[1], at, type_, 2 + at - 100, priority=at)
        for at, type_ in ((100, "ADDED"), (101, "MODIFIED"))
    ]
    assert epochs([*lines, *rest, again(lines[2], 200, "DELETED", 9)], [known])[0] == [0, 0, 0, 7, 7, 7]


def test_a_kind_with_later_states_on_record_keeps_its_epoch(lines):
    rest = [again(lines[1], 100), again(lines[1], 101, "MODIFIED", 3, priority=9)]
    found, [restore] = epochs([*lines, *rest], covered_until={"Workload": moment(500), "Pod": moment(90)})
    assert (set(found), restore.except_kinds) == ({0}, ["Workload"])


def test_the_answers_go_on_from_the_restored_state_however_often_it_is_imported(new_history):
    scene = Scene()
    queue = scene.cluster_queue(stopPolicy="None")
    workload = scene.workload(None, 0, name="train").admit(1)
    backup = scene.listed(100)
    queue.edit(10, stopPolicy="Hold")
    workload.finish(50)
    lines = [*scene.lines(), *backup, again(backup[0], 101, "MODIFIED", 4, stopPolicy="HoldAndDrain")]
    recorded = new_history()
    for _ in range(2):
        recorded.load_lines(lines)
        changes = recorded.ask(CONFIG_CHANGES)
        assert [(each.after["stopPolicy"], each.inferred) for each in changes.items[:3]] == [
            ("HoldAndDrain", False),
            ("None", True),
            ("Hold", False),
        ]
        assert not changes.coverage.complete
        assert [each.type for each in recorded.timeline("train")][-2:] == ["finished", "restored"]
        assert recorded.workload("train").state == "admitted"
        assert recorded.ask(WORKLOAD_WHY, uid=workload.uid).state == "admitted"
